//! The indexed format, which compilers and llvm-cov read.
//!
//! A header of 64-bit words, the summaries, a hash table from names to records, then the heap
//! profile, binary ids, vtable names and traces. The header has the offset of each.

mod fit;
mod read;
mod write;

pub use read::{IndexedReader, PlainRecord};
pub use write::{IndexedWriter, WriteOptions};

use super::version::since;

const MAGIC: u64 = 0x8169_666f_7270_6cff;

/// The header's words before the offsets: magic, version, one unused, and the kind of name hash.
const FIXED_WORDS: usize = 4;

/// The first version whose header has each offset, in the header's order: hash table, heap
/// profile, binary ids, traces, vtable names.
const OFFSETS_SINCE: [u32; 5] =
    [1, since::MEMPROF, since::BINARY_IDS, since::TRACES, since::VTABLES];

fn offset_count(version: u32) -> usize {
    OFFSETS_SINCE.iter().filter(|&&since| version >= since).count()
}

pub fn has_magic(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC.to_le_bytes())
}
