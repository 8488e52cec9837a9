//! One thread's sums of the plain records of indexed inputs: those with counters and nothing else.
//!
//! Inputs of one merge mostly list the same functions in the same order. Here such a record costs
//! one comparison and no allocation, and nothing moves between cores until the sums are flushed.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::table::{Origin, Table};
use crate::instr::Function;
use crate::instr::indexed::PlainRecord;

/// A thread's sums move to the shared table once they have this many bytes.
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct PlainSums {
    entries: Vec<Entry>,
    index: HashTable<(u64, usize)>,
    hasher: RandomState,
    names: Vec<u8>,
    counters: Vec<u64>,
}

struct Entry {
    hash: u64,
    name: Range<usize>,
    counters: Range<usize>,
    origin: Origin,
}

impl PlainSums {
    pub fn add(&mut self, records: &[PlainRecord<'_>], origin: Origin, weight: u64) {
        if self.entries.is_empty() {
            self.reserve(records);
        }
        let mut next = 0;
        for record in records {
            let at = if self.is_at(next, record) { next } else { self.place(record, origin) };
            let sums = &mut self.counters[self.entries[at].counters.clone()];
            for (sum, &count) in sums.iter_mut().zip(record.counters) {
                *sum = sum.saturating_add(u64::from_le_bytes(count).saturating_mul(weight));
            }
            next = at + 1;
        }
    }

    fn reserve(&mut self, records: &[PlainRecord<'_>]) {
        self.entries.reserve(records.len());
        self.index.reserve(records.len(), |&(key, _)| key);
        self.names.reserve(records.iter().map(|record| record.name.len()).sum());
        self.counters.reserve(records.iter().map(|record| record.counters.len()).sum());
    }

    #[inline]
    fn is_at(&self, at: usize, record: &PlainRecord<'_>) -> bool {
        self.entries.get(at).is_some_and(|entry| {
            (entry.hash, entry.counters.len()) == (record.hash, record.counters.len())
                && self.names[entry.name.clone()] == *record.name
        })
    }

    /// The index of a record's entry, which is added if it is new.
    fn place(&mut self, record: &PlainRecord<'_>, origin: Origin) -> usize {
        let key = self.hasher.hash_one((record.name, record.hash, record.counters.len()));
        let known = self.index.find(key, |&(known, at)| known == key && self.is_at(at, record));
        if let Some(&(_, at)) = known {
            return at;
        }
        let name = self.names.len()..self.names.len() + record.name.len();
        let counters = self.counters.len()..self.counters.len() + record.counters.len();
        self.names.extend_from_slice(record.name);
        self.counters.resize(counters.end, 0);
        self.index.insert_unique(key, (key, self.entries.len()), |&(key, _)| key);
        self.entries.push(Entry { hash: record.hash, name, counters, origin });
        self.entries.len() - 1
    }

    pub fn is_full(&self) -> bool {
        self.names.len() + size_of_val(&*self.counters) + size_of_val(&*self.entries) > MAX_BYTES
    }

    pub fn flush(self, table: &Table<'_>) {
        let name = |entry: &Entry| &self.names[entry.name.clone()];
        let sum = |entry: &Entry| {
            let counters = &self.counters[entry.counters.clone()];
            (Function::new((), entry.hash, counters), entry.origin)
        };
        table.add_unclamped(&self.entries, |entry| (name(entry), entry.hash), sum);
    }
}
