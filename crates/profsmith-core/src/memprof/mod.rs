//! Heap profiles from `-fmemory-profile` (MemProf): raw, indexed and YAML.
//!
//! [`HeapProfile::read`] gives one input as it is stored. [`instr::merge`](crate::instr::merge)
//! adds up any number of them, since they share an indexed file with counters.
//!
//! ```no_run
//! use profsmith_core::input::Input;
//! use profsmith_core::memprof::{HeapProfile, ProfiledBinary, Thresholds};
//!
//! let binary = ProfiledBinary::open(&Input::file("a.out"))?;
//! let heap = HeapProfile::read(&Input::file("memprof.profraw"), &[binary], &mut Vec::new())?;
//! for context in heap.contexts() {
//!     let leaf = heap.stacks.frames(context.stack).next();
//!     let name = leaf.and_then(|frame| heap.names.get(&frame.function));
//!     let class = context.stats.class(&Thresholds::default());
//!     println!("{name:?}: {} bytes, {class}", context.stats.bytes());
//! }
//! # Ok::<(), profsmith_core::Error>(())
//! ```

mod data_access;
mod field;
mod indexed;
mod merge;
mod parts;
mod profile;
mod raw;
mod read;
mod show;
mod stacks;
mod stats;
mod symbolize;
#[cfg(test)]
mod table_tests;
mod yaml;

pub use data_access::{DataAccesses, DataSymbol, SampledData};
pub use field::{Field, Fields};
pub(crate) use indexed::Section;
pub use indexed::WriteOptions;
pub use merge::MergeOptions;
pub(crate) use merge::Merger;
pub use profile::{Allocation, CallSite, Format, HeapProfile, Record, Summary};
pub use raw::Segment;
pub use stacks::{Frame, MAX_DEPTH, StackId, Stacks};
pub use stats::{Class, Stats, Thresholds};
pub use symbolize::ProfiledBinary;
