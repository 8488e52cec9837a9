//! One thread's sums of the plain records of indexed inputs: those with counters but no values.
//!
//! Inputs of one merge mostly list the same functions in the same order. Here such a record costs
//! one comparison and no allocation, and nothing moves between cores until the sums are flushed.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::table::{Origin, Table};
use crate::instr::indexed::PlainRecord;
use crate::instr::{Function, Site, ValueKind};

/// A thread's sums move to the shared table once they have this many bytes.
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct PlainSums {
    entries: Vec<Entry>,
    index: HashTable<(u64, usize)>,
    hasher: RandomState,
    names: Vec<u8>,
    counters: Vec<u64>,
    /// How many of the entries come from inputs that were good.
    committed: usize,
    /// The counts of the input being read, each after its index in `counters`.
    staged: Vec<(usize, u64)>,
    /// The entry after that of its last record.
    next: usize,
}

struct Entry {
    hash: u64,
    name: Range<usize>,
    counters: Range<usize>,
    sites: [u32; 3],
    origin: Origin,
}

impl PlainSums {
    /// Prepares for an input of `size` bytes.
    pub fn begin(&mut self, size: usize) {
        self.forget_staged();
        if self.entries.is_empty() {
            self.names.reserve(size);
            self.counters.reserve(size / 8);
        }
    }

    /// Notes a record of the input being read. It counts only with [`Self::commit`].
    #[inline]
    pub fn stage(&mut self, record: &PlainRecord<'_>, origin: Origin) {
        let at = if self.is_at(self.next, record) { self.next } else { self.place(record, origin) };
        self.next = at + 1;
        if record.has_run {
            let counts = record.counters.iter().map(|&count| u64::from_le_bytes(count));
            self.staged.extend(self.entries[at].counters.clone().zip(counts));
        }
    }

    /// Adds what was staged, and tells whether there was any record.
    pub fn commit(&mut self, weight: u64) -> bool {
        for (at, count) in self.staged.drain(..) {
            self.counters[at] = self.counters[at].saturating_add(count.saturating_mul(weight));
        }
        self.committed = self.entries.len();
        std::mem::take(&mut self.next) != 0
    }

    /// Takes back what an input that failed has left.
    fn forget_staged(&mut self) {
        if let Some(first) = self.entries.get(self.committed) {
            self.names.truncate(first.name.start);
            self.counters.truncate(first.counters.start);
            self.entries.truncate(self.committed);
            self.index.retain(|&mut (_, at)| at < self.committed);
        }
        self.staged.clear();
        self.next = 0;
    }

    #[inline]
    fn is_at(&self, at: usize, record: &PlainRecord<'_>) -> bool {
        self.entries.get(at).is_some_and(|entry| {
            (entry.hash, entry.counters.len(), entry.sites)
                == (record.hash, record.counters.len(), record.sites)
                && self.names[entry.name.clone()] == *record.name
        })
    }

    /// The index of a record's entry, which is added if it is new.
    fn place(&mut self, record: &PlainRecord<'_>, origin: Origin) -> usize {
        let key =
            self.hasher.hash_one((record.name, record.hash, record.counters.len(), record.sites));
        let known = self.index.find(key, |&(known, at)| known == key && self.is_at(at, record));
        if let Some(&(_, at)) = known {
            return at;
        }
        let name = self.names.len()..self.names.len() + record.name.len();
        let counters = self.counters.len()..self.counters.len() + record.counters.len();
        self.names.extend_from_slice(record.name);
        self.counters.resize(counters.end, 0);
        self.index.insert_unique(key, (key, self.entries.len()), |&(key, _)| key);
        self.entries.push(Entry { hash: record.hash, name, counters, sites: record.sites, origin });
        self.entries.len() - 1
    }

    pub fn is_full(&self) -> bool {
        self.names.len() + size_of_val(&*self.counters) + size_of_val(&*self.entries) > MAX_BYTES
    }

    pub fn flush(mut self, table: &Table<'_>) {
        self.forget_staged();
        let name = |entry: &Entry| &self.names[entry.name.clone()];
        let sum = |entry: &Entry| {
            let counters = &self.counters[entry.counters.clone()];
            let mut function = Function::new((), entry.hash, counters);
            for (kind, count) in ValueKind::ALL.into_iter().zip(entry.sites) {
                function.set_sites(kind, vec![Site::default(); count as usize]);
            }
            (function, entry.origin)
        };
        table.add_unclamped(&self.entries, |entry| (name(entry), entry.hash), sum);
    }
}
