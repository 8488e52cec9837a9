//! `merge --supplement-instr-with-sample`.

use anyhow::Result;
use profsmith_core::Notice;
use profsmith_core::instr::InstrProfile;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {}

impl Args {
    pub fn apply(&self, _: &mut InstrProfile, _: &mut Vec<Notice>) -> Result<()> {
        Ok(())
    }
}
