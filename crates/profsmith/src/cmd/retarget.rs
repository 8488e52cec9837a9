//! `profsmith retarget`.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use profsmith_core::Llvm;
use profsmith_core::binary::BinaryFile;
use profsmith_core::bolt::{Fit, Matching, Outcome, Profile, Program, Step, yaml};
use profsmith_core::input::Input;
use profsmith_core::merge::Merged;
use serde::Serialize;

use super::with_threads;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A BOLT profile, or - for standard input
    profile: PathBuf,
    /// The new build
    #[arg(long, value_name = "FILE")]
    binary: PathBuf,
    /// The build that was profiled. fdata needs it; give the same file twice to convert it to YAML
    #[arg(long, value_name = "FILE")]
    old_binary: Option<PathBuf>,
    /// Where to write the YAML, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// The release of llvm-bolt that will read it [default: the newest that could have written PROFILE]
    #[arg(long, value_name = "N")]
    target_llvm: Option<Llvm>,
    /// Print the report as JSON, on standard output; needs -o
    #[arg(long)]
    json: bool,
    /// Write the report to FILE as JSON, with every function that was lost
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// List the N heaviest functions that were lost
    #[arg(long, value_name = "N", default_value_t = 10)]
    topn: usize,
    /// How many threads to use; 0 means one for each core
    #[arg(short = 'j', long, value_name = "N", default_value_t = 0)]
    num_threads: usize,
}

pub fn run(args: &Args) -> Result<()> {
    if args.json && args.output.as_os_str() == "-" {
        bail!("--json needs -o FILE, since the profile would go to standard output too");
    }
    with_threads(args.num_threads, || retarget(args))
}

fn retarget(args: &Args) -> Result<()> {
    let file = BinaryFile::open(&Input::open(&args.binary)?)?;
    let binary = file.parse()?;
    let profile = read(args)?;
    let program = Program::new(&binary, profile.header.hashing)?;
    let matching = Matching::new(&profile, &program)?;
    let target = args.target_llvm.unwrap_or(matching.release());
    let result = matching.retarget(target)?;
    if !profile.functions.is_empty() && result.profile.functions.is_empty() {
        bail!(
            "{}: no function of {} is in this binary",
            args.binary.display(),
            args.profile.display()
        );
    }
    output::warn(result.notices);
    let report = Report::new(&profile, matching.outcomes(), &result.inlined, target);
    if !program.has_hashes() {
        output::warn([
            "the binary is not x86-64, so functions were matched by name and hashes were not compared",
        ]);
    }
    output::write(&args.output, |out| result.profile.write(out))?;
    args.report.iter().try_for_each(|path| output::write_json(path, &report))?;
    if args.json {
        return output::write_json("-".as_ref(), &report);
    }
    // As with warnings, there is nowhere left to report a failure of stderr.
    let _ = report.print(&mut io::BufWriter::new(io::stderr().lock()), args.topn);
    Ok(())
}

fn warned<P>(result: Merged<P>) -> P {
    output::warn(result.notices);
    result.profile
}

/// The profile as YAML.
fn read(args: &Args) -> Result<yaml::Profile> {
    let path = args.profile.display();
    match (warned(Profile::read(&Input::open(&args.profile)?)?), &args.old_binary) {
        (Profile::Yaml(profile), None) => Ok(profile),
        (Profile::Fdata(profile), _) if profile.records.is_empty() => {
            bail!("{path}: the profile is empty")
        }
        (Profile::Fdata(_), None) => {
            bail!(
                "{path}: fdata has no hashes, so --old-binary must name the build that was profiled"
            )
        }
        (profile, Some(old)) => complete(profile, old),
    }
}

/// Adds what only the profiled binary knows: for fdata the graphs, for YAML any missing hashes.
fn complete(profile: Profile, old: &Path) -> Result<yaml::Profile> {
    let file = BinaryFile::open(&Input::open(old)?)?;
    let binary = file.parse()?;
    match profile {
        Profile::Fdata(profile) => {
            Ok(warned(profile.to_yaml(&Program::new(&binary, yaml::Hashing::default())?)?))
        }
        Profile::Yaml(mut profile) => {
            let program = Program::new(&binary, profile.header.hashing)?;
            profile.fill_block_hashes(&program);
            Ok(profile)
        }
    }
}

#[derive(Serialize)]
struct Report {
    /// The release that the output is for.
    llvm: u8,
    total: Tally,
    steps: Vec<StepTally>,
    /// The matched functions whose counts were inferred, and those whose code was not compared.
    changed: Tally,
    not_compared: Tally,
    /// The unmatched functions whose counts went to callers that inline them, and the others.
    inlined: Tally,
    lost: Tally,
    lost_functions: Vec<Lost>,
}

/// Some functions and their edge counts or samples.
#[derive(Serialize)]
struct Tally {
    functions: usize,
    counts: u128,
    share: f64,
}

#[derive(Serialize)]
struct StepTally {
    step: Step,
    #[serde(flatten)]
    tally: Tally,
}

#[derive(Serialize)]
struct Lost {
    name: String,
    reason: &'static str,
    counts: u64,
    share: f64,
    executions: u64,
}

impl Report {
    fn new(profile: &yaml::Profile, outcomes: &[Outcome], inlined: &[bool], target: Llvm) -> Self {
        let weights: Vec<_> = profile.functions.iter().map(yaml::Function::weight).collect();
        let total: u128 = weights.iter().map(|&weight| u128::from(weight)).sum();
        let share = |counts: u128| counts as f64 / total.max(1) as f64;
        let tally = |is_counted: &dyn Fn(usize) -> bool| {
            let counted = weights.iter().zip(0..).filter(|&(_, at)| is_counted(at));
            let (functions, counts) =
                counted.fold((0, 0), |(n, sum), (&weight, _)| (n + 1, sum + u128::from(weight)));
            Tally { functions, counts, share: share(counts) }
        };
        let of_step = |wanted| {
            tally(&|at| matches!(outcomes[at], Outcome::Matched { step, .. } if step == wanted))
        };
        let of_fit = |wanted| {
            tally(&|at| matches!(outcomes[at], Outcome::Matched { fit, .. } if fit == wanted))
        };
        let is_matched = |at: usize| matches!(outcomes[at], Outcome::Matched { .. });
        let lost = profile
            .functions
            .iter()
            .zip(&weights)
            .enumerate()
            .filter(|&(at, _)| !inlined[at])
            .filter_map(|(at, (function, &counts))| {
                let reason = match outcomes[at] {
                    Outcome::Matched { .. } => return None,
                    Outcome::Ambiguous => "ambiguous",
                    Outcome::Missing => "missing",
                };
                let name = String::from_utf8_lossy(&function.name).into_owned();
                Some(Lost {
                    name,
                    reason,
                    counts,
                    share: share(counts.into()),
                    executions: function.executions,
                })
            });
        let mut lost_functions: Vec<_> = lost.collect();
        lost_functions.sort_by_key(|lost| Reverse((lost.counts, lost.executions)));
        Self {
            llvm: target.major(),
            total: tally(&|_| true),
            steps: Step::ALL.map(|step| StepTally { step, tally: of_step(step) }).into(),
            changed: of_fit(Fit::Stale),
            not_compared: of_fit(Fit::Unknown),
            inlined: tally(&|at| !is_matched(at) && inlined[at]),
            lost: tally(&|at| !is_matched(at) && !inlined[at]),
            lost_functions,
        }
    }

    fn print(&self, out: &mut dyn Write, listed: usize) -> io::Result<()> {
        writeln!(out, "{:<24}{:>10}{:>9}", "Matched by", "Functions", "Counts")?;
        let steps = self.steps.iter().map(|StepTally { step, tally }| (label(*step), tally));
        let rest = [
            ("Inlined into callers", &self.inlined),
            ("Lost", &self.lost),
            ("Changed, and inferred", &self.changed),
        ];
        let unknown =
            Some(("Hashes not compared", &self.not_compared)).filter(|row| row.1.functions > 0);
        for (label, tally) in steps.chain(rest).chain(unknown) {
            writeln!(out, "{label:<24}{:>10}{:>8.2}%", tally.functions, 100.0 * tally.share)?;
        }
        writeln!(out, "Written for llvm-bolt {}.", self.llvm)?;
        if listed > 0 && !self.lost_functions.is_empty() {
            writeln!(out, "Heaviest lost:")?;
        }
        self.lost_functions.iter().take(listed).try_for_each(
            |Lost { name, reason, share, .. }| {
                writeln!(out, "{:>7.2}%  {reason:<9}  {name}", 100.0 * share)
            },
        )
    }
}

fn label(step: Step) -> &'static str {
    match step {
        Step::NameAndHash => "  name and hash",
        Step::LtoName => "  LTO name and hash",
        Step::RustName => "  Rust name and hash",
        Step::UniqueHash => "  unique hash",
        Step::CallGraph => "  call graph",
        Step::NameAlone => "  name alone",
    }
}
