//! The old blocks that a changed function's counts can come from.

use foldhash::HashMap;

use super::Callees;
use crate::bolt::sum;
use crate::bolt::yaml::{self, Successor};

/// A block of the profile, linked to the others of its pool.
pub struct Old<'a> {
    pub block: &'a yaml::Block,
    /// How often it ran, and how much of that came from outside the function.
    pub count: u64,
    pub entries: u64,
    /// Each edge with its target, unless that is cold.
    pub successors: Vec<(Option<usize>, Successor)>,

    /// Stands for the new functions that its callees are.
    pub callees: u64,
}

/// Combines callees in any order.
pub fn callee_key(callees: impl Iterator<Item = usize>) -> u64 {
    callees
        .map(|callee| xxhash_rust::xxh3::xxh3_64(&callee.to_le_bytes()))
        .fold(0, u64::wrapping_add)
}

/// A function's blocks, in the profile's order.
pub fn blocks<'a>(function: &'a yaml::Function, callees: &Callees) -> Vec<Old<'a>> {
    let positions: HashMap<_, _> =
        function.blocks.iter().map(|block| block.index).zip(0..).collect();
    let olds = function.blocks.iter().map(|block| Old {
        block,
        count: 0,
        entries: if block.index == 0 && block.executions == 0 {
            function.executions
        } else {
            block.executions
        },
        successors: block
            .successors
            .iter()
            .map(|&edge| (positions.get(&edge.index).copied(), edge))
            .collect(),

        callees: callee_key(block.calls.iter().filter_map(|call| callees.function(call.callee))),
    });
    let mut olds: Vec<_> = olds.collect();
    for from in 0..olds.len() {
        for at in 0..olds[from].successors.len() {
            if let (Some(to), edge) = olds[from].successors[at] {
                olds[to].count = olds[to].count.saturating_add(edge.count);
            }
        }
    }
    for old in &mut olds {
        // `exec` is either what enters from outside or, once BOLT has inferred it, the whole count.
        let (entered, left) = (old.count, sum(old.successors.iter().map(|(_, edge)| edge.count)));
        old.count = entered.max(left).max(old.entries);
        if old.block.index == 0 {
            old.entries = old.entries.min(function.executions);
        }
        old.entries = old.entries.min(old.count - entered);
    }
    olds
}
