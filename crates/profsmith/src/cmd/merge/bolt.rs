//! Merging bolt profiles.

use anyhow::{Result, bail};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = crate::cmd::heading::BOLT)]
pub struct Args {}

pub fn run(_: &super::Args, _: super::Context<'_>) -> Result<()> {
    bail!("not available in this build")
}
