//! The options of `merge` for heap profiles, which share an indexed file with counters.

use anyhow::Result;
use profsmith_core::memprof::{MergeOptions, WriteOptions};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = crate::cmd::heading::MEMPROF)]
pub struct Args {}

impl Args {
    pub fn merge_options(&self) -> Result<MergeOptions> {
        Ok(MergeOptions::default())
    }

    pub fn write_options(&self) -> WriteOptions {
        WriteOptions::default()
    }
}
