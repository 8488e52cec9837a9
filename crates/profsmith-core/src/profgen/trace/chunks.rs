//! Cuts the text of `perf script` into pieces that threads can read apart: each holds whole
//! samples, and knows where the binary was loaded.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use bstr::ByteSlice;
use memchr::memmem;

use super::mappings::{Loads, MAPPING_EVENT, Mapping, Matcher};
use crate::wire::text::expected;
use crate::{Error, Result};

const CHUNK_SIZE: usize = 256 << 10;
/// The most text that one sample may take.
pub const MAX_SAMPLE_SIZE: usize = 16 << 20;

pub struct Chunk {
    pub text: Vec<u8>,
    /// The text between the mappings.
    pub pieces: Vec<Piece>,
    pub is_last: bool,
}

pub struct Piece {
    pub range: Range<usize>,
    pub lines_before: usize,
    pub loads: Arc<Loads>,
}

pub struct Chunker<'c, 'm, 'a> {
    source: &'c mut dyn Read,
    matcher: &'c mut Matcher<'m, 'a>,
    loads: Arc<Loads>,
    rest: Vec<u8>,
    lines: usize,
    is_finished: bool,
    finder: memmem::Finder<'static>,
}

impl<'c, 'm, 'a> Chunker<'c, 'm, 'a> {
    pub fn new(source: &'c mut dyn Read, matcher: &'c mut Matcher<'m, 'a>) -> Self {
        let (loads, finder) =
            (Loads::new(matcher.program).into(), memmem::Finder::new(MAPPING_EVENT));
        Self { source, matcher, loads, rest: Vec::new(), lines: 0, is_finished: false, finder }
    }

    pub fn next(&mut self) -> Result<Option<Chunk>> {
        let Some(text) = self.whole_samples().map_err(|error| error.at_line(self.lines + 1))?
        else {
            return Ok(None);
        };
        if text.find_byte(b'\n').is_none() && text.trim_ascii_end().contains(&b'\r') {
            let cause = "the lines end with a carriage return alone; save them with LF or CRLF";
            return Err(Error::unsupported(cause).at_line(1));
        }
        let (mut pieces, mut start) = (Vec::new(), 0);
        while start < text.len() {
            let event = self.finder.find(&text[start..]).map(|at| start + at);
            let end = event.map_or(text.len(), |at| line_start(&text[..at]));
            if start < end {
                let (range, loads) = (start..end, self.loads.clone());
                pieces.push(Piece { range, lines_before: self.lines, loads });
                self.lines += memchr::memchr_iter(b'\n', &text[start..end]).count();
            }
            let Some(event) = event else { break };
            start = text[event..].find_byte(b'\n').map_or(text.len(), |at| event + at + 1);
            self.lines += 1;
            if !text[end..].starts_with(b"#") {
                self.apply(text[event..start].trim_ascii_end())
                    .map_err(|it| it.at_line(self.lines))?;
            }
        }
        Ok(Some(Chunk { text, pieces, is_last: self.is_finished }))
    }

    fn whole_samples(&mut self) -> Result<Option<Vec<u8>>> {
        let mut text = Vec::with_capacity(self.rest.len() + CHUNK_SIZE);
        text.append(&mut self.rest);
        loop {
            if self.source.take(CHUNK_SIZE as u64).read_to_end(&mut text)? < CHUNK_SIZE {
                self.is_finished = true;
                return Ok(Some(text).filter(|text| !text.is_empty()));
            }
            if let Some(end) = last_sample_end(&text) {
                self.rest.extend(text.drain(end..));
                return Ok(Some(text));
            }
            if text.len() > MAX_SAMPLE_SIZE {
                return Err(sample_too_long());
            }
        }
    }

    fn apply(&mut self, event: &[u8]) -> Result<()> {
        let mut build_id = Vec::new();
        let mapping = Mapping::parse(event, &mut build_id).ok_or_else(|| {
            expected("an mmap event, `PID/TID: [ADDRESS(SIZE) @ OFFSET ...]: MODE PATH`", event)
        })?;
        let load = self.matcher.load(&mapping, self.matcher.options.pid);
        if let Some(loads) = self.loads.after(&mapping, load, self.matcher.program) {
            self.loads = loads.into();
        }
        Ok(())
    }
}

pub fn sample_too_long() -> Error {
    Error::limit(format!("a sample takes more than {} MiB of text", MAX_SAMPLE_SIZE >> 20))
}

fn line_start(text: &[u8]) -> usize {
    text.rfind_byte(b'\n').map_or(0, |at| at + 1)
}

/// Where the last sample that is surely whole ends.
fn last_sample_end(text: &[u8]) -> Option<usize> {
    // A call stack that is indented with spaces looks like samples of one address each, but ends.
    const LONGEST_STACK: usize = 1024;
    let (mut end, mut after_address) = (line_start(text), None);
    for lines in 0.. {
        if end == 0 || (lines > LONGEST_STACK && after_address.is_some()) {
            break;
        }
        let start = line_start(&text[..end - 1]);
        let line = text[start..end].trim_ascii_end();
        if line.is_empty() || line.contains_str("/0x") || line.contains_str("PERF_RECORD_") {
            return Some(end);
        }
        // The line must not be a frame, a count, or the heading of frames that follow.
        let may_have_frames = text.get(end).is_none_or(|&byte| byte == b'\t');
        if !may_have_frames && line[0] != b'\t' && !line.iter().all(u8::is_ascii_digit) {
            after_address.get_or_insert(end);
        }
        end = start;
    }
    after_address
}
