//! One pass over all the code, for what a function's graph depends on outside that function.

use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind, Register};
use rayon::prelude::*;

use super::image::Image;
use super::indirect::{Table, Tables};
use super::symbols::{Function, Symbols};
use super::within;

/// All lists are sorted.
#[derive(Default)]
pub struct Survey {
    /// The addresses in the middle of functions that are entered from elsewhere.
    pub entries: Vec<u64>,
    /// The addresses in the middle of functions that data holds.
    pub labels: Vec<u64>,
    /// Where jump tables start, and so where the ones before them end.
    pub tables: Vec<u64>,
    /// All that seem to be jump tables, each after its function.
    pub owned_tables: Vec<(usize, Table)>,
    /// For each function, those that it calls or takes the address of.
    pub references: Vec<Box<[u32]>>,
}

#[derive(Default)]
struct Findings {
    entries: Vec<u64>,
    tables: Vec<(usize, Table)>,
    references: Vec<Box<[u32]>>,
}

/// A decoder of a function's instructions.
pub fn decoder<'a>(image: &Image<'a>, function: &Function) -> Option<Decoder<'a>> {
    let bytes = image.bytes_from(function.address)?.get(..usize::try_from(function.size).ok()?)?;
    Some(Decoder::with_ip(64, bytes, function.address, DecoderOptions::NO_INVALID_CHECK))
}

impl Survey {
    pub fn new(image: &Image<'_>, symbols: &Symbols) -> Self {
        let indices = (0..symbols.functions.len()).into_par_iter();
        let scan = |mut findings: Findings, function| {
            findings.scan(image, symbols, function);
            findings
        };
        let (mut survey, mut tables) = (Self::default(), Vec::new());
        for findings in indices.fold(Findings::default, scan).collect::<Vec<_>>() {
            survey.entries.extend(findings.entries);
            survey.references.extend(findings.references);
            tables.extend(findings.tables);
        }
        survey.tables = sorted(tables.iter().map(|(_, table)| table.address).collect());
        survey.owned_tables = sorted(tables);
        let bounded = Tables { image, symbols, starts: &survey.tables };
        for &(owner, table) in
            survey.owned_tables.iter().filter(|(owner, _)| symbols.functions[*owner].is_split)
        {
            let elsewhere = |target: &u64| !symbols.functions[owner].contains(*target);
            survey.entries.extend(bounded.targets(owner, table).filter(elsewhere));
        }
        survey.entries.extend(&symbols.inner);
        survey.entries.extend(image.loaded_pointers.iter().map(|(_, target)| target));
        survey.labels.extend(image.code_pointers.iter().map(|(_, target)| target));
        let is_inner = |&address: &u64| matches!(symbols.locate(address), Some((_, 1..)));
        for list in [&mut survey.entries, &mut survey.labels] {
            *list = sorted(list.iter().copied().filter(is_inner).collect());
        }
        survey
    }
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}

impl Findings {
    fn scan(&mut self, image: &Image<'_>, symbols: &Symbols, index: usize) {
        let function = &symbols.functions[index];
        let tables = Tables { image, symbols, starts: &[] };
        let fixups = within(&image.fixups, function.address..function.end(), |fixup| fixup.place);
        let mut targets: Vec<_> = fixups.iter().filter_map(|fixup| fixup.absolute).collect();
        let mut x = Instruction::default();
        let mut decoder = decoder(image, function);
        while let Some(decoder) = decoder.as_mut().filter(|decoder| decoder.can_decode()) {
            decoder.decode_out(&mut x);
            let address = x.memory_displacement64();
            if x.is_invalid() {
                break;
            } else if x.op0_kind() == OpKind::NearBranch64 {
                targets.extend(Some(x.near_branch64()).filter(|&to| !function.contains(to)));
            } else if x.memory_base() == Register::RIP {
                targets.push(address);
            } else if x.memory_index_scale() == 8 && x.memory_base() == Register::None {
                let table = Table { address, is_relative: false };
                self.tables.extend(tables.is_table(index, table).then_some((index, table)));
            }
        }
        let mut references = Vec::new();
        for address in sorted(targets) {
            let table = Table { address, is_relative: true };
            let code =
                if image.is_code(address) { Some(address) } else { image.pointer_at(address) };
            if let Some((callee, offset)) = code.and_then(|code| symbols.locate(code)) {
                references.push(callee as u32);
                self.entries.extend(code.filter(|_| offset != 0));
            } else if tables.is_table(index, table) {
                self.tables.push((index, table));
            }
        }
        self.references.push(sorted(references).into());
    }
}
