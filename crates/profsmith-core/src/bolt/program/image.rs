//! The loaded sections, and what relocations say about the addresses in them.

use object::elf;
use object::read::elf::{ElfFile64, Rela, SectionHeader, Sym};
use object::{Endianness, SectionIndex, SymbolIndex};

use crate::{Error, Result};

pub struct Section<'a> {
    pub address: u64,
    pub size: u64,
    /// Empty if the section starts as zeros.
    pub bytes: &'a [u8],
    pub is_code: bool,
    pub is_writable: bool,
}

/// An operand that the linker filled in from a symbol.
#[derive(Clone, Copy)]
pub struct Fixup {
    pub place: u64,
    /// The symbol's address. The operand may lie outside the symbol.
    pub symbol: u64,
    /// The operand, if it is an absolute address.
    pub absolute: Option<u64>,
}

/// All lists are sorted by address.
#[derive(Default)]
pub struct Image<'a> {
    sections: Vec<Section<'a>>,
    /// Whether the linker kept the relocations of the code.
    pub has_relocations: bool,
    pub fixups: Vec<Fixup>,
    /// The places in data that hold an offset to code.
    code_offsets: Vec<u64>,
    /// The places in data that hold an address in code, and that address.
    pub code_pointers: Vec<(u64, u64)>,
    /// The same, where the loader fills them in.
    pub loaded_pointers: Vec<(u64, u64)>,
}

type Header = elf::SectionHeader64<Endianness>;

impl<'a> Image<'a> {
    pub fn new(file: &ElfFile64<'a>, is_x86: bool) -> Result<Self> {
        let mut image = Self::default();
        if is_x86 {
            image.read(file).map_err(Error::malformed)?;
        }
        Ok(image)
    }

    fn read(&mut self, file: &ElfFile64<'a>) -> object::Result<()> {
        let (endian, headers) = (file.endian(), file.elf_section_table());
        for header in headers.iter() {
            let flags = header.sh_flags(endian);
            let is_thread_zeros =
                flags.contains(elf::SHF_TLS) && header.sh_type(endian) == elf::SHT_NOBITS;
            if flags.contains(elf::SHF_ALLOC) && !is_thread_zeros && header.sh_size(endian) > 0 {
                self.sections.push(Section {
                    address: header.sh_addr(endian),
                    size: header.sh_size(endian),
                    bytes: header.data(endian, file.data())?,
                    is_code: flags.contains(elf::SHF_EXECINSTR),
                    is_writable: flags.contains(elf::SHF_WRITE),
                });
            }
        }
        self.sections.sort_by_key(|section| section.address);
        for header in headers.iter() {
            match header.sh_flags(endian).contains(elf::SHF_ALLOC) {
                true => self.read_dynamic(file, header)?,
                false => self.read_static(file, header)?,
            }
        }
        self.fixups.sort_by_key(|fixup| fixup.place);
        self.code_offsets.sort();
        self.loaded_pointers.sort();
        let is_loaded =
            |place: &u64| self.loaded_pointers.binary_search_by_key(place, |p| p.0).is_ok();
        self.code_pointers.retain(|(place, _)| !is_loaded(place));
        self.code_pointers.sort();
        Ok(())
    }

    fn read_dynamic(&mut self, file: &ElfFile64<'a>, header: &Header) -> object::Result<()> {
        let endian = file.endian();
        let listed = header.rela(endian, file.data())?.map_or(&[][..], |(entries, _)| entries);
        let listed =
            listed.iter().filter(|rela| rela.r_type(endian, false) == elf::R_X86_64_RELATIVE);
        let listed = listed.map(|rela| (rela.r_offset(endian), rela.r_addend(endian) as u64));
        let packed = header.relr(endian, file.data())?.into_iter().flatten();
        let packed =
            packed.filter_map(|place| Some((place, u64::from_le_bytes(self.array(place)?))));
        let pointers: Vec<_> = listed.chain(packed).filter(|&(_, to)| self.is_code(to)).collect();
        self.loaded_pointers.extend(pointers);
        Ok(())
    }

    fn read_static(&mut self, file: &ElfFile64<'a>, header: &Header) -> object::Result<()> {
        let (endian, headers) = (file.endian(), file.elf_section_table());
        let Some((entries, _)) = header.rela(endian, file.data())? else { return Ok(()) };
        let relocated = headers.section(SectionIndex(header.sh_info(endian) as usize))?;
        let flags = relocated.sh_flags(endian);
        let name = headers.section_name(endian, relocated)?;
        if !flags.contains(elf::SHF_ALLOC) || matches!(name, b".eh_frame" | b".gcc_except_table") {
            return Ok(());
        }
        let in_code = flags.contains(elf::SHF_EXECINSTR);
        self.has_relocations |= in_code;
        self.fixups.reserve(if in_code { entries.len() } else { 0 });
        for rela in entries {
            let is_absolute = match rela.r_type(endian, false) {
                elf::R_X86_64_64 | elf::R_X86_64_32 | elf::R_X86_64_32S => true,
                elf::R_X86_64_PC32 => false,
                elf::R_X86_64_PLT32 if !in_code => false,
                _ => continue,
            };
            let index = SymbolIndex(rela.r_sym(endian, false) as usize);
            let Ok(entry) = file.elf_symbol_table().symbol(index) else { continue };
            let (place, mut symbol) = (rela.r_offset(endian), entry.st_value(endian));
            let target = symbol.wrapping_add_signed(rela.r_addend(endian));
            if is_absolute && entry.st_type() == elf::STT_SECTION {
                let start = |address| self.section_at(address).map(|section| section.address);
                symbol = if start(target) == start(symbol) { target } else { symbol };
            }
            if in_code {
                if (is_absolute || entry.st_type() != elf::STT_SECTION)
                    && self.section_at(symbol).is_some()
                {
                    let absolute = is_absolute.then_some(target);
                    self.fixups.push(Fixup { place, symbol, absolute });
                }
            } else if self.is_code(symbol) {
                match is_absolute {
                    true => self.code_pointers.push((place, target)),
                    false => self.code_offsets.push(place),
                }
            }
        }
        Ok(())
    }

    pub fn section_at(&self, address: u64) -> Option<&Section<'a>> {
        let before = self.sections.partition_point(|section| section.address <= address);
        self.sections[..before].last().filter(|section| address - section.address < section.size)
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.section_at(address).is_some_and(|section| section.is_code)
    }

    /// The bytes from an address to the end of its section.
    pub fn bytes_from(&self, address: u64) -> Option<&'a [u8]> {
        let section = self.section_at(address)?;
        section.bytes.get(usize::try_from(address - section.address).ok()?..)
    }

    pub fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.bytes_from(address)?.first_chunk().copied()
    }

    /// Whether the linker put an offset to code at a place in data, or else an address in code.
    pub fn is_relocated(&self, place: u64, as_offset: bool) -> bool {
        match as_offset {
            true => self.code_offsets.binary_search(&place).is_ok(),
            false => self.code_pointers.binary_search_by_key(&place, |p| p.0).is_ok(),
        }
    }

    /// The address in code that a slot, such as one of the GOT, is known to hold.
    pub fn pointer_at(&self, place: u64) -> Option<u64> {
        let at = self.loaded_pointers.binary_search_by_key(&place, |pointer| pointer.0).ok()?;
        Some(self.loaded_pointers[at].1)
    }
}
