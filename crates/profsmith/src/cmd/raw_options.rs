//! The options for reading raw instrumentation profiles, which `merge` and `show` share.

use anyhow::Result;
use profsmith_core::instr::ReadOptions;

#[derive(clap::Args)]
pub struct RawOptions {
    /// Keep the counters of raw profiles that were written to a buffer, and so lack value data
    #[arg(long)]
    allow_missing_values: bool,
}

impl RawOptions {
    pub fn read_options(&self) -> Result<ReadOptions> {
        Ok(ReadOptions { allow_missing_values: self.allow_missing_values })
    }
}
