//! `profsmith check`, and what it shares with `diff` and `report`.

use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use profsmith_core::analysis::{Check, Label, Profile, ReadOptions, Source, Tally};
use profsmith_core::binary::BinaryFile;
use profsmith_core::input::{Input, Kind};
use profsmith_core::memprof::ProfiledBinary;
use serde::Serialize;

use super::raw_options::RawOptions;
use super::with_threads;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The profile, or - for standard input
    profile: PathBuf,
    /// A build of today's source; repeat it for shared libraries
    #[arg(long, value_name = "FILE", required = true)]
    binary: Vec<PathBuf>,
    /// Exit with status 2 if more than this share of the weight is stale
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    max_stale: Option<f64>,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let source = Source::open(Input::open(&args.profile)?)?;
    // A check finds the names of an indexed heap profile itself.
    let profiled = if source.kind() == Kind::MemProf { &args.binary[..] } else { &[] };
    let options = args.reading.options(profiled)?;
    let check = with_threads(0, || Ok(read(&source, &options, &args.binary)?.1))?;
    let mut check = check.expect("--binary is required");
    check.truncate(args.listing.length());
    args.listing.write(&check, |out| print(out, &check))?;
    let stale = check.stale_percent;
    let exceeded = args.max_stale.filter(|&limit| stale > limit + ROUNDING * limit);
    Ok(gate(exceeded.map(|limit| {
        format!("{} of the profile is stale, more than --max-stale={limit}", share(stale))
    })))
}

/// Reads a profile, prints its warnings, and checks it against the binaries if there are any.
pub(super) fn read<'a>(
    source: &'a Source,
    options: &ReadOptions,
    binaries: &[PathBuf],
) -> Result<(ManuallyDrop<Profile<'a>>, Option<Check>)> {
    let files = binaries.iter().map(|path| BinaryFile::open(&Input::open(path)?));
    let files = files.collect::<Result<Vec<_>, _>>()?;
    let binaries = files.iter().map(BinaryFile::parse).collect::<Result<Vec<_>, _>>()?;
    let (profile, check) = match &binaries[..] {
        [] => (source.parse(options)?, None),
        _ => Check::of_source(source, options, &binaries).map(|(it, check)| (it, Some(check)))?,
    };
    output::warn(&profile.notices);
    // The program ends soon, and freeing a large profile takes half as long as reading it.
    Ok((ManuallyDrop::new(profile), check))
}

fn print(out: &mut dyn Write, check: &Check) -> io::Result<()> {
    let Check { kind, evidence, checked_weight, unit, totals, .. } = check;
    writeln!(out, "Profile:  {kind}, {checked_weight} {unit}")?;
    writeln!(out, "Evidence: {evidence}")?;
    writeln!(out, "Applied:  {}", share(check.applied_percent))?;
    writeln!(out, "Stale:    {}", share(check.stale_percent))?;
    if let Some(percent) = check.retarget_percent {
        writeln!(out, "After `profsmith retarget`, {} would be applied.", share(percent))?;
    }
    check.notes.iter().try_for_each(|note| writeln!(out, "Note: {note}."))?;
    for (title, tally, list) in [
        ("Changed", totals.changed, &check.changed),
        ("Renamed", totals.renamed, &check.renamed),
        ("Gone", totals.gone, &check.gone),
    ] {
        let rows =
            list.iter().map(|it| (format!("{:>8}", share(it.percent)), &it.label, &it.renamed_to));
        print_list(out, title, tally, rows)?;
    }
    Ok(())
}

/// A share that is a gate's limit but for this relative error passes.
pub(super) const ROUNDING: f64 = 1e-12;

/// The exit status: 2 for a failed gate, which tells it from an error.
pub(super) fn gate(failure: Option<String>) -> ExitCode {
    let Some(message) = failure else { return ExitCode::SUCCESS };
    // There is nowhere left to report a failure of stderr.
    let _ = writeln!(io::stderr(), "failed: {message}");
    ExitCode::from(2)
}

pub(super) fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("expected a number from 0 to 100")
}

/// A percentage that reads as none or all only if it is.
pub(super) fn share(percent: f64) -> String {
    match percent {
        0.0 | 100.0 | 0.005..99.995 => format!("{percent:.2}%"),
        ..0.005 => "<0.01%".into(),
        _ => ">99.99%".into(),
    }
}

/// Prints a list of functions, each after its figures.
pub(super) fn print_list<'a>(
    out: &mut dyn Write,
    title: &str,
    Tally { functions, percent }: Tally,
    rows: impl ExactSizeIterator<Item = (String, &'a Label, &'a Option<Label>)>,
) -> io::Result<()> {
    if functions == 0 {
        return Ok(());
    }
    let (plural, more) = (if functions == 1 { "" } else { "s" }, functions - rows.len());
    writeln!(out, "\n{title}: {functions} function{plural}, {} of the weight", share(percent))?;
    for (figures, label, renamed_to) in rows {
        match renamed_to.as_ref().map(Label::to_string) {
            None => writeln!(out, "{figures}  {label}")?,
            Some(new) if new == label.to_string() => {
                writeln!(out, "{figures}  {label} (another symbol)")?
            }
            Some(new) => writeln!(out, "{figures}  {label} -> {new}")?,
        }
    }
    if more > 0 { writeln!(out, "{:8}  and {more} more", "") } else { Ok(()) }
}

/// Where and how findings are printed.
#[derive(clap::Args)]
pub(super) struct Listing {
    /// Where to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// How to print
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"], default_value = "text")]
    format: String,
    /// The same as --format=json
    #[arg(long)]
    json: bool,
    /// How many functions of each list to print [default: 10 as text, all as JSON]
    #[arg(long, value_name = "N")]
    topn: Option<usize>,
}

impl Listing {
    fn is_json(&self) -> bool {
        self.json || self.format == "json"
    }

    pub fn length(&self) -> usize {
        self.topn.unwrap_or(if self.is_json() { usize::MAX } else { 10 })
    }

    pub fn write(
        &self,
        value: &impl Serialize,
        print: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        if self.is_json() {
            output::write_json(&self.output, value)
        } else {
            output::write(&self.output, print)
        }
    }
}

/// How profiles are read.
#[derive(clap::Args)]
pub(super) struct Reading {
    /// Take the heap profile of an indexed file, not its counters
    #[arg(long)]
    memory: bool,
    /// The build that made a heap profile, which names its functions; may be repeated
    #[arg(long, value_name = "FILE")]
    profiled_binary: Vec<PathBuf>,
    #[command(flatten)]
    raw: RawOptions,
}

impl Reading {
    /// `binaries` stand in if no profiled binary is given.
    pub fn options(&self, binaries: &[PathBuf]) -> Result<ReadOptions> {
        let paths = if self.profiled_binary.is_empty() { binaries } else { &self.profiled_binary };
        let open = |path: &Path| ProfiledBinary::open(&Input::open(path)?);
        let profiled_binaries = paths.iter().map(|path| open(path)).collect::<Result<_, _>>()?;
        let mut notices = Vec::new();
        let raw = self.raw.read_options(&mut notices)?;
        output::warn(notices);
        Ok(ReadOptions { raw, memory: self.memory, profiled_binaries })
    }
}

/// Reads a profile, and prints its warnings.
pub(super) fn parse<'a>(
    source: &'a Source,
    options: &ReadOptions,
) -> Result<ManuallyDrop<Profile<'a>>> {
    Ok(read(source, options, &[])?.0)
}
