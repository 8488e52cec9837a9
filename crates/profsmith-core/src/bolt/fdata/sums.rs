//! The sums of records by their locations. Runs of one program list theirs in much the same order,
//! so each record tells which one to expect next.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::expected::OffsetText;
use super::{Location, Record};

#[derive(Default)]
pub struct Sums {
    records: Vec<Record>,
    offset_texts: Vec<[OffsetText; 2]>,
    /// Indices into `records`, by their locations.
    index: HashTable<u32>,
    hasher: RandomState,
    /// How many of the records come from inputs that were good.
    committed: usize,
    /// The counts of the input being read, each after the index of its record.
    staged: Vec<(u32, u64, u64)>,
    next: usize,
}

impl Sums {
    /// The record that is likely to come next.
    #[inline]
    pub fn expected(&self) -> Option<(&Record, &[OffsetText; 2])> {
        self.records.get(self.next).zip(self.offset_texts.get(self.next))
    }

    /// Makes the record with these locations the expected one.
    pub fn seek(&mut self, [from, to]: [Location; 2]) {
        let Self { records, hasher, .. } = self;
        let record = Record { from, to, count: 0, mispredicted: 0 };
        if records.get(self.next).is_some_and(|next| next.has_locations_of(&record)) {
            return;
        }
        let hash = |Record { from, to, .. }: &Record| {
            hasher.hash_one((from.name, to.name, from.offset, to.offset))
        };
        let entry = self.index.entry(
            hash(&record),
            |&at| records[at as usize].has_locations_of(&record),
            |&at| hash(&records[at as usize]),
        );
        self.next = *entry.or_insert(records.len() as u32).get() as usize;
        if self.next == records.len() {
            records.push(record);
            self.offset_texts.push([from.offset, to.offset].map(OffsetText::of));
        }
    }

    /// Notes counts for the expected record. They are added only by [`Self::commit`].
    #[inline]
    pub fn stage(&mut self, count: u64, mispredicted: u64) {
        self.staged.push((self.next as u32, count, mispredicted));
        self.next += 1;
    }

    pub fn commit(&mut self, weight: u64) {
        for (at, count, mispredicted) in self.staged.drain(..) {
            self.records[at as usize]
                .add(count.saturating_mul(weight), mispredicted.saturating_mul(weight));
        }
        (self.committed, self.next) = (self.records.len(), 0);
    }

    /// Takes back what an input that failed has left.
    pub fn forget_staged(&mut self) {
        self.records.truncate(self.committed);
        self.offset_texts.truncate(self.committed);
        self.index.retain(|at| (*at as usize) < self.committed);
        self.staged.clear();
    }

    pub fn into_records(self) -> Vec<Record> {
        self.records
    }
}
