//! Executables and shared libraries: their symbols, debug info and pseudo probes.
//!
//! A [`BinaryFile`] owns the bytes, and everything else borrows from it. Addresses are those that
//! the linker gave, before any load bias.
//!
//! ```no_run
//! # use profsmith_core::{binary::BinaryFile, input::Input};
//! let file = BinaryFile::open(&Input::file("a.out"))?;
//! for symbol in file.parse()?.functions() {
//!     println!("{:#x} {}", symbol.address, symbol.name);
//! }
//! # Ok::<(), profsmith_core::Error>(())
//! ```

pub(crate) mod code;
pub mod dwarf;
mod file;
pub mod probes;
mod store;
mod symbols;

pub(crate) use file::Segment;
pub use file::{Architecture, Binary, BinaryFile, Format};
pub use symbols::Symbol;
