//! `overlap` for instrumentation profiles.

use std::io::{self, Write};
use std::mem::ManuallyDrop;

use anyhow::{Result, bail};
use profsmith_core::input::Input;
use profsmith_core::instr::overlap::{self, Amounts, Options, Overlap, Score, Unmatched};
use profsmith_core::instr::{Function, InstrProfile, NameRef, ReadOptions};

use crate::output;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = crate::cmd::heading::INSTR)]
pub struct Args {
    /// Compare the records of the context-sensitive pass, not the others
    #[arg(long)]
    cs: bool,
}

pub fn run(args: &super::Args, [base, test]: [&Input; 2]) -> Result<()> {
    let contents = rayon::join(|| base.map(), || test.map());
    // The process ends next, which frees large profiles faster than dropping them.
    let contents = ManuallyDrop::new([contents.0?, contents.1?]);
    let (base, test) = rayon::join(|| parse(base, &contents[0]), || parse(test, &contents[1]));
    let [base, test] = [base?, test?].map(ManuallyDrop::new);
    let options = Options {
        context_sensitive: args.instr.cs,
        name_part: args.function.clone(),
        min_count: args.value_cutoff,
    };
    let overlap = overlap::compare(&base, &test, &options);
    output::write(&args.output, |out| write_report(out, args, &test.functions, &overlap))
}

fn parse<'f>(input: &Input, content: &'f [u8]) -> Result<InstrProfile<NameRef<'f>>> {
    if content.is_empty() {
        bail!("{}: empty raw profile file", input.path().display());
    }
    let profile = InstrProfile::parse_as(content, &ReadOptions::default());
    Ok(profile.map_err(|error| error.in_file(input.path()))?)
}

fn write_report(
    out: &mut dyn Write,
    args: &super::Args,
    records: &[Function<NameRef<'_>>],
    overlap: &Overlap,
) -> io::Result<()> {
    let (base, test) = (args.base.display(), args.test.display());
    for (path, totals) in [(&base, overlap.program.base), (&test, overlap.program.test)] {
        if totals.edges == 0.0 {
            return writeln!(out, "Sum of edge counts for profile {path} is 0.");
        }
    }
    for (index, score) in &overlap.functions {
        let function = &records[*index];
        out.write_all(b"Function level:\n  Function: ")?;
        out.write_all(&function.name)?;
        writeln!(out, " (Hash={})", function.hash)?;
        writeln!(out, "  # of edge counters overlap: {}", function.counts.len())?;
        write_score(out, score, [Unmatched::default(); 2])?;
    }
    writeln!(out, "Profile overlap information for base_profile: {base} and test_profile: {test}")?;
    writeln!(out, "Program level:\n  # of functions overlap: {}", overlap.matched)?;
    let unmatched = [overlap.mismatched, overlap.only_in_test];
    for (label, group) in ["mismatch", "only in test_profile"].into_iter().zip(unmatched) {
        if group.records > 0 {
            writeln!(out, "  # of functions {label}: {}", group.records)?;
        }
    }
    write_score(out, &overlap.program, unmatched)
}

fn write_score(
    out: &mut dyn Write,
    score: &Score,
    [mismatched, new]: [Unmatched; 2],
) -> io::Result<()> {
    for (index, label) in ["Edge", "IndirectCall", "MemOP", "VTable"].into_iter().enumerate() {
        let pick = |of: Amounts| index.checked_sub(1).map_or(of.edges, |kind| of.values[kind]);
        let (base, test) = (pick(score.base), pick(score.test));
        if base == 0.0 && test == 0.0 {
            continue;
        }
        writeln!(out, "  {label} profile overlap: {:.3}%", 100.0 * pick(score.shared))?;
        if mismatched.records > 0 {
            let percent = 100.0 * pick(mismatched.share);
            writeln!(out, "  Mismatched count percentage ({label}): {percent:.3}%")?;
        }
        if new.records > 0 {
            let percent = 100.0 * pick(new.share);
            writeln!(out, "  Percentage of {label} profile only in test_profile: {percent:.3}%")?;
        }
        writeln!(out, "  {label} profile base count sum: {}", base as u128)?;
        writeln!(out, "  {label} profile test count sum: {}", test as u128)?;
    }
    Ok(())
}
