//! The one table of a merge, from name and hash to the sum so far. All threads share it.

use std::sync::Mutex;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rayon::prelude::*;

use crate::Notice;
use crate::input::Input;
use crate::instr::function::Loss;
use crate::instr::profile::finish_sites;
use crate::instr::{Function, InstrProfile};
use crate::names::Selection;
use crate::wire::{Sharded, lock};

/// A thread is worth waking for this many records.
const RECORDS_PER_THREAD: usize = 4096;

/// The inputs that a sum came from, for messages.
#[derive(Clone, Copy)]
pub struct Origin {
    first: u32,
    inputs: u32,
}

impl Origin {
    pub fn of(index: usize) -> Self {
        Self { first: index as u32, inputs: 1 }
    }

    pub fn join(self, other: Self) -> Self {
        Self {
            first: self.first.min(other.first),
            inputs: self.inputs.saturating_add(other.inputs),
        }
    }
}

pub struct Table<'a> {
    inputs: &'a [Input],
    sums: Sharded<HashTable<(Function, Origin)>>,
    notices: Mutex<Vec<Notice>>,
}

fn key_hash(function: &Function) -> u64 {
    // The guid is a digest already; the function's hash is often a small number.
    function.name.guid() ^ function.hash.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32)
}

impl<'a> Table<'a> {
    pub fn new(inputs: &'a [Input]) -> Self {
        Self { inputs, sums: Sharded::default(), notices: Mutex::default() }
    }

    /// Adds the record that `weigh` makes of each item; it also tells whether a count saturated.
    pub fn add_all<I>(
        &self,
        items: I,
        origin: Origin,
        weigh: impl Fn(I::Item) -> (Function, bool) + Sync,
    ) where
        I: IntoParallelIterator<Iter: IndexedParallelIterator>,
    {
        items.into_par_iter().with_min_len(RECORDS_PER_THREAD).for_each(|item| {
            let (function, overflow) = weigh(item);
            if overflow {
                self.report(Loss::Overflow.notice().in_function(&function.name), origin);
            }
            self.add(function, origin);
        });
    }

    fn add(&self, function: Function, origin: Origin) {
        let hash = key_hash(&function);
        let mut shard = self.sums.lock(hash);
        let same =
            |(sum, _): &(Function, Origin)| sum.hash == function.hash && sum.name == function.name;
        let (sum, sum_origin) = match shard.entry(hash, same, |(sum, _)| key_hash(sum)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => return drop(entry.insert((function, origin))),
        };
        let (earlier, mut losses) = (*sum_origin, Vec::new());
        *sum_origin = earlier.join(origin);
        sum.add(function, &mut |loss| losses.push(loss));
        for loss in losses {
            let mut notice = loss.notice().in_function(&sum.name);
            let Loss::Conflict { replaced, .. } = loss else {
                self.report(notice, origin);
                continue;
            };
            let (winner, loser) = if replaced { (origin, earlier) } else { (earlier, origin) };
            *sum_origin = winner;
            notice.message +=
                &format!(", from {}", self.inputs[winner.first as usize].path().display());
            self.report(notice, loser);
        }
    }

    fn report(&self, mut notice: Notice, origin: Origin) {
        if origin.inputs > 1 {
            notice.message += &format!(" (this concerns {} runs in all)", origin.inputs);
        }
        lock(&self.notices).push(notice.in_file(self.inputs[origin.first as usize].path()));
    }

    /// Moves the sums into `profile`, selected and in their final form.
    pub fn finish(
        mut self,
        profile: &mut InstrProfile,
        selection: &Selection,
        notices: &mut Vec<Notice>,
    ) {
        let shards = std::mem::take(&mut self.sums).into_shards();
        profile.functions.reserve(shards.iter().map(HashTable::len).sum());
        for (mut function, origin) in shards.into_iter().flatten() {
            let new_name = selection.new_name(function.name.guid());
            if !selection.keeps(new_name.unwrap_or(&function.name)) {
                continue;
            }
            // Renaming can join records, and sites are cut only after the last addition.
            if !selection.has_renames() {
                finish_sites(&mut function, |notice| self.report(notice, origin));
            }
            profile.functions.push(function);
        }
        if selection.has_renames() {
            profile.rename(|guid| selection.new_name(guid).cloned());
        }
        let mut own = std::mem::take(&mut *lock(&self.notices));
        own.sort();
        // A sum that has saturated does so again with each further input.
        let mut saturated = foldhash::HashSet::default();
        own.retain(|notice| {
            notice.kind != crate::NoticeKind::Overflow || saturated.insert(notice.function.clone())
        });
        notices.append(&mut own);
        profile.normalize(notices);
    }
}
