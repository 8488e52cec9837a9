//! Where the binary was loaded.

use std::collections::BTreeSet;
use std::fmt::Write;

use bstr::ByteSlice;

use super::hex;
use crate::binary::Format;
use crate::names;
use crate::profgen::code_map::{OUTSIDE, Site};
use crate::profgen::options::TraceOptions;
use crate::profgen::program::Program;
use crate::wire::text::parse_radix;

/// How the text of an `mmap` event starts.
pub const MAPPING_EVENT: &str = "PERF_RECORD_MMAP";
const KERNEL: &[u8] = b"[kernel.kallsyms]";

/// An `mmap` event.
pub struct Mapping<'m> {
    pub pid: i32,
    pub address: u64,
    pub size: u64,
    pub file_offset: u64,
    pub executable: bool,
    pub build_id: Option<&'m [u8]>,
    pub path: &'m [u8],
}

impl<'m> Mapping<'m> {
    /// `PERF_RECORD_MMAP2 7/7: [0x400000(0x1000) @ 0 08:01 1 0]: r-xp /bin/x`, where a build id in
    /// angle brackets may replace the device and inode.
    pub fn parse(event: &'m [u8], build_id: &'m mut Vec<u8>) -> Option<Self> {
        let (pid, rest) = hex::after_word(event).split_once_str("/")?;
        let (address, rest) = rest.split_once_str("[")?.1.split_once_str("(")?;
        let (size, rest) = rest.split_once_str(") @ ")?;
        let (place, rest) = rest.split_once_str("]:")?;
        let (file_offset, file) = place.split_once_str(" ").unwrap_or((place, b""));
        let (mode, path) = rest.trim_ascii_start().split_once_str(" ")?;
        if let [b'<', digits @ .., b'>'] = file {
            for pair in digits.chunks(2) {
                build_id.push(parse_radix(pair, 16)? as u8);
            }
        }
        Some(Self {
            pid: pid.trim_ascii().to_str().ok()?.parse().ok()?,
            address: hex::whole(address)?,
            size: hex::whole(size)?,
            file_offset: hex::whole(file_offset)?,
            executable: mode.contains(&b'x'),
            build_id: Some(build_id.as_slice()).filter(|id| !id.is_empty()),
            path: path.trim_ascii_start(),
        })
    }
}

/// The address that the binary's first site had in some process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Load(pub u64);

impl Load {
    /// The site of a running address. It may lie beyond the code.
    #[inline]
    pub fn site(self, address: u64) -> Site {
        Site::try_from(address.wrapping_sub(self.0)).unwrap_or(OUTSIDE)
    }

    pub fn is_covered_by(self, mapping: &Mapping<'_>, program: &Program<'_>) -> bool {
        self.0 < mapping.address.saturating_add(mapping.size)
            && mapping.address < self.0.saturating_add(program.code.length().into())
    }
}

/// Picks out the mappings of the binary, and remembers what else was mapped.
pub struct Matcher<'m, 'a> {
    pub program: &'m Program<'a>,
    pub options: &'m TraceOptions,
    names: Vec<Vec<u8>>,
    pub matched: bool,
    others: BTreeSet<String>,
    pub listed: Vec<(String, u64)>,
}

impl<'m, 'a> Matcher<'m, 'a> {
    const MOST_OTHERS: usize = 30;

    pub fn new(program: &'m Program<'a>, options: &'m TraceOptions) -> Self {
        let path = program.binary.path();
        // perf sees a shared library by the name that its links lead to.
        let paths = [Some(path.to_owned()), path.canonicalize().ok()].into_iter().flatten();
        let names = paths.filter_map(|path| Some(path.file_name()?.as_encoded_bytes().to_vec()));
        let (others, listed) = Default::default();
        Self { program, options, names: names.collect(), matched: false, others, listed }
    }

    pub fn names(&self) -> &[Vec<u8>] {
        &self.names
    }

    /// Where the mapping puts the binary's code, if it does, and in the process `only`.
    pub fn load(&mut self, mapping: &Mapping<'_>, only: Option<i32>) -> Option<Load> {
        if self.options.list_mappings {
            self.listed.push((mapping.path.as_bstr().to_string(), mapping.address));
        }
        let is_kernel = mapping.path.starts_with(KERNEL);
        if !mapping.executable && !is_kernel {
            return None;
        }
        let has_name = match self.program.is_kernel {
            true => is_kernel,
            false => self.names.iter().any(|name| name == file_name(mapping.path)),
        };
        let ids = mapping.build_id.zip(self.program.binary.build_id());
        let is_binary = ids.map_or(has_name, |(found, wanted)| same_build_id(found, wanted));
        let is_chosen = is_kernel || only.is_none_or(|pid| pid == mapping.pid);
        let bias = (is_binary && is_chosen).then(|| self.bias(mapping)).flatten();
        match bias {
            Some(_) => self.matched = true,
            None => self.note_other(mapping, has_name, is_binary, is_chosen),
        }
        Some(Load(self.program.code.address(0).wrapping_add(bias?)))
    }

    /// What the mapping adds to the linker's addresses.
    fn bias(&self, mapping: &Mapping<'_>) -> Option<u64> {
        let program = self.program;
        if let Some(symbol) = mapping.path.strip_prefix(KERNEL) {
            // The file offset is the running address of the symbol that ends the path.
            let linked = program.symbol_address(symbol).filter(|_| mapping.file_offset != 0);
            return Some(match linked {
                Some(linked) => mapping.file_offset.wrapping_sub(linked),
                None => mapping.address.wrapping_sub(program.base_address(true)),
            });
        }
        if program.binary.format() == Format::Coff {
            return Some(mapping.address.wrapping_sub(program.base_address(true)));
        }
        let mapped_end = mapping.file_offset.saturating_add(mapping.size);
        let overlapping = program.binary.segments().iter().filter(|segment| {
            let end = segment.file_offset.saturating_add(segment.size);
            segment.executable && segment.file_offset < mapped_end && mapping.file_offset < end
        });
        // Neighbours share a page of the file. The mapping is that of the one that it holds most of.
        let segment = overlapping.max_by_key(|segment| {
            let end = segment.file_offset.saturating_add(segment.size);
            end.min(mapped_end) - segment.file_offset.max(mapping.file_offset)
        })?;
        let running = mapping.address.wrapping_sub(mapping.file_offset);
        Some(running.wrapping_sub(segment.address.wrapping_sub(segment.file_offset)))
    }

    fn note_other(
        &mut self,
        mapping: &Mapping<'_>,
        has_name: bool,
        is_binary: bool,
        is_chosen: bool,
    ) {
        let most = if has_name || is_binary { 2 * Self::MOST_OTHERS } else { Self::MOST_OTHERS };
        if self.others.len() >= most {
            return;
        }
        let mut text = mapping.path.as_bstr().to_string();
        if !is_binary && has_name {
            _ = write!(
                text,
                " (another build, with id {})",
                names::hex(mapping.build_id.unwrap_or_default())
            );
        } else if is_binary && !is_chosen {
            _ = write!(text, " (in process {})", mapping.pid);
        } else if is_binary {
            _ = write!(
                text,
                " (from offset {:#x}, where the binary has no code)",
                mapping.file_offset
            );
        }
        self.others.insert(text);
    }

    /// What was mapped instead of the binary.
    pub fn describe_others(&self) -> String {
        if self.others.is_empty() {
            return "it has no mmap events; run `perf script` with --show-mmap-events".to_owned();
        }
        let more = if self.others.len() >= Self::MOST_OTHERS { ", ..." } else { "" };
        format!("it maps {}{more}", Vec::from_iter(self.others.iter().cloned()).join(", "))
    }
}

pub fn file_name(path: &[u8]) -> &[u8] {
    let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
    path.rsplit(|&byte| matches!(byte, b'/' | b'\\')).next().unwrap_or(path)
}

/// perf keeps 20 bytes of an id, and older versions pad a shorter one with zeros.
fn same_build_id(recorded: &[u8], binary: &[u8]) -> bool {
    let binary = &binary[..binary.len().min(20)];
    recorded.strip_prefix(binary).is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
}

/// The loads in force in a text trace, whose samples do not name their process.
#[derive(Clone)]
pub struct Loads {
    /// Until there is a mapping, the linker's addresses.
    newest: Load,
    pub is_mapped: bool,
    /// Those of processes that may still run, by address, each with its number.
    older: Vec<(Load, u64)>,
    count: u64,
    length: Site,
}

impl Loads {
    /// More processes than this seldom run one binary at once.
    const MOST_OLDER: usize = 1024;

    pub fn new(program: &Program<'_>) -> Self {
        let (newest, length) = (Load(program.code.address(0)), program.code.length());
        Self { newest, is_mapped: false, older: Vec::new(), count: 0, length }
    }

    #[inline(always)]
    pub fn site(&self, address: u64) -> Site {
        match self.newest.site(address) {
            site if site < self.length => site,
            _ => {
                let below = &self.older[..self.older.partition_point(|older| older.0.0 <= address)];
                below.last().map_or(OUTSIDE, |older| older.0.site(address))
            }
        }
    }

    /// The loads after a mapping, which gives `load` if it is the binary's. `None` is no change.
    pub fn after(
        &self,
        mapping: &Mapping<'_>,
        load: Option<Load>,
        program: &Program<'_>,
    ) -> Option<Self> {
        let is_replaced = |older: &(Load, u64)| older.0.is_covered_by(mapping, program);
        match load {
            Some(load) if self.is_mapped && load == self.newest => return None,
            None if !mapping.executable || !self.older.iter().any(is_replaced) => return None,
            _ => {}
        }
        let mut next = self.clone();
        if let Some(load) = load {
            if self.is_mapped {
                let place = next.older.partition_point(|older| older.0 < self.newest);
                next.older.insert(place, (self.newest, self.count));
            }
            (next.newest, next.is_mapped, next.count) = (load, true, self.count + 1);
        }
        let oldest = next.count.saturating_sub(Self::MOST_OLDER as u64);
        next.older.retain(|older| older.1 >= oldest && !is_replaced(older));
        Some(next)
    }
}
