//! Executables and shared libraries: symbols, debug info, pseudo probes and code.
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

pub mod code;
pub mod dwarf;
mod file;
pub mod probes;
mod store;
mod symbols;

pub use file::{Architecture, Binary, BinaryFile, Format, Section, Segment};
pub use symbols::Symbol;
