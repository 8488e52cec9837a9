//! Name sections: blocks of names, each usually deflated. A block holds the names of one object
//! file, so binaries that share a library share its blocks, and these are decoded only once.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use rayon::prelude::*;

use crate::names::{Interner, Name};
use crate::wire::{Reader, lock, push_uleb, zlib};
use crate::{Error, Result};

const SEPARATOR: u8 = 1;

/// The cache starts afresh once its blocks have this many stored bytes.
const CACHE_BYTES: usize = 64 << 20;

/// Below this many stored bytes, waking other threads costs more than it saves.
const PARALLEL_BYTES: usize = 64 << 10;

/// The names of all inputs of one operation.
#[derive(Default)]
pub struct NameStore {
    pub interner: Interner,
    blocks: Mutex<Blocks>,
    hasher: RandomState,
}

#[derive(Default)]
struct Blocks {
    table: HashTable<(u64, Arc<Block>)>,
    bytes: usize,
}

struct Block {
    stored: Box<[u8]>,
    /// The size after inflating, if the block is deflated.
    plain_size: Option<u64>,
    claimed: AtomicBool,
    names: OnceLock<Result<Vec<Name>, String>>,
}

/// The names of one section.
pub struct SectionNames(Vec<Arc<Block>>);

impl SectionNames {
    pub fn iter(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().filter_map(|block| block.names.get()?.as_ref().ok()).flatten()
    }
}

impl NameStore {
    pub fn read_section(&self, mut section: Reader<'_>) -> Result<SectionNames> {
        let parallel = section.rest().len() >= PARALLEL_BYTES;
        let (mut blocks, mut offsets) = (Vec::new(), Vec::new());
        section.skip_zeros();
        while !section.is_empty() {
            offsets.push(section.offset());
            let plain_size = section.uleb("size of names")?;
            blocks.push(match section.uleb("compressed size of names")? {
                0 => self.block(section.bytes(plain_size, "names")?, None),
                size => self.block(section.bytes(size, "compressed names")?, Some(plain_size)),
            });
            section.skip_zeros();
        }
        // Threads that meet the same new blocks share the work instead of waiting in step.
        let claim = |block: &Arc<Block>| {
            if !block.claimed.swap(true, Ordering::Relaxed) {
                self.decode(block);
            }
        };
        if parallel {
            blocks.par_iter().for_each(claim);
        } else {
            blocks.iter().for_each(claim);
        }
        for (block, offset) in blocks.iter().zip(offsets) {
            if let Err(cause) = self.decode(block) {
                return Err(Error::malformed(format!("names: {cause}")).at_offset(offset));
            }
        }
        Ok(SectionNames(blocks))
    }

    fn block(&self, stored: &[u8], plain_size: Option<u64>) -> Arc<Block> {
        let hash = self.hasher.hash_one((stored, plain_size));
        let mut blocks = lock(&self.blocks);
        let same = |(_, known): &(u64, Arc<Block>)| {
            known.plain_size == plain_size && *known.stored == *stored
        };
        if let Some((_, known)) = blocks.table.find(hash, same) {
            return known.clone();
        }
        if blocks.bytes > CACHE_BYTES {
            *blocks = Blocks::default();
        }
        blocks.bytes += stored.len() + size_of::<Block>();
        let (claimed, names) = Default::default();
        let block = Arc::new(Block { stored: stored.into(), plain_size, claimed, names });
        blocks.table.insert_unique(hash, (hash, block.clone()), |known| known.0);
        block
    }

    fn decode<'a>(&self, block: &'a Block) -> &'a Result<Vec<Name>, String> {
        block.names.get_or_init(|| match block.plain_size {
            None => Ok(self.split(&block.stored)),
            Some(size) => match zlib::inflate(&block.stored, size) {
                Ok(plain) => Ok(self.split(&plain)),
                Err(error) => Err(error.cause().to_owned()),
            },
        })
    }

    fn split(&self, plain: &[u8]) -> Vec<Name> {
        let mut start = 0;
        let ends = memchr::memchr_iter(SEPARATOR, plain).chain([plain.len()]);
        let names = ends.map(|end| &plain[std::mem::replace(&mut start, end + 1)..end]);
        names.filter(|name| !name.is_empty()).map(|name| self.interner.intern(name)).collect()
    }
}

/// One deflated block of these names, or nothing if there are none.
pub fn encode<'a>(names: impl IntoIterator<Item = &'a Name>) -> Vec<u8> {
    let plain = names.into_iter().map(|name| &**name).collect::<Vec<_>>().join(&SEPARATOR);
    let mut block = Vec::new();
    if !plain.is_empty() {
        let packed = zlib::deflate(&plain);
        push_uleb(&mut block, plain.len() as u64);
        push_uleb(&mut block, packed.len() as u64);
        block.extend(packed);
    }
    block
}
