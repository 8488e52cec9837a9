//! `profsmith diff`.

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args) -> Result<std::process::ExitCode> {
    bail!("not available in this build")
}
