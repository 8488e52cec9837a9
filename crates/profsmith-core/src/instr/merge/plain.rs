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
    /// Finds the first so many entries. Inputs that all have one order never need it.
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

/// Name, hash, and the numbers of counters and of sites. Records that agree in these add up.
type Key<'a> = (&'a [u8], u64, usize, [u32; 3]);

impl PlainSums {
    /// Prepares for an input of `size` bytes.
    pub fn begin(&mut self, size: usize) {
        self.forget_staged();
        if self.entries.is_empty() {
            // Room that is never touched costs nothing, while growing would touch it all twice.
            self.entries.reserve(size / size_of::<Entry>());
            self.names.reserve(size);
            self.counters.reserve(size / 8);
        }
    }

    /// Notes a record of the input being read. It counts only with [`Self::commit`].
    #[inline]
    pub fn stage(&mut self, record: &PlainRecord<'_>, origin: Origin) {
        let at =
            self.place((record.name, record.hash, record.counters.len(), record.sites), origin);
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
        }
        self.staged.clear();
        self.next = 0;
    }

    /// Adds another thread's sums.
    pub fn join(mut self, mut other: Self) -> Self {
        self.forget_staged();
        other.forget_staged();
        for (index, entry) in other.entries.iter().enumerate() {
            let at = self.place(other.key(index), entry.origin);
            let Entry { counters, origin, .. } = &mut self.entries[at];
            *origin = origin.join(entry.origin);
            let sums = self.counters[counters.clone()].iter_mut();
            for (sum, &count) in sums.zip(&other.counters[entry.counters.clone()]) {
                *sum = sum.saturating_add(count);
            }
        }
        self.committed = self.entries.len();
        self
    }

    #[inline]
    fn key(&self, at: usize) -> Key<'_> {
        let entry = &self.entries[at];
        (&self.names[entry.name.clone()], entry.hash, entry.counters.len(), entry.sites)
    }

    /// The index of a record's entry, which is added if it is new.
    #[inline]
    fn place(&mut self, key: Key<'_>, origin: Origin) -> usize {
        let is_next = self.next < self.committed && self.key(self.next) == key;
        let known = if is_next { Some(self.next) } else { self.find(key) };
        let at = known.unwrap_or_else(|| self.push(key, origin));
        self.next = at + 1;
        at
    }

    /// Searches earlier inputs' entries. What one input repeats is joined by the table.
    fn find(&mut self, key: Key<'_>) -> Option<usize> {
        for at in self.index.len()..self.committed {
            let hash = self.hasher.hash_one(self.key(at));
            self.index.insert_unique(hash, (hash, at), |&(hash, _)| hash);
        }
        let hash = (self.committed != 0).then(|| self.hasher.hash_one(key))?;
        Some(self.index.find(hash, |&(known, at)| known == hash && self.key(at) == key)?.1)
    }

    fn push(&mut self, (name, hash, length, sites): Key<'_>, origin: Origin) -> usize {
        let counters = self.counters.len()..self.counters.len() + length;
        self.counters.resize(counters.end, 0);
        self.names.extend_from_slice(name);
        let name = self.names.len() - name.len()..self.names.len();
        self.entries.push(Entry { hash, name, counters, sites, origin });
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
