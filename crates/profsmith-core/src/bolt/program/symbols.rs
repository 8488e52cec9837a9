//! Functions and data objects, found by BOLT's rules.

use foldhash::HashMap;
use object::elf;
use object::read::elf::{ElfFile64, SectionHeader, Sym};

use super::unwind::Frame;
use crate::{Error, Result};

/// A function of the binary.
pub struct Function {
    pub address: u64,
    pub size: u64,
    /// Where the padding after it ends.
    pub(super) limit: u64,
    pub(super) exceptions: Option<u64>,
    /// The function that this is a cold part of, or itself.
    pub(super) family: usize,
    /// Whether it has a cold part, or is one.
    pub(super) is_split: bool,
}

impl Function {
    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size
    }
}

struct Object {
    address: u64,
    size: u64,
    /// The index of an earlier object that holds this one's start.
    parent: Option<usize>,
}

/// All lists are sorted by address.
#[derive(Default)]
pub struct Symbols {
    pub functions: Vec<Function>,
    /// The start of each function, which is quicker to search.
    starts: Vec<u64>,
    /// The addresses of the symbols in the middle of functions.
    pub inner: Vec<u64>,
    objects: Vec<Object>,
}

/// An entry of the symbol table.
pub struct Entry<'a> {
    pub address: u64,
    size: u64,
    pub name: &'a [u8],
    /// The source file of a local function.
    pub file: Option<&'a [u8]>,
    pub is_local: bool,
    kind: elf::SymbolType,
    /// Where its section ends, if it is in code.
    pub code_end: Option<u64>,
}

/// The symbols of what is loaded, by address.
pub fn entries<'a>(file: &ElfFile64<'a>) -> object::Result<Vec<Entry<'a>>> {
    let (endian, table) = (file.endian(), file.elf_symbol_table());
    let (mut entries, mut source) = (Vec::with_capacity(table.len()), None);
    for (index, symbol) in table.enumerate() {
        let (name, kind) = (table.symbol_name(endian, symbol)?, symbol.st_type());
        if kind == elf::STT_FILE && name != b"ld-temp.o" {
            source = Some(name).filter(|name| !name.is_empty());
        }
        let Some(section) = table.symbol_section(endian, symbol, index)? else { continue };
        let section = file.elf_section_table().section(section)?;
        let (address, size) = (symbol.st_value(endian), symbol.st_size(endian));
        let (start, flags) = (section.sh_addr(endian), section.sh_flags(endian));
        let end = start.saturating_add(section.sh_size(endian));
        let fits = (start..=end).contains(&address) && size <= end - address;
        // Arm and RISC-V mark where code and data start with symbols such as `$x`.
        let is_marker = kind == elf::STT_NOTYPE && name.starts_with(b"$");
        if flags.contains(elf::SHF_ALLOC) && fits && address != 0 && !is_marker {
            let is_code = flags.contains(elf::SHF_EXECINSTR) && address < end && !name.is_empty();
            let (is_local, code_end) = (symbol.is_local(), is_code.then_some(end));
            let file = source.filter(|_| is_local && kind == elf::STT_FUNC);
            entries.push(Entry { address, size, name, file, is_local, kind, code_end });
        }
    }
    entries.sort_by_cached_key(|entry| (entry.address, entry.kind != elf::STT_FUNC));
    Ok(entries)
}

impl Symbols {
    pub fn new(entries: &[Entry<'_>], frames: &[Frame]) -> Result<Self> {
        let mut symbols = Self::default();
        for entry in entries {
            match entry.code_end {
                Some(end) => symbols.add_code(entry, end, frames),
                None => symbols.add_object(entry),
            }
        }
        if symbols.functions.is_empty() {
            return Err(Error::unsupported("no function has a symbol; was the binary stripped?"));
        }
        symbols.settle_sizes(frames);
        symbols.join_cold_parts(entries);
        Ok(symbols)
    }

    fn add_code(&mut self, entry: &Entry<'_>, limit: u64, frames: &[Frame]) {
        let is_label = entry.is_local && entry.kind == elf::STT_NOTYPE;
        match self.functions.last_mut() {
            Some(last) if last.address == entry.address => last.size = last.size.max(entry.size),
            Some(last)
                if last.contains(entry.address)
                    || last.size == 0 && is_label && last.limit == limit =>
            {
                self.inner.push(entry.address);
            }
            _ => {
                let frame = frames.binary_search_by_key(&entry.address, |frame| frame.address);
                let frame = frame.ok().map(|at| frames[at]);
                let size =
                    frame.map_or(0, |frame| frame.size).clamp(entry.size, limit - entry.address);
                let (exceptions, family) = (frame.and_then(|f| f.exceptions), self.functions.len());
                let (address, is_split) = (entry.address, false);
                self.functions.push(Function {
                    address,
                    size,
                    limit,
                    exceptions,
                    family,
                    is_split,
                });
                self.starts.push(entry.address);
            }
        }
    }

    fn add_object(&mut self, &Entry { address, size, .. }: &Entry<'_>) {
        match self.objects.last_mut() {
            Some(last) if last.address == address => last.size = last.size.max(size),
            _ => self.objects.push(Object { address, size, parent: self.object_index(address) }),
        }
    }

    /// A function without a size runs up to whatever comes next.
    fn settle_sizes(&mut self, frames: &[Frame]) {
        let mut next = u64::MAX;
        for function in self.functions.iter_mut().rev() {
            let later =
                frames.partition_point(|f| f.address < function.end().max(function.address + 1));
            function.limit =
                function.limit.min(next).min(frames.get(later).map_or(next, |f| f.address));
            let room = function.limit - function.address;
            function.size = if function.size == 0 { room } else { function.size.min(room) };
            next = function.address;
        }
    }

    /// Compilers move the cold blocks of `f` to `f.cold` or `f.cold.N`.
    fn join_cold_parts(&mut self, entries: &[Entry<'_>]) {
        let code = || entries.iter().filter(|entry| entry.code_end.is_some());
        let cold = memchr::memmem::Finder::new(".cold");
        let parts = code()
            .filter_map(|entry| Some((&entry.name[..cold.find_iter(entry.name).last()?], entry)));
        let parts: Vec<_> = parts.collect();
        if parts.is_empty() {
            return;
        }
        let parents: HashMap<_, _> = code().map(|e| ((e.name, e.file), e.address)).collect();
        for (name, part) in parts {
            let parent = parents.get(&(name, part.file)).or_else(|| parents.get(&(name, None)));
            let parent = parent.and_then(|&address| self.function_at(address));
            if let (Some(parent), Some(part)) = (parent, self.function_at(part.address)) {
                (self.functions[part].family, self.functions[part].is_split) = (parent, true);
                self.functions[parent].is_split = true;
            }
        }
    }

    /// The index of the function that holds an address.
    pub fn function_at(&self, address: u64) -> Option<usize> {
        let at = self.starts.partition_point(|&start| start <= address).checked_sub(1)?;
        self.functions[at].contains(address).then_some(at)
    }

    /// That function, and the address's offset in it.
    pub fn locate(&self, address: u64) -> Option<(usize, u64)> {
        self.function_at(address).map(|at| (at, address - self.functions[at].address))
    }

    fn object_index(&self, address: u64) -> Option<usize> {
        const MAX_NESTING: usize = 16;
        let last = self.objects.partition_point(|object| object.address <= address).checked_sub(1);
        let mut outwards =
            std::iter::successors(last, |&at| self.objects[at].parent).take(MAX_NESTING);
        outwards.find(|&at| address - self.objects[at].address < self.objects[at].size.max(1))
    }

    /// The address and size of the data object that holds an address.
    pub fn object_at(&self, address: u64) -> Option<(u64, u64)> {
        self.object_index(address).map(|at| (self.objects[at].address, self.objects[at].size))
    }
}
