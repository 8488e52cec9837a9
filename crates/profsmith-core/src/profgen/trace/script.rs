//! The samples in the text of `perf script`.
//!
//! A sample is a line of branches, with a call stack before it or its address at the start; or,
//! without branch records, a call stack or an address alone. A line with a count may come first.

use bstr::ByteSlice;

use super::chunks::Chunk;
use super::hex::{self, Addresses};
use super::mappings::{Loads, file_name};
use super::recorder::{Recorder, Tally};
use crate::binary::code::Flow;
use crate::profgen::code_map::{OUTSIDE, Site};
use crate::wire::text::{Lines, expected, parse_decimal};
use crate::{Error, Result};

/// How comments start, and the remarks that perf writes among its samples.
const REMARKS: [&str; 7] = ["#", ";", "//", "Warning:", "Processed ", "Check IO/CPU", "[ perf "];

/// Returns the line that the chunk ends on, if it ends in the middle of a call stack.
pub fn read(
    chunk: &Chunk,
    names: &[Vec<u8>],
    recorder: &mut Recorder<'_, '_>,
) -> Result<Option<usize>> {
    let mut open_stack = None;
    for piece in &chunk.pieces {
        let text = &chunk.text[piece.range.clone()];
        let mut lines = Lines::after(text, piece.lines_before);
        let mut parser = Parser {
            loads: &piece.loads,
            names,
            recorder,
            addresses: Addresses::default(),
            count: None,
            pending: Vec::new(),
            tabbed: false,
        };
        let result = parser.lines(&mut lines, text.ends_with(b"\n")).and_then(|()| {
            let ends_with_frame =
                text.lines().next_back().is_some_and(|it| !it.trim_ascii().is_empty());
            open_stack = (ends_with_frame && !parser.pending.is_empty()).then(|| lines.number());
            parser.flush()?;
            parser.count.map_or(Ok(()), |_| Err(Error::truncated("a count has no sample after it")))
        });
        result.map_err(|error| error.at_line(lines.number()))?;
    }
    Ok(open_stack)
}

/// An address on a line of its own, and whether the line says that it is in the binary.
type Pending = (u64, Option<bool>);

struct Parser<'p, 'r, 'a> {
    loads: &'p Loads,
    /// The binary's file names.
    names: &'p [Vec<u8>],
    recorder: &'p mut Recorder<'r, 'a>,
    addresses: Addresses,
    count: Option<u64>,
    /// A call stack, if branches follow or the lines start with tabs. Otherwise, as many samples.
    pending: Vec<Pending>,
    tabbed: bool,
}

impl Parser<'_, '_, '_> {
    fn lines(&mut self, lines: &mut Lines<'_>, is_terminated: bool) -> Result<()> {
        let mut previous = lines.number();
        while let Some(line) = lines.next() {
            if lines.number() > previous + 1 {
                self.flush()?;
            }
            previous = lines.number();
            if !is_terminated && lines.rest().is_empty() {
                check_last_line(line)?;
            }
            self.line(line)?;
        }
        Ok(())
    }

    #[inline]
    fn line(&mut self, line: &[u8]) -> Result<()> {
        let text = line.trim_ascii_start();
        if text.starts_with(b"0x") {
            return self.branches(text);
        }
        if line.iter().all(u8::is_ascii_digit) {
            return self.count(line);
        }
        match hex::number(text) {
            Some((address, [])) => self.push_pending(line[0] == b'\t', (address, None)),
            Some((_, [digit, ..])) if digit.is_ascii_hexdigit() => {
                Err(expected("an address of 64 bits", text))
            }
            Some((_, rest @ [b' ', ..])) if rest.trim_ascii_start().starts_with(b"0x") => {
                self.flush()?;
                self.branches(rest.trim_ascii_start())
            }
            _ => self.rich_line(line),
        }
    }

    fn count(&mut self, digits: &[u8]) -> Result<()> {
        self.flush()?;
        let count = parse_decimal(digits).ok_or_else(|| expected("a count of 64 bits", digits))?;
        match self.count.replace(count) {
            Some(_) => Err(expected("a sample after the count, indented as perf does", digits)),
            None => Ok(()),
        }
    }

    #[inline]
    fn push_pending(&mut self, tabbed: bool, address: Pending) -> Result<()> {
        if tabbed != self.tabbed {
            if tabbed {
                // That was the heading of this stack: a process id, not an address.
                self.pending.pop();
            }
            self.flush()?;
            self.tabbed = tabbed;
        }
        self.pending.push(address);
        Ok(())
    }

    /// A line with more fields than addresses: a command, a time, a symbol, a file.
    fn rich_line(&mut self, line: &[u8]) -> Result<()> {
        let text = line.trim_ascii_start();
        if REMARKS.iter().any(|it| text.starts_with_str(it)) || text.contains_str("PERF_RECORD_") {
            return Ok(());
        }
        if let Some(slash) = text.find("/0x") {
            let start = text[..slash].rfind_byteset(b" \t").map_or(0, |at| at + 1);
            if start > 0 {
                self.flush()?;
            }
            return self.branches(&text[start..]);
        }
        if line[0] == b'\t' {
            let Some((address, [b' ', rest @ ..])) = hex::number(text) else {
                return Err(expected("the hexadecimal address of a frame", text));
            };
            let file = rest.strip_suffix(b")").and_then(|rest| rest.rsplit_once_str("("));
            let file = file
                .map(|(_, file)| file)
                .filter(|file| file.starts_with(b"/") || file.starts_with(b"["));
            if rest.ends_with(b"(inlined)") {
                return Ok(());
            }
            let is_binary = file.map(|file| self.names.iter().any(|name| name == file_name(file)));
            return self.push_pending(true, (address, is_binary));
        }
        self.flush()?;
        match padded_address(line) {
            Some(address) => {
                self.recorder.push_frame(self.loads.site(address));
                self.commit()
            }
            None if is_heading(text) => Ok(()),
            None => {
                Err(expected("a sample of `perf script -F ip,brstack --show-mmap-events`", text))
            }
        }
    }

    /// `0xFROM/0xTO/FLAGS ...`, newest first. They end the sample.
    fn branches(&mut self, mut text: &[u8]) -> Result<()> {
        let mut addresses = self.addresses;
        while !text.is_empty() {
            let Some((source, target, rest)) = branch(&mut addresses, text) else {
                let word = &text[..text.len() - hex::after_word(text).len()];
                return Err(expected("a branch, `0xFROM/0xTO/FLAGS`", word));
            };
            self.recorder.push_branch(self.loads.site(source), self.loads.site(target));
            text = hex::after_word(rest).trim_ascii_start();
        }
        self.addresses = addresses;
        for depth in 0..self.pending.len() {
            let site = self.frame_site(depth).unwrap_or_else(|site| self.guess(depth, site));
            self.recorder.push_frame(site);
        }
        self.pending.clear();
        self.commit()
    }

    /// The site of a pending frame. Some versions of perf print its offset in a file: if the line
    /// does not say which, the error is the site that it would have in the binary.
    #[inline]
    fn frame_site(&self, depth: usize) -> Result<Site, Site> {
        let (address, is_binary) = self.pending[depth];
        let (site, program) = (self.loads.site(address), self.recorder.program);
        if is_binary == Some(false) && !program.is_kernel {
            return Ok(OUTSIDE);
        }
        if site < program.code.length() || !(self.loads.is_mapped || is_binary.is_some()) {
            return Ok(site);
        }
        let in_binary = program.binary.segments().iter().find_map(|segment| {
            let offset =
                address.checked_sub(segment.file_offset).filter(|&it| it < segment.size)?;
            program.code.site(segment.address.wrapping_add(offset)).filter(|_| segment.executable)
        });
        match in_binary {
            Some(site) if is_binary.is_none() => Err(site),
            site => Ok(site.unwrap_or(OUTSIDE)),
        }
    }

    /// Takes an offset for the binary's if its code bears that out.
    fn guess(&self, depth: usize, site: Site) -> Site {
        let code = &self.recorder.program.code;
        let fits = match depth {
            0 => self.recorder.newest_target().is_some_and(|it| code.falls_through(it, site)),
            _ => code.previous(site).is_some_and(|call| {
                code.mark(call).is(Flow::Call) && call + code.mark(call).length() == site
            }),
        };
        if fits && code.mark(site).exists() { site } else { OUTSIDE }
    }

    /// Counts the pending addresses, since no branches follow them.
    fn flush(&mut self) -> Result<()> {
        let samples = if self.tabbed { self.pending.len().min(1) } else { self.pending.len() };
        for index in 0..samples {
            let site = match self.tabbed {
                true => self.frame_site(index),
                false => Ok(self.loads.site(self.pending[index].0)),
            };
            if site.is_err() {
                self.recorder.tallies.add(Tally::Unplaceable, 1);
            }
            self.recorder.push_frame(site.unwrap_or(OUTSIDE));
            self.commit()?;
        }
        self.pending.clear();
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.recorder.commit(self.count.take().unwrap_or(1))
    }
}

#[inline(always)]
fn branch<'t>(addresses: &mut Addresses, text: &'t [u8]) -> Option<(u64, u64, &'t [u8])> {
    let (source, [b'/', rest @ ..]) = addresses.read(text)? else { return None };
    let (target, rest) = addresses.read(rest)?;
    matches!(rest, [] | [b'/' | b' ', ..]).then_some((source, target, rest))
}

/// A line that the file ends in was cut, if its last branch lacks the flags that its first has.
fn check_last_line(line: &[u8]) -> Result<()> {
    let fields = |word: &[u8]| word.split(|&byte| byte == b'/').count();
    let mut branches = hex::words(line).filter(|word| word.starts_with(b"0x")).map(fields);
    match branches.next() {
        Some(first) if branches.last().unwrap_or(first) < first.clamp(3, 6) => {
            Err(Error::truncated("the trace ends in the middle of a branch"))
        }
        _ => Ok(()),
    }
}

/// Among a sample's fields, perf sets only the address right-aligned in 17 columns.
fn padded_address(line: &[u8]) -> Option<u64> {
    let mut rest = line;
    while !rest.is_empty() {
        let word = rest.trim_ascii_start();
        let after = hex::after_word(&word[1..]);
        match hex::number(word) {
            Some((address, tail))
                if tail.len() == after.len() && rest.len() - after.len() >= 17 =>
            {
                return Some(address);
            }
            _ => rest = after,
        }
    }
    None
}

/// Whether the line can be what perf prints before a call stack: it ends with a time or an event,
/// or with a process id.
fn is_heading(text: &[u8]) -> bool {
    let is_id =
        |word: &[u8]| word.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'/' | b'[' | b']'));
    text.ends_with(b":") || hex::words(text).last().is_some_and(is_id)
}
