//! What is written instead of a profile: the counts by address, or a listing of the code.

use std::collections::BTreeMap;
use std::io::{self, Write};

use bstr::{BStr, ByteSlice};
use rayon::prelude::*;

use super::code_map::{OUTSIDE, Site};
use super::contexts::by_line;
use super::line_table::{LineTable, location};
use super::options::{ContextLimits, Origin};
use super::program::Program;
use super::report::Report;
use super::runs::{self, Counted};
use super::trace::Counts;
use super::tree::Names;
use super::trie::ROOT;
use crate::Result;
use crate::binary::code::Speller;
use crate::binary::probes::Probes;
use crate::names::canonical;

/// LLVM's stand-in for an address in other code.
const EXTERNAL_ADDRESS: u64 = 1;

/// What a listing shows.
#[derive(Clone, Debug, Default)]
pub struct ListingOptions {
    /// The symbols to list. None is all.
    pub functions: Vec<String>,
    /// The inline frames of each instruction.
    pub locations: bool,
    /// The probes, and before the code their functions.
    pub probes: bool,
    /// Names as a profile has them.
    pub profile_names: bool,
}

impl<'a> Program<'a> {
    /// LLVM's unsymbolized profile: for each context, the counts of stretches and of branches.
    pub fn unsymbolized(
        &self,
        mut counts: Counts,
        limits: ContextLimits,
        origin: Origin,
    ) -> Result<(Vec<u8>, Report)> {
        let (report, origin) = (std::mem::take(&mut counts.report), self.origin(origin));
        let offset = |site| {
            if site == OUTSIDE { EXTERNAL_ADDRESS } else { self.code.address(site) }
                .wrapping_sub(origin)
        };
        if !counts.context_sensitive {
            return Ok((lists(&counts.runs, "", &offset), report));
        }
        let functions = self.sampled_functions(&mut counts, limits)?;
        let text = if self.uses_probes {
            context_lists(&counts.runs, &offset, |stack| {
                let mut calls = Vec::new();
                counts.stacks.read(stack, &mut calls);
                Vec::from_iter(calls.into_iter().map(|it| format!("{:#x}", offset(it))))
                    .join(" @ ")
                    .into()
            })
        } else {
            let mut names = Names::default();
            let table = LineTable::new(self, &functions, &mut names)?;
            let expanded = by_line::expand(&mut counts, &self.code, &table, &mut names, limits);
            context_lists(&expanded.runs, &offset, |node| match node {
                ROOT => Vec::new(),
                _ => expanded.contexts.context(node, &names).to_bytes(),
            })
        };
        Ok((text, report))
    }

    /// All of the probes, if samples are placed by them.
    pub fn probes(&self) -> Result<Option<Probes<'a>>> {
        let decode = || Probes::decode_with(self.probe_source(), self.symbols().functions(), None);
        self.uses_probes.then(decode).transpose()
    }

    /// A listing of the code, with its lines and probes.
    pub fn listing(&self, options: &ListingOptions) -> Result<Vec<u8>> {
        let probes = options.probes.then(|| self.probes()).transpose()?.flatten();
        let mut out = Vec::new();
        probes.iter().try_for_each(|probes| probes.write_descriptors(&mut out))?;
        writeln!(out, "\nDisassembly of {}:\n", self.binary.path().display())?;
        let mut speller = Speller::new(self.binary.architecture());
        let symbols = self.symbols().functions();
        for (index, symbol) in symbols.iter().enumerate() {
            let name = options.name(symbol.name);
            if !options.functions.is_empty() && !options.functions.iter().any(|it| it == name) {
                continue;
            }
            writeln!(out, "<{name}>:")?;
            let next = symbols.get(index + 1).map_or(u64::MAX, |next| next.address);
            for instruction in self.code.decode(self.code.sites(&(symbol.address..next))) {
                let address = instruction.address;
                if let Some(probes) = &probes {
                    probes
                        .at(address)
                        .try_for_each(|probe| probes.write_probe(&mut out, &probe))?;
                }
                let text = speller
                    .spell(&instruction, self.binary.bytes_from(address).unwrap_or_default());
                match options.locations {
                    true => writeln!(
                        out,
                        "{address:8x}:\t{text:39}{}",
                        self.describe(address, options)?
                    )?,
                    false => writeln!(out, "{address:8x}:\t{text}")?,
                }
            }
            writeln!(out)?;
        }
        Ok(out)
    }

    fn describe(&self, address: u64, options: &ListingOptions) -> Result<String> {
        let frames = self.debug.frames(address)?.into_iter().map(|frame| {
            format!(
                "{}:{}",
                options.name(frame.name),
                location(frame.position, frame.start_line, options.probes)
            )
        });
        Ok(frames.collect::<Vec<_>>().join(" @ "))
    }
}

impl ListingOptions {
    fn name<'n>(&self, name: &'n BStr) -> &'n BStr {
        if self.profile_names { canonical(name).as_bstr() } else { name }
    }
}

fn context_lists(
    runs: &[Counted],
    offset: &(impl Fn(Site) -> u64 + Sync),
    label: impl Fn(u32) -> Vec<u8> + Sync,
) -> Vec<u8> {
    let is_counted = |(run, _): &Counted| run.start.min(run.target) != OUTSIDE;
    let contexts: Vec<_> =
        runs::by_context(runs).filter(|it| it.1.iter().any(is_counted)).collect();
    let mut contexts: Vec<_> =
        contexts.into_par_iter().map(|(it, runs)| (label(it), lists(runs, "  ", offset))).collect();
    contexts.par_sort_unstable();
    let mut text = Vec::new();
    for (label, lists) in contexts {
        [b"[", &*label, b"]\n", &*lists].into_iter().for_each(|part| text.extend_from_slice(part));
    }
    text
}

fn lists(runs: &[Counted], indent: &str, offset: &impl Fn(Site) -> u64) -> Vec<u8> {
    let mut text = Vec::new();
    let mut list =
        |entries: &mut dyn Iterator<Item = (Site, Site, u64)>, separator| -> io::Result<()> {
            let mut sums = BTreeMap::<_, u64>::new();
            for (from, to, count) in entries {
                // Other code comes first.
                let sum = sums.entry((from != OUTSIDE, from, to)).or_default();
                *sum = sum.saturating_add(count);
            }
            writeln!(text, "{indent}{}", sums.len())?;
            sums.into_iter().try_for_each(|((_, from, to), count)| {
                writeln!(text, "{indent}{:x}{separator}{:x}:{count}", offset(from), offset(to))
            })
        };
    let written =
        list(&mut runs::stretches(runs), "-").and_then(|()| list(&mut runs::branches(runs), "->"));
    written.expect("writing to memory succeeds");
    text
}
