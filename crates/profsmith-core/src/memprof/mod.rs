//! Heap profiles from `-fmemory-profile`.

use std::io;

use crate::input::Input;
use crate::names::Selection;
use crate::wire::Reader;
use crate::{Error, Llvm, Notice, Result};

/// A heap profile.
#[derive(Clone, Debug)]
pub struct HeapProfile;

/// How to read heap profiles.
#[derive(Clone, Debug, Default)]
pub struct MergeOptions {}

/// How to write a heap profile.
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {}

/// The sum of the heap profiles of a merge. All threads share it.
pub(crate) struct Merger<'a>(&'a MergeOptions);

impl<'a> Merger<'a> {
    pub fn new(options: &'a MergeOptions) -> Result<Self> {
        Ok(Self(options))
    }

    /// Adds a raw or YAML input, whole or not at all.
    pub fn add(&self, _: &Input, _: &[u8]) -> Result<()> {
        Err(Error::unsupported("heap profiles cannot be read"))
    }

    /// Adds the section of an indexed input, whole or not at all.
    pub fn add_indexed(&self, _: &Input, _: Reader<'_>) -> Result<()> {
        Err(Error::unsupported("heap profiles cannot be read"))
    }

    /// The sum, if any input had a heap profile.
    pub fn finish(self, _: &Selection, _: &mut Vec<Notice>) -> Result<Option<HeapProfile>> {
        Ok(None)
    }
}

/// A heap profile that is fitted to its consumer, as a section of an indexed file.
pub(crate) struct Section;

impl Section {
    pub fn new(
        _: HeapProfile,
        _: &WriteOptions,
        _: Option<Llvm>,
        _: &mut Vec<Notice>,
    ) -> Result<Self> {
        Err(Error::unsupported("heap profiles cannot be written"))
    }

    /// The first version of the indexed file that can hold the section.
    pub fn indexed_version(&self) -> u32 {
        8
    }

    /// The section's bytes, if it starts at the file offset `start`.
    pub fn encode(&self, _start: u64) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }
}
