//! Puts the probes in order of address.

use rayon::prelude::*;

use super::records::{Store, is_placed};

/// A counting sort on the leading bits of the address, then a small sort for each of their values.
pub fn by_address(store: &Store) -> Vec<u32> {
    const PROBES_PER_BUCKET: usize = 8;
    let count = store.probes.len() as u32;
    let bounds = (0..count).into_par_iter().with_min_len(1 << 16).map(|probe| store.address(probe));
    let (lowest, highest) = bounds
        .filter(|&address| is_placed(address))
        .map(|address| (address, address))
        .reduce(|| (u64::MAX, 0), |a, b| (a.0.min(b.0), a.1.max(b.1)));
    let Some(span) = highest.checked_sub(lowest) else { return Vec::new() };
    let most_buckets = (count as usize / PROBES_PER_BUCKET).max(2) as u64;
    let shift = u64::BITS - (span / most_buckets).leading_zeros();
    let buckets = || {
        let placed = (0..count).map(|probe| (probe, store.address(probe)));
        placed
            .filter(|&(_, address)| is_placed(address))
            .map(|(probe, address)| (probe, ((address - lowest) >> shift) as usize))
    };

    let mut next = vec![0u32; (span >> shift) as usize + 1];
    buckets().for_each(|(_, bucket)| next[bucket] += 1);
    let mut total = 0;
    for slot in &mut next {
        total += std::mem::replace(slot, total);
    }
    let mut order = vec![0; total as usize];
    buckets().for_each(|(probe, bucket)| {
        order[next[bucket] as usize] = probe;
        next[bucket] += 1;
    });
    if shift > 0 {
        let bucket = |probe| (store.address(probe) - lowest) >> shift;
        order
            .par_chunk_by_mut(|&a, &b| bucket(a) == bucket(b))
            .for_each(|probes| probes.sort_unstable_by_key(|&probe| (store.address(probe), probe)));
    }
    order
}
