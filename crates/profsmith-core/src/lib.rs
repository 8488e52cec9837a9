//! Reads, merges and writes the profiles behind LLVM's profile-guided optimisation and coverage.
//!
//! [`input::Input`] names a file or bytes, and tells its [kind](input::Kind) from its content. Each
//! kind has a module that reads, merges and writes it: [`instr`], [`sample`], [`memprof`] and
//! [`bolt`]. [`profgen`] makes sample profiles, and [`analysis`] asks questions of any kind.
//!
//! The library never prints or exits. An [`Error`] names the file, the place and the cause; whatever
//! an operation skips, cuts or saturates comes back as a [`Notice`]. Work is spread over the current
//! rayon pool, and no result depends on its size. The `profsmith` program allocates with mimalloc;
//! with the system's allocator, short jobs take longer.
//!
//! ```
//! use profsmith_core::input::{Input, Kind};
//! use profsmith_core::instr::{InstrProfile, ReadOptions};
//!
//! let input = Input::memory("example", b"main\n7\n2\n1\n30\n".to_vec());
//! assert_eq!(input.kind()?, Some(Kind::Instr));
//! let profile = InstrProfile::load(&input, &ReadOptions::default())?;
//! assert_eq!(profile.functions[0].total_count(), 31);
//! # Ok::<(), profsmith_core::Error>(())
//! ```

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
