//! The ids that versions 0 to 2 give frames and stacks. To a reader they are only keys.

use foldhash::HashSet;

use super::encode_frame;
use crate::memprof::Frame;

fn short_hash(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(blake3::hash(bytes).as_bytes().as_chunks().0[0])
}

pub fn frame_id(frame: &Frame) -> u64 {
    short_hash(&encode_frame(frame))
}

pub fn stack_id(frame_ids: impl Iterator<Item = u64>) -> u64 {
    short_hash(frame_ids.map(u64::to_le_bytes).collect::<Vec<_>>().as_flattened())
}

/// Moves an id that is taken to the next free one, so that not even a collision joins two things.
pub fn make_distinct(ids: &mut [u64]) {
    let mut taken = HashSet::with_capacity_and_hasher(ids.len(), Default::default());
    for id in ids {
        while !taken.insert(*id) {
            *id = id.wrapping_add(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_ids_are_moved_apart() {
        let mut ids = [7, u64::MAX, 7, 8, u64::MAX];
        make_distinct(&mut ids);
        assert_eq!(ids, [7, u64::MAX, 8, 9, 0]);
    }
}
