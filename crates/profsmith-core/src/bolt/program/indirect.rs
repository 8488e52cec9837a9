//! Where indirect jumps lead: through a jump table, or out of the function.

use iced_x86::{
    Code, Instruction, InstructionInfoFactory, InstructionInfoOptions, OpAccess, OpKind, Register,
};

use super::decode::Decoded;
use super::image::Image;
use super::symbols::Symbols;

/// How many instructions are searched for the one that sets a register.
const MAX_LOOKBACK: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Table {
    pub address: u64,
    /// The entries are 32-bit offsets from the table, not addresses.
    pub is_relative: bool,
}

/// Reads jump tables.
#[derive(Clone, Copy)]
pub struct Tables<'a> {
    pub image: &'a Image<'a>,
    pub symbols: &'a Symbols,
    /// Where the known tables start.
    pub starts: &'a [u64],
}

impl Tables<'_> {
    /// The entries, for as long as they could be those of a table of the function.
    pub fn targets(self, function: usize, table: Table) -> impl Iterator<Item = u64> {
        let Self { image, symbols, starts } = self;
        let section = image.section_at(table.address).filter(|section| !section.is_code);
        let bytes = section.and_then(|_| image.bytes_from(table.address)).unwrap_or_default();
        let object =
            symbols.object_at(table.address).filter(|&(at, size)| at == table.address && size > 0);
        let next = starts.get(starts.partition_point(|&start| start <= table.address));
        let limits = [object.map(|(_, size)| size), next.map(|next| next - table.address)];
        let size = limits.into_iter().flatten().fold(bytes.len() as u64, u64::min);
        let (owner, width) = (&symbols.functions[function], if table.is_relative { 4 } else { 8 });
        (0..size / width).map_while(move |at| {
            let (entry, place) =
                (&bytes[(at * width) as usize..], table.address.wrapping_add(at * width));
            let target = match table.is_relative {
                true => table
                    .address
                    .wrapping_add_signed(i32::from_le_bytes(*entry.first_chunk()?).into()),
                false => u64::from_le_bytes(*entry.first_chunk()?),
            };
            let is_relative = |other: usize| symbols.functions[other].family == owner.family;
            let is_ours = (owner.address..=owner.end()).contains(&target)
                || owner.is_split && symbols.function_at(target).is_some_and(is_relative);
            let is_relocated = || image.is_relocated(place, table.is_relative);
            (is_ours && (!image.has_relocations || is_relocated())).then_some(target)
        })
    }

    /// A table needs two entries. The function's start and end, which other arrays hold too,
    /// count as one between them.
    pub fn is_table(self, function: usize, table: Table) -> bool {
        let owner = &self.symbols.functions[function];
        // Nearly all addresses fail this test, which is cheaper than finding where a table ends.
        if self.image.has_relocations && !self.image.is_relocated(table.address, table.is_relative)
        {
            return false;
        }
        let (mut inner, mut has_outer) = (0, false);
        Self { starts: &[], ..self }.targets(function, table).any(|target| {
            let is_outer = target == owner.address || target == owner.end();
            (inner, has_outer) = (inner + usize::from(!is_outer), has_outer | is_outer);
            inner + usize::from(has_outer) >= 2
        })
    }
}

/// Where the instructions before an indirect jump get its target from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Unknown,
    /// One pointer at this address.
    Slot(u64),
    /// An array.
    Array(Table),
    /// One entry of a table, which BOLT treats in ways that are not followed here.
    FixedEntry,
}

/// The source of the jump that `code` ends with.
pub fn source(code: &[Decoded<'_>]) -> Source {
    let Some((jump, before)) = code.split_last() else { return Source::Unknown };
    let (jump, before) = (&jump.x86, &before[before.len().saturating_sub(MAX_LOOKBACK)..]);
    if jump.op0_kind() == OpKind::Memory {
        let is_slot = has_no_base(jump) && jump.memory_index() == Register::None;
        return if is_slot { Source::Slot(jump.memory_displacement64()) } else { array(jump) };
    }
    let mut writers = Writers { rest: before, info: InstructionInfoFactory::new() };
    match writers.last_of(&[jump.op0_register()]) {
        Some(load) if load.code() == Code::Mov_r64_rm64 && load.op1_kind() == OpKind::Memory => {
            array(load)
        }
        Some(add) if add.code() == Code::Add_rm64_r64 && add.op0_kind() == OpKind::Register => {
            relative_array(&mut writers, [add.op0_register(), add.op1_register()])
                .unwrap_or(Source::Unknown)
        }
        _ => Source::Unknown,
    }
}

fn has_no_base(x: &Instruction) -> bool {
    matches!(x.memory_base(), Register::None | Register::RIP)
        && x.segment_prefix() == Register::None
}

fn array(x: &Instruction) -> Source {
    match has_no_base(x) && x.memory_index_scale() == 8 {
        true => Source::Array(Table { address: x.memory_displacement64(), is_relative: false }),
        false => Source::Unknown,
    }
}

/// Follows the sum of a table's address and one of its entries back to the address.
fn relative_array(writers: &mut Writers<'_, '_>, summands: [Register; 2]) -> Option<Source> {
    let is_lea = |x: &Instruction| x.code() == Code::Lea_r64_m && x.memory_base() == Register::RIP;
    let is_load =
        |x: &Instruction| x.code() == Code::Movsxd_r64_rm32 && x.op1_kind() == OpKind::Memory;
    let last = writers.last_of(&summands)?;
    let other = summands.into_iter().find(|&register| register != last.op0_register())?;
    let first = writers.last_of(&[other])?;
    if is_lea(last) && is_load(first) && first.memory_base() == Register::RIP {
        return Some(Source::FixedEntry);
    }
    let is_indexed = last.memory_base() == other
        && last.memory_index_scale() == 4
        && last.memory_displacement64() == 0
        && last.segment_prefix() == Register::None;
    let table = Table { address: first.memory_displacement64(), is_relative: true };
    (is_load(last) && is_indexed && is_lea(first)).then_some(Source::Array(table))
}

/// Walks back through the instructions that write registers.
struct Writers<'a, 'b> {
    rest: &'a [Decoded<'b>],
    info: InstructionInfoFactory,
}

impl<'a> Writers<'a, '_> {
    fn last_of(&mut self, registers: &[Register]) -> Option<&'a Instruction> {
        while let Some(Decoded { x86, .. }) = self.rest.split_off_last() {
            let info = self.info.info_options(x86, InstructionInfoOptions::NO_MEMORY_USAGE);
            let mut written = info
                .used_registers()
                .iter()
                .filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
            if written.any(|used| registers.contains(&used.register().full_register())) {
                return Some(x86);
            }
        }
        None
    }
}
