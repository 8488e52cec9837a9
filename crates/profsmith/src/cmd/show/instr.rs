//! Showing instr profiles.

use anyhow::{Result, bail};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = crate::cmd::heading::INSTR)]
pub struct Args {}

pub fn run(_: &super::Args, _: &profsmith_core::input::Input) -> Result<()> {
    bail!("not available in this build")
}
