//! Counts for a recording that has only sampled addresses.
//!
//! A block of code collects samples in proportion to how often it runs and to how long it is. So
//! each block's samples are divided by its number of instructions.

use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use crate::Result;
use crate::binary::code::Flow;
use crate::profgen::code_map::{CodeMap, OUTSIDE, Site};
use crate::profgen::program::Program;
use crate::profgen::runs::{Counted, Run};
use crate::profgen::trie::ROOT;

/// What one sample counts for in a block of one instruction. It keeps the quotients apart.
const SCALE: u64 = 16;

pub fn estimate_runs(program: &Program<'_>, sites: &HashMap<Site, u64>) -> Result<Vec<Counted>> {
    let mut sites: Vec<_> = sites.iter().map(|(&site, &count)| (site, count)).collect();
    sites.par_sort_unstable();
    let pieces: Vec<_> = sites.par_iter().map(|&(site, _)| program.function_piece(site)).collect();
    let mut placed = Vec::with_capacity(sites.len());
    for (piece, (site, count)) in pieces.into_iter().zip(sites) {
        placed.push((piece?.map_or(site..site + 1, |(_, piece)| piece), site, count));
    }
    let functions = placed.par_chunk_by(|a, b| a.0 == b.0);
    Ok(functions.flat_map_iter(|samples| runs_of_piece(&program.code, samples)).collect())
}

fn runs_of_piece(code: &CodeMap<'_>, samples: &[(Range<Site>, Site, u64)]) -> Vec<Counted> {
    let piece = samples[0].0.clone();
    let starts = block_starts(code, piece.clone());
    let block_of = |site| starts.partition_point(|&start| start <= site);
    let mut runs = Vec::new();
    for samples in samples.chunk_by(|a, b| block_of(a.1) == block_of(b.1)) {
        let next = block_of(samples[0].1);
        let block = starts[next - 1]..starts.get(next).copied().unwrap_or(piece.end);
        let (length, end) = code
            .instructions(block.clone())
            .fold((0, block.start), |(length, _), (site, _)| (length + 1, site));
        let total = samples.iter().fold(0, |total: u64, sample| total.saturating_add(sample.2));
        let count = total.saturating_mul(SCALE).div_ceil(u64::max(length, 1));
        runs.push((Run { context: ROOT, start: block.start, end, target: OUTSIDE }, count));
        if block.start == piece.start {
            runs.push((
                Run { context: ROOT, start: OUTSIDE, end: OUTSIDE, target: piece.start },
                count,
            ));
        }
    }
    runs
}

fn block_starts(code: &CodeMap<'_>, piece: Range<Site>) -> Vec<Site> {
    let mut starts = vec![piece.start];
    for instruction in code.decode(piece.clone()) {
        if !matches!(instruction.flow, Flow::Next | Flow::Call) {
            let next = instruction.address + u64::from(instruction.length);
            let sites = instruction.target.into_iter().chain([next]).filter_map(|it| code.site(it));
            starts.extend(sites.filter(|site| piece.contains(site)));
        }
    }
    starts.sort_unstable();
    starts.dedup();
    starts
}
