//! A function's instructions, as BOLT has them when it starts to build the graph.

use iced_x86::{Code, FlowControl, Instruction, Mnemonic, Register};

use super::indirect::{Source, Table, Tables, source};
use super::opcodes::Opcode;
use super::survey::decoder;
use super::symbols::Function;
use super::{Program, within};

/// What an instruction means for the graph.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    Nop,
    Call,
    /// A conditional jump within the function.
    Branch,
    /// A direct jump within the function.
    Jump,
    ConditionalTailCall,
    TailCall,
    IndirectTailCall,
    /// A jump through a table.
    Switch,
    /// An indirect jump that may or may not leave the function.
    UnknownJump,
    Return,
    Trap,
}

impl Role {
    pub fn ends_block(self) -> bool {
        !matches!(self, Self::Plain | Self::Nop | Self::Call)
    }

    pub fn is_indirect_jump(self) -> bool {
        matches!(self, Self::IndirectTailCall | Self::Switch | Self::UnknownJump)
    }
}

pub struct Decoded<'a> {
    pub x86: Instruction,
    pub opcode: &'a Opcode,
    pub offset: u32,
    pub role: Role,
}

/// A decoded function.
#[derive(Default)]
pub struct Listing<'a> {
    pub code: Vec<Decoded<'a>>,
    /// The jump tables that it refers to, sorted.
    pub tables: Vec<Table>,
    /// The offset of each [`Role::Switch`], and its table.
    pub switches: Vec<(u32, Table)>,
    pub has_indirect_jump: bool,
}

impl<'a> Program<'a> {
    pub(super) fn tables(&self) -> Tables<'_> {
        Tables { image: &self.image, symbols: &self.symbols, starts: &self.survey.tables }
    }

    /// Gives nothing for a function with an instruction that LLVM or BOLT has no name or use for.
    pub(super) fn decode(&self, index: usize) -> Option<Listing<'_>> {
        let function = &self.symbols.functions[index];
        let mut decoder = decoder(&self.image, function)?;
        let bytes = self
            .image
            .bytes_from(function.address)?
            .get(..u32::try_from(function.size).ok()? as usize)?;
        let mut listing =
            Listing { code: Vec::with_capacity(bytes.len() / 4 + 4), ..Listing::default() };
        let mut x86 = Instruction::default();
        while decoder.can_decode() {
            let mut offset = decoder.position() as u32;
            decoder.decode_out(&mut x86);
            let Some(opcode) = self.opcodes.of(&x86) else {
                // Assembly can leave zeros at a function's end.
                bytes[offset as usize..].iter().all(|&byte| byte == 0).then_some(())?;
                break;
            };
            if bytes[offset as usize] == 0xf0 {
                let (x86, opcode) = (Instruction::default(), &self.opcodes.lock);
                listing.code.push(Decoded { x86, opcode, offset, role: Role::Plain });
                offset += 1;
            }
            let (role, replacement) = self.role(function, &x86)?;
            listing.code.push(Decoded { x86, opcode: replacement.unwrap_or(opcode), offset, role });
            if role == Role::UnknownJump {
                self.resolve_jump(index, &mut listing)?;
            }
        }
        if self.image.has_relocations {
            // With relocations, a table is recognised wherever its address is taken.
            let owned =
                within(&self.survey.owned_tables, index as u64..index as u64 + 1, |it| it.0 as u64);
            listing.tables.extend(owned.iter().map(|it| it.1).filter(|table| table.is_relative));
        }
        listing.tables.sort_unstable();
        listing.tables.dedup();
        (!listing.code.is_empty()).then_some(listing)
    }

    /// An instruction's role, and the opcode that BOLT gives it instead of its own.
    #[inline]
    fn role(&self, function: &Function, x86: &Instruction) -> Option<(Role, Option<&Opcode>)> {
        let flow = x86.flow_control();
        if flow == FlowControl::Next {
            return Some(match x86.mnemonic() {
                Mnemonic::Nop => (Role::Nop, None),
                Mnemonic::Hlt => (Role::Trap, None),
                _ => (Role::Plain, None),
            });
        }
        let target = x86.near_branch_target();
        // `__builtin_unreachable` leaves jumps into the padding.
        if target == function.end() && target < function.limit {
            return Some((Role::Nop, Some(&self.opcodes.nop)));
        }
        let role = match (flow, function.contains(target)) {
            _ if x86.is_jcx_short() || x86.is_loop() || x86.is_loopcc() => return None,
            (FlowControl::ConditionalBranch, true) => Role::Branch,
            (_, true) if x86.mnemonic() == Mnemonic::Xbegin => Role::Branch,
            (FlowControl::ConditionalBranch, false) => Role::ConditionalTailCall,
            (FlowControl::UnconditionalBranch, true) => Role::Jump,
            (FlowControl::UnconditionalBranch, false) => {
                return Some((Role::TailCall, Some(&self.opcodes.tail_call)));
            }
            (FlowControl::IndirectBranch, _) if x86.code() != Code::Jmp_rm64 => return None,
            (FlowControl::IndirectBranch, _) => Role::UnknownJump,
            (FlowControl::Return, _) => Role::Return,
            _ if x86.mnemonic() == Mnemonic::Call => Role::Call,
            _ if x86.mnemonic() == Mnemonic::Ud2 => Role::Trap,
            _ => Role::Plain,
        };
        Some((role, None))
    }

    /// Classifies the indirect jump that the listing ends with.
    fn resolve_jump<'b>(&'b self, index: usize, listing: &mut Listing<'b>) -> Option<()> {
        listing.has_indirect_jump = true;
        let source = source(&listing.code);
        let jump = listing.code.last_mut()?;
        let section = match source {
            Source::Unknown => return Some(()),
            Source::FixedEntry => return None,
            Source::Slot(address) | Source::Array(Table { address, .. }) => {
                self.image.section_at(address).filter(|section| !section.bytes.is_empty())
            }
        };
        match (source, section) {
            (Source::Slot(_), Some(section)) if section.is_writable => {}
            (Source::Slot(address), Some(_)) => {
                let target = u64::from_le_bytes(self.image.array(address)?);
                (!self.symbols.functions[index].contains(target)).then_some(())?;
                self.make_tail_call(jump);
            }
            (Source::Array(table), _) if self.tables().is_table(index, table) => {
                jump.role = Role::Switch;
                listing.switches.push((jump.offset, table));
                listing.tables.push(table);
            }
            (Source::Array(table), Some(_)) if table.is_relative => {}
            _ => self.make_tail_call(jump),
        }
        Some(())
    }

    pub(super) fn make_tail_call<'b>(&'b self, jump: &mut Decoded<'b>) {
        jump.role = Role::IndirectTailCall;
        jump.opcode = match jump.x86.op0_register() {
            Register::None => &self.opcodes.memory_tail_call,
            _ => &self.opcodes.register_tail_call,
        };
    }
}
