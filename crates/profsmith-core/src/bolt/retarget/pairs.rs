//! Pairing the old blocks of a changed function with the new.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::pool::{Old, Pool, callee_key};
use crate::bolt::program::{BlockHash, Graph, Program};

const LOOSE: u64 = BlockHash::LOOSE;
const STRICT: u64 = LOOSE | BlockHash::STRICT;
const NEIGHBOURS: u64 = BlockHash::PREDECESSORS | BlockHash::SUCCESSORS;

/// A block with more neighbours does not pass its pairing on to them.
const MAX_NEIGHBOURS: usize = 256;

/// How many instructions a region of paired blocks needs: one for every few blocks of the
/// function, up to a limit. A block with known callees counts for more.
const BLOCKS_PER_DOUBT: u64 = 2;
const MIN_REGION: u64 = 16;
const CALL_WORTH: u64 = 8;

/// What two blocks must agree on.
#[derive(Clone, Copy)]
struct Test {
    hash: u64,
    length: bool,
    callees: bool,
}

impl Test {
    const fn hash(hash: u64) -> Self {
        Self { hash, length: false, callees: false }
    }

    fn key(self, traits: &Traits) -> Option<(u64, u64)> {
        let length = if self.length { traits.length } else { 0 };
        let callees = if self.callees { Some(traits.callees).filter(|&key| key != 0)? } else { 0 };
        (traits.hash != 0 || self.hash == 0)
            .then_some((traits.hash & self.hash | length & BlockHash::OFFSET, callees))
    }
}

/// For blocks that nothing else on either side shares them with, the surest first.
const UNIQUE: [Test; 7] = [
    Test::hash(STRICT | NEIGHBOURS),
    Test { length: true, ..Test::hash(LOOSE | NEIGHBOURS) },
    Test::hash(STRICT),
    Test { callees: true, ..Test::hash(LOOSE) },
    Test::hash(LOOSE | NEIGHBOURS),
    Test { callees: true, ..Test::hash(0) },
    Test { length: true, ..Test::hash(LOOSE) },
];

/// For blocks that only their position tells apart.
const NEAREST: Test = Test::hash(STRICT | NEIGHBOURS);

/// For the neighbours of paired blocks.
const ADJACENT: [Test; 3] =
    [Test::hash(STRICT), Test::hash(LOOSE), Test { callees: true, ..Test::hash(0) }];

struct Traits {
    hash: u64,
    length: u64,
    callees: u64,
}

/// The blocks of one side.
struct Side {
    traits: Vec<Traits>,
    /// The successors of each block, and its predecessors, sorted.
    neighbours: [Vec<Vec<usize>>; 2],
    partners: Vec<Option<usize>>,
}

impl Side {
    fn new(traits: Vec<Traits>, mut successors: Vec<Vec<usize>>) -> Self {
        successors.iter_mut().for_each(|targets| targets.sort_unstable());
        let mut predecessors = vec![Vec::new(); traits.len()];
        for (from, targets) in successors.iter().enumerate() {
            targets.iter().for_each(|&to| predecessors[to].push(from));
        }
        Self { partners: vec![None; traits.len()], traits, neighbours: [successors, predecessors] }
    }

    /// The unpaired among `blocks` that can take a test, each with its key.
    fn keyed(
        &self,
        blocks: impl Iterator<Item = usize>,
        test: Test,
    ) -> impl Iterator<Item = ((u64, u64), usize)> {
        blocks
            .filter(|&block| self.partners[block].is_none())
            .filter_map(move |block| Some((test.key(&self.traits[block])?, block)))
    }
}

struct Pairs {
    sides: [Side; 2],
    /// The old blocks whose neighbours have not been tried.
    pending: Vec<usize>,
}

/// The new block of each old one.
pub fn pair(
    Pool { olds, own, .. }: &Pool<'_>,
    graph: &Graph,
    hashes: &[BlockHash],
    program: &Program<'_>,
) -> Vec<Option<usize>> {
    let old_traits = olds.iter().map(|old| Traits {
        hash: old.block.hash,
        length: old.block.instructions.into(),
        callees: old.callees,
    });
    let old_edges =
        olds.iter().map(|old| old.successors.iter().filter_map(|edge| edge.0).collect());
    let new_traits = graph.blocks.iter().enumerate().map(|(at, block)| Traits {
        hash: hashes[at].0,
        length: block.code.len() as u64,
        callees: callee_key(
            graph.sites(at).iter().filter_map(|site| Some(program.callee(site)?.0)),
        ),
    });
    let new_edges = (0..graph.blocks.len())
        .map(|at| graph.successors(at).iter().map(|&to| to as usize).collect());
    let sides = [
        Side::new(old_traits.collect(), old_edges.collect()),
        Side::new(new_traits.collect(), new_edges.collect()),
    ];
    let mut pairs = Pairs { sides, pending: Vec::new() };
    // What is just as it was is the function's own, whatever its callees have.
    pairs.join_unique([0..*own, 0..graph.blocks.len()], UNIQUE[0]);
    for test in UNIQUE {
        pairs.join_unique([0..olds.len(), 0..graph.blocks.len()], test);
        pairs.spread();
    }
    pairs.join_nearest(olds, NEAREST);
    pairs.part_strays(olds);
    let [old, _] = pairs.sides;
    old.partners
}

impl Pairs {
    fn join(&mut self, old: usize, new: usize) {
        (self.sides[0].partners[old], self.sides[1].partners[new]) = (Some(new), Some(old));
        self.pending.push(old);
    }

    fn join_unique<I: Iterator<Item = usize>>(&mut self, [olds, news]: [I; 2], test: Test) {
        let mut all: Vec<_> =
            self.sides[0].keyed(olds, test).map(|(key, old)| (key, 0, old)).collect();
        if all.is_empty() {
            return;
        }
        all.extend(self.sides[1].keyed(news, test).map(|(key, new)| (key, 1, new)));
        all.sort_unstable();
        all.dedup();
        for group in all.chunk_by(|a, b| a.0 == b.0) {
            if let [(_, 0, old), (_, 1, new)] = *group {
                self.join(old, new);
            }
        }
    }

    /// Pairs the neighbours of paired blocks, and theirs in turn.
    fn spread(&mut self) {
        while let Some(old) = self.pending.pop() {
            let Some(new) = self.sides[0].partners[old] else { continue };
            for direction in 0..2 {
                let olds = &self.sides[0].neighbours[direction][old];
                let news = &self.sides[1].neighbours[direction][new];
                if olds.len().max(news.len()) <= MAX_NEIGHBOURS
                    && olds.iter().any(|&old| self.sides[0].partners[old].is_none())
                {
                    let lists = [olds.clone(), news.clone()];
                    for test in ADJACENT {
                        self.join_unique(lists.each_ref().map(|list| list.iter().copied()), test);
                    }
                }
            }
        }
    }

    /// Short blocks look alike by chance, and a count in the wrong place does more harm than none.
    /// So a pair stays only in a region, joined by edges that both sides have, that is too large for
    /// chance.
    fn part_strays(&mut self, olds: &[Old<'_>]) {
        let [old_side, new_side] = &mut self.sides;
        let mut is_seen = vec![false; olds.len()];
        for start in 0..olds.len() {
            let (mut region, mut next) = (Vec::new(), vec![start]);
            while let Some(old) = next.pop() {
                let Some(new) =
                    old_side.partners[old].filter(|_| !std::mem::replace(&mut is_seen[old], true))
                else {
                    continue;
                };
                region.push(old);
                for (olds, news) in old_side.neighbours.iter().zip(&new_side.neighbours) {
                    let is_kept = |&&other: &&usize| {
                        old_side.partners[other]
                            .is_some_and(|other| news[new].binary_search(&other).is_ok())
                    };
                    next.extend(olds[old].iter().filter(is_kept));
                }
            }
            let size: u64 = region
                .iter()
                .map(|&old| {
                    old_side.traits[old].length
                        + if olds[old].callees != 0 { CALL_WORTH } else { 0 }
                })
                .sum();
            if size < MIN_REGION.min(new_side.traits.len() as u64 / BLOCKS_PER_DOUBT) {
                region.into_iter().for_each(|old| old_side.partners[old] = None);
            }
        }
    }

    /// Pairs each block with the equal one that is closest to where the blocks before it went.
    fn join_nearest(&mut self, olds: &[Old<'_>], test: Test) {
        let mut by_key = HashMap::<_, BTreeSet<usize>>::default();
        for (key, new) in self.sides[1].keyed(0..self.sides[1].traits.len(), test) {
            by_key.entry(key).or_default().insert(new);
        }

        // Where each old block would be if the blocks after a paired one had followed it.
        let mut positions: Vec<usize> = Vec::with_capacity(olds.len());
        for (old, Old { caller, .. }) in olds.iter().enumerate() {
            let expected =
                positions.get(caller.unwrap_or(old.wrapping_sub(1))).map_or(0, |before| before + 1);
            let key = self.sides[0].keyed([old].into_iter(), test).next();
            if let Some(news) = key.and_then(|(key, _)| by_key.get_mut(&key)) {
                while let Some(new) = take_nearest(news, expected) {
                    if self.sides[1].partners[new].is_none() {
                        self.join(old, new);
                        self.spread();
                        break;
                    }
                }
            }
            positions.push(self.sides[0].partners[old].unwrap_or(expected));
        }
    }
}

fn take_nearest(blocks: &mut BTreeSet<usize>, position: usize) -> Option<usize> {
    let around = [blocks.range(position..).next(), blocks.range(..position).next_back()];
    let nearest =
        around.into_iter().flatten().copied().min_by_key(|block| block.abs_diff(position))?;
    blocks.take(&nearest)
}
