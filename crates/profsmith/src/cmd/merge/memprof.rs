//! Options for heap profiles.

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = crate::cmd::heading::MEMPROF)]
pub struct Args {}
