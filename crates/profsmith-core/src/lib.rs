//! Reads, merges and writes the profiles behind LLVM's profile-guided optimisation and coverage.

pub mod analysis;
pub mod binary;
pub mod bolt;
mod error;
pub mod input;
pub mod instr;
mod llvm;
pub mod memprof;
pub mod merge;
pub mod names;
mod notice;
pub mod output;
pub mod profgen;
pub mod sample;
pub mod summary;
pub mod watch;
mod wire;

pub use error::{Error, ErrorKind, Place, Result};
pub use llvm::Llvm;
pub use notice::{Notice, NoticeKind};
