//! LLVM's YAML: the form that it reads and prints, and the other one that it prints of raw profiles.

mod read;
mod write;
mod write_raw;

use std::io::{self, Write};

pub(super) use self::read::read;
use super::{Allocation, CallSite, Format, HeapProfile, Record, StackId, Thresholds};
use crate::wire::write_in_order;

/// A part of the records that can be printed on its own. One function often has nearly all
/// allocations, so a whole record is too much to print at a time.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    /// The start of a record, and whether it is the first.
    Start(&'a Record, bool),
    /// An allocation, and whether it is the record's first.
    Allocation(&'a Allocation, bool),
    /// The end of the record's allocations.
    Middle,
    /// A call site, and whether it is the record's first.
    CallSite(&'a CallSite, bool),
    /// The end of the record.
    End,
}

/// The text of each distinct frame, made once.
pub struct FrameTexts<'a> {
    profile: &'a HeapProfile,
    texts: Vec<Vec<u8>>,
}

impl FrameTexts<'_> {
    /// Appends the text of each frame of a stack, innermost first.
    #[inline]
    pub fn push(&self, out: &mut Vec<u8>, stack: StackId) {
        for frame in self.profile.stacks.frame_indexes(stack) {
            out.extend_from_slice(&self.texts[frame]);
        }
    }
}

impl HeapProfile {
    /// Prepares to print stacks, with `render` giving the text of a frame.
    pub fn frame_texts(&self, render: impl Fn(&super::Frame) -> Vec<u8>) -> FrameTexts<'_> {
        FrameTexts { profile: self, texts: self.stacks.distinct_frames().map(render).collect() }
    }

    /// Renders the records on all threads, and writes them in order with a bounded buffer.
    pub fn write_parts(
        &self,
        out: &mut dyn Write,
        render: impl Fn(&mut Vec<u8>, Part<'_>) + Sync,
    ) -> io::Result<()> {
        let mut parts = Vec::new();
        for record in &self.records {
            parts.push(Part::Start(record, parts.is_empty()));
            let allocations = record.allocations.iter().enumerate();
            parts.extend(allocations.map(|(index, it)| Part::Allocation(it, index == 0)));
            parts.push(Part::Middle);
            let call_sites = record.call_sites.iter().enumerate();
            parts.extend(call_sites.map(|(index, it)| Part::CallSite(it, index == 0)));
            parts.push(Part::End);
        }
        write_in_order(out, &parts, |out, &part| render(out, part))
    }

    /// Writes the YAML that LLVM reads as a profile.
    pub fn write_yaml(&self, out: &mut dyn Write) -> io::Result<()> {
        write::write(self, out)
    }

    /// Writes what `llvm-profdata show --memory` prints: the summary as a comment, then YAML.
    pub fn write_listing(&self, thresholds: &Thresholds, out: &mut dyn Write) -> io::Result<()> {
        self.write_summary(thresholds, out)?;
        match &self.format {
            Some(Format::Raw { version, segments, stacks }) => {
                write_raw::write(self, *version, segments, *stacks, out)
            }
            _ => self.write_yaml(out),
        }
    }

    fn write_summary(&self, thresholds: &Thresholds, out: &mut dyn Write) -> io::Result<()> {
        let labels = [
            "Total contexts",
            "Total cold contexts",
            "Total hot contexts",
            "Maximum cold context total size",
            "Maximum warm context total size",
            "Maximum hot context total size",
        ];
        writeln!(out, "---\n# MemProfSummary:")?;
        for (label, value) in labels.iter().zip(self.summary(thresholds).words()) {
            writeln!(out, "#   {label}: {value}")?;
        }
        let data = &self.data;
        if !data.is_empty() {
            writeln!(out, "#   Num hot symbols and string literals: {}", data.sampled.len())?;
            writeln!(out, "#   Num known cold symbols: {}", data.cold_symbols.len())?;
            writeln!(out, "#   Num known cold string literals: {}", data.cold_literals.len())?;
        }
        Ok(())
    }
}
