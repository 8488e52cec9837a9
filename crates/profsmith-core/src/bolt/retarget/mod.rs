//! Carrying a profile's counts over to the functions that they were matched with.

mod flow;
mod infer;
mod pairs;
mod pool;

use foldhash::HashMap;
use rayon::prelude::*;

use self::infer::Inference;
use super::counts::{Counts, id_of};
use super::matching::{Fit, Matching, Outcome};
use super::program::{Graph, Program, RELEASES, Site};
use super::yaml::{self, Call, HashFunction, join_calls};
use crate::merge::Merged;
use crate::{Error, Llvm, Result};

/// The first releases of BOLT that read these parts of a profile.
const BLOCK_HASHES_SINCE: u8 = 17;
const XXH3_SINCE: u8 = 18;
const EXTERN_SINCE: u8 = 21;
const PROBES_SINCE: u8 = 22;

/// What the callees of the profile have become.
struct Callees<'a> {
    program: &'a Program<'a>,
    by_id: HashMap<u32, (usize, Fit)>,
}

impl Callees<'_> {
    fn function(&self, id: u32) -> Option<usize> {
        self.by_id.get(&id).map(|&(function, _)| function)
    }

    fn renumber(&self, call: &Call) -> Call {
        let (callee, entry) = match self.by_id.get(&call.callee) {
            Some(&(function, fit)) => {
                (id_of(function), if fit == Fit::Stale { 0 } else { call.entry })
            }
            None => (0, 0),
        };
        Call { callee, entry, ..*call }
    }

    /// An old call as one from `site`, whose code knows its callee best.
    fn redirect(&self, site: &Site, call: &Call) -> Call {
        let (callee, entry) = match site.callee {
            Some((function, at)) => {
                (id_of(function as usize), self.program.entry_number(function as usize, at.into()))
            }
            None if site.is_indirect => return Call { offset: site.offset, ..self.renumber(call) },
            None => (0, 0),
        };
        Call { offset: site.offset, callee, entry, ..*call }
    }
}

/// `count * numerator / denominator`, rounded down.
fn scale(count: u64, numerator: u64, denominator: u64) -> u64 {
    let product = u128::from(count) * u128::from(numerator);
    product.checked_div(denominator.into()).map_or(0, |share| share.try_into().unwrap_or(u64::MAX))
}

impl Matching<'_> {
    /// A profile of the binary, which that release of llvm-bolt takes as fresh.
    pub fn retarget(&self, target: Llvm) -> Result<Merged<yaml::Profile>> {
        let (profile, program) = (self.profile, self.program);
        let oldest = if profile.header.hashing.function == HashFunction::Xxh3 {
            XXH3_SINCE
        } else {
            RELEASES[0]
        };
        if target.major() < oldest {
            return Err(Error::unsupported(format!(
                "this profile can be written for LLVM {oldest} or later"
            )));
        }
        let matched =
            profile.functions.iter().zip(self.outcomes()).filter_map(
                |(old, outcome)| match *outcome {
                    Outcome::Matched { function, fit, .. } => Some((old, function, fit)),
                    _ => None,
                },
            );
        let mut matched: Vec<_> = matched.collect();
        matched.sort_by_key(|&(_, function, _)| function);
        let by_id = matched
            .iter()
            .filter(|(old, ..)| old.id != 0)
            .map(|&(old, function, fit)| (old.id, (function, fit)));
        let callees = Callees { program, by_id: by_id.collect() };
        let functions = matched.par_chunk_by(|a, b| a.1 == b.1).filter_map(|olds| {
            let carried =
                olds.iter().map(|&(old, function, fit)| self.carry(old, function, fit, &callees));
            let mut function = carried.reduce(add_version)?;
            self.adapt(&mut function, olds[0].1, target.major());
            Some(function)
        });
        let (mut functions, mut notices) = (functions.collect::<Vec<_>>(), Vec::new());
        for function in &mut functions {
            function.saturate(&mut notices);
        }
        let has_probes = functions.iter().any(|function| !function.inline_tree.is_empty());
        let probe_descriptors =
            if has_probes { profile.probe_descriptors.clone() } else { Vec::new() };
        let header = program
            .header(yaml::Header { origin: b"profsmith".to_vec(), ..profile.header.clone() });
        Ok(Merged { profile: yaml::Profile { header, functions, probe_descriptors }, notices })
    }

    fn carry(
        &self,
        old: &yaml::Function,
        index: usize,
        fit: Fit,
        callees: &Callees<'_>,
    ) -> yaml::Function {
        let Some(graph) = self.program.graph(index) else {
            let mut function = yaml::Function {
                name: self.program.name(index).to_vec(),
                id: id_of(index),
                ..old.clone()
            };
            for block in &mut function.blocks {
                block.calls.iter_mut().for_each(|call| *call = callees.renumber(call));
                join_calls(&mut block.calls);
            }
            return function;
        };
        let mut counts = Counts {
            executions: old.executions,
            external_entries: old.external_entries,
            ..Counts::new(graph)
        };
        if fit == Fit::Fresh {
            old.blocks.iter().for_each(|block| _ = copy_block(block, graph, callees, &mut counts));
            return yaml::Function {
                inline_tree: old.inline_tree.clone(),
                ..counts.finish(self.program, index, graph)
            };
        }
        let olds = pool::blocks(old, callees);
        let inference =
            Inference { graph, olds: &olds, images: &pairs::pair(&olds, graph), callees };
        match self.profile.header.has_samples {
            true => inference.place_samples(&mut counts),
            false => inference.infer(&mut counts),
        }
        let mut function = counts.finish(self.program, index, graph);
        function.remove_probes();
        function
    }

    /// Gives a function the hash that a release computes, and only the keys that it reads.
    fn adapt(&self, function: &mut yaml::Function, index: usize, release: u8) {
        if let Some(known) = self.program.fingerprint(index) {
            function.hash = known.hashes[RELEASES.partition_point(|&known| known <= release) - 1];
        }
        if release < PROBES_SINCE {
            function.remove_probes();
        }
        if release < EXTERN_SINCE {
            function.external_entries = 0;
        }
        if release < BLOCK_HASHES_SINCE {
            function.blocks.iter_mut().for_each(|block| block.hash = 0);
        }
    }
}

/// Versions whose code could not be analysed have no common blocks, so the first stands for all.
fn add_version(mut sum: yaml::Function, other: yaml::Function) -> yaml::Function {
    if (sum.hash, sum.block_count) == (other.hash, other.block_count) {
        sum.add(other);
    }
    sum
}

/// Adds a block that is known to fit.
fn copy_block(
    block: &yaml::Block,
    graph: &Graph,
    callees: &Callees<'_>,
    counts: &mut Counts,
) -> Option<()> {
    let from = graph.numbered(block.index)?;
    for edge in &block.successors {
        counts.add_edge(graph, from, graph.numbered(edge.index)?, edge.count, edge.mispredicted)?;
    }
    let copy = &mut counts.blocks[from];
    copy.executions = copy.executions.saturating_add(block.executions);
    copy.samples = copy.samples.saturating_add(block.samples);
    copy.probes.clone_from(&block.probes);
    for call in &block.calls {
        copy.calls.push(callees.redirect(graph.site_at(from, call.offset)?, call));
    }
    Some(())
}
