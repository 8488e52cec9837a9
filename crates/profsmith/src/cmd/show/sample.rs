//! Showing sample profiles.

use std::io::{self, Write};
use std::mem::ManuallyDrop;

use anyhow::{Result, bail};
use profsmith_core::input::Input;
use profsmith_core::sample::{Printer, Profile, Samples, Section, Symbol, sections};

use super::Format;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = crate::cmd::heading::SAMPLE)]
pub struct Args {
    /// Print the list of the profiled binary's functions
    #[arg(long)]
    pub show_prof_sym_list: bool,
    /// Print only the section table of an extensible binary profile
    #[arg(long)]
    show_sec_info_only: bool,
}

pub fn run(args: &super::Args, input: &Input) -> Result<()> {
    if args.format() == Format::Yaml {
        bail!("YAML output is not supported for sample profiles; there are text and JSON");
    }
    if args.sample.show_sec_info_only {
        return show_sections(args, input);
    }
    if args.all_functions && args.function.is_some() {
        output::warn(["--function is ignored: --all-functions shows all"]);
    }
    let (profile, notices) = Profile::read(input)?;
    // Freeing a large profile takes time, and the process is about to end.
    let profile = ManuallyDrop::new(profile);
    output::warn(notices);
    let printer = Printer { display_name: &|name| args.display_name(name) };
    output::write(&args.output, |out| {
        write_functions(out, args, &profile, printer)?;
        if args.sample.show_prof_sym_list {
            printer.write_symbol_list(out, &profile)?;
        }
        if args.detailed_summary {
            let summary = profile.summary();
            summary.write_totals(out)?;
            summary.write_cutoffs(out)?;
        }
        if args.hot_func_list || args.topn > 0 {
            printer.write_hot_functions(out, &profile, Some(args.topn).filter(|&n| n > 0))?;
        }
        Ok(())
    })
}

fn write_functions(
    out: &mut dyn Write,
    args: &super::Args,
    profile: &Profile,
    printer: Printer<'_>,
) -> io::Result<()> {
    let wanted = args.function.as_ref().filter(|name| !args.all_functions && !name.is_empty());
    let functions = wanted.map_or_else(|| profile.sorted(), |it| profile.matching(it.as_bytes()));
    match wanted {
        _ if args.format() == Format::Json => printer.write_json(out, &functions),
        Some(name) if functions.is_empty() => {
            output::warn([format!("the profile has no top-level function {name}")]);
            printer.write_listing(out, &[(&Symbol::new("").into(), &Samples::default())])
        }
        _ => printer.write_listing(out, &functions),
    }
}

fn show_sections(args: &super::Args, input: &Input) -> Result<()> {
    let table = sections(&input.map()?).map_err(|error| error.in_file(input.path()))?;
    output::write(&args.output, |out| match &table {
        Some(table) => write_sections(out, table),
        None => {
            output::warn(["--show-sec-info-only: only the extensible binary format has sections"]);
            Ok(())
        }
    })
}

fn write_sections(out: &mut dyn Write, table: &[Section]) -> io::Result<()> {
    table.iter().try_for_each(|section| writeln!(out, "{section}"))?;
    let ends = table.iter().map(|section| section.offset + section.size);
    writeln!(out, "Header Size: {}", table.first().map_or(0, |section| section.offset))?;
    writeln!(out, "Total Sections Size: {}", table.iter().map(|it| it.size).sum::<u64>())?;
    writeln!(out, "File Size: {}", ends.max().unwrap_or(0))
}
