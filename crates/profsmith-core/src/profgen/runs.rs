//! Counts of executed code: all that is kept of a trace.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use rayon::prelude::*;

use super::code_map::{OUTSIDE, Site};

/// A straight stretch of code and the branch that ends it, in one calling context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Run {
    /// The number of a call stack, or of a context.
    pub context: u32,
    /// The first instruction, or [`OUTSIDE`] if only the branch is known.
    pub start: Site,
    /// The last instruction. For a branch from other code, [`OUTSIDE`].
    pub end: Site,
    /// Where the branch leads, or [`OUTSIDE`] if there is none to count.
    pub target: Site,
}

pub type Counted = (Run, u64);

/// Counts by run. Adding to it is half the work of reading a trace.
#[derive(Default)]
pub struct RunTable {
    counts: HashTable<Counted>,
    seeds: Seeds,
}

/// Random keys for hashing runs.
#[derive(Clone, Copy)]
pub struct Seeds([u64; 2]);

impl Default for Seeds {
    fn default() -> Self {
        let random = RandomState::default();
        Self([0, 1].map(|salt: u8| random.hash_one(salt)))
    }
}

impl Run {
    #[inline(always)]
    fn halves(self) -> (u64, u64) {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        (pair(self.context, self.start), pair(self.end, self.target))
    }

    #[inline(always)]
    pub fn hash_with(self, Seeds(seeds): Seeds) -> u64 {
        let (first, second) = self.halves();
        let product = u128::from(first ^ seeds[0]) * u128::from(second ^ seeds[1]);
        product as u64 ^ (product >> 64) as u64
    }
}

impl RunTable {
    #[inline(always)]
    pub fn add(&mut self, run: Run, count: u64) {
        match self.counts.find_mut(run.hash_with(self.seeds), |known| known.0 == run) {
            Some((_, total)) => *total = total.saturating_add(count),
            None => self.insert(run, count),
        }
    }

    fn insert(&mut self, run: Run, count: u64) {
        let hash = |counted: &Counted| counted.0.hash_with(self.seeds);
        self.counts.insert_unique(hash(&(run, count)), (run, count), hash);
    }

    pub fn len(&self) -> usize {
        self.counts.len()
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Counted> {
        self.counts.drain()
    }
}

/// Sorts runs, and adds up equal ones.
pub fn consolidate(runs: &mut Vec<Counted>) {
    runs.par_sort_unstable_by_key(|(run, _)| run.halves());
    runs.dedup_by(|(run, count), (kept, total)| {
        let same = run == kept;
        if same {
            *total = total.saturating_add(*count);
        }
        same
    });
}

/// The runs of each context. They must be sorted.
pub fn by_context(runs: &[Counted]) -> impl Iterator<Item = (u32, &[Counted])> {
    runs.chunk_by(|a, b| a.0.context == b.0.context).map(|runs| (runs[0].0.context, runs))
}

/// Pieces of about equal size for the threads, which split no context.
pub fn batches(mut runs: &[Counted]) -> Vec<&[Counted]> {
    let size = runs.len().div_ceil(4 * rayon::current_num_threads());
    let mut batches = Vec::new();
    while let Some((last, _)) = runs.get(size.min(runs.len()).wrapping_sub(1)) {
        let (batch, rest) = runs.split_at(runs.partition_point(|it| it.0.context <= last.context));
        batches.push(batch);
        runs = rest;
    }
    batches
}

/// The first and last instruction, and the count, of each stretch of code.
pub fn stretches(runs: &[Counted]) -> impl Iterator<Item = (Site, Site, u64)> {
    let known = runs.iter().filter(|(run, _)| run.start != OUTSIDE);
    known.map(|&(run, count)| (run.start, run.end, count))
}

/// The source, target and count of each branch.
pub fn branches(runs: &[Counted]) -> impl Iterator<Item = (Site, Site, u64)> {
    let known = runs.iter().filter(|(run, _)| run.target != OUTSIDE);
    known.map(|&(run, count)| (run.end, run.target, count))
}

/// Turns stretches that overlap into the count of each instruction.
#[derive(Default)]
pub struct Sweep {
    /// Where a stretch begins or has ended, and its count.
    steps: Vec<(Site, bool, u64)>,
}

impl Sweep {
    /// Visits in order each of `items` that a stretch covers, with the sum of those that do.
    /// `items` are sorted by `site`.
    pub fn visit<'i, T>(
        &mut self,
        stretches: impl Iterator<Item = (Site, Site, u64)>,
        mut items: &'i [T],
        site: impl Fn(&T) -> Site,
        mut visit: impl FnMut(&'i T, u64),
    ) {
        self.steps.clear();
        for (start, end, count) in stretches {
            self.steps.extend([(start, true, count), (end + 1, false, count)]);
        }
        self.steps.sort_unstable_by_key(|step| step.0);
        let (mut open, mut sum) = (0usize, 0u128);
        for &(at, begins, count) in &self.steps {
            if open == 0 {
                items = &items[gallop(items, |item| site(item) < at)..];
            }
            while let [item, rest @ ..] = items
                && site(item) < at
            {
                visit(item, u64::try_from(sum).unwrap_or(u64::MAX));
                items = rest;
            }
            (open, sum) = match begins {
                true => (open + 1, sum + u128::from(count)),
                false => (open - 1, sum - u128::from(count)),
            };
        }
    }
}

/// `partition_point`, for a point that is usually near the start.
fn gallop<T>(items: &[T], before: impl Fn(&T) -> bool) -> usize {
    const NEAR: usize = 64;
    match items.get(NEAR) {
        Some(item) if !before(item) => items[..NEAR].partition_point(before),
        _ => items.partition_point(before),
    }
}
