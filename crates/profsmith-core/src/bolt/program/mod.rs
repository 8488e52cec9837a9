//! A binary as BOLT sees it: its functions, their control-flow graphs and their hashes.

mod decode;
mod form;
mod graph;
mod hash;
mod image;
mod indirect;
mod names;
mod opcodes;
mod survey;
mod symbols;
mod unwind;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

pub(super) use self::graph::{Exit, Graph, Site};
pub(super) use self::hash::{BlockHash, Fingerprint};
use self::image::Image;
use self::indirect::{Table, Tables};
use self::names::Names;
use self::opcodes::Opcodes;
pub(super) use self::opcodes::RELEASES;
use self::survey::{Survey, sorted};
pub(super) use self::symbols::Function;
use self::symbols::Symbols;
use super::yaml::{self, Hashing};
use crate::binary::{Architecture, Binary};
use crate::{Error, Result};

/// The functions of an ELF binary. Each is analysed when it is first needed, from any thread.
pub struct Program<'a> {
    path: PathBuf,
    build_id: Option<Vec<u8>>,
    is_x86: bool,
    hashing: Hashing,
    image: Image<'a>,
    symbols: Symbols,
    names: Names,
    survey: Survey,
    opcodes: Opcodes,
    analyses: Vec<Analysis>,
    hashed: AtomicUsize,
}

#[derive(Default)]
struct Analysis {
    fingerprint: OnceLock<Option<Fingerprint>>,
    graph: OnceLock<Option<Graph>>,
    block_hashes: OnceLock<Vec<BlockHash>>,
}

impl<'a> Program<'a> {
    /// Finds the functions. They will be hashed as `hashing` says.
    pub fn new(binary: &Binary<'a>, hashing: Hashing) -> Result<Self> {
        Self::load(binary, hashing).map_err(|error| error.in_file(binary.path()))
    }

    fn load(binary: &Binary<'a>, hashing: Hashing) -> Result<Self> {
        let object::File::Elf64(elf) = binary.object() else {
            return Err(Error::unsupported(
                "BOLT profiles are of 64-bit ELF binaries; this is none",
            ));
        };
        let is_x86 = binary.architecture() == Architecture::X86_64;
        let read_symbols = || {
            let (frames, entries) = (unwind::frames(binary)?, symbols::entries(elf));
            let entries = entries.map_err(Error::malformed)?;
            Symbols::new(&entries, &frames).map(|symbols| (entries, symbols))
        };
        let (symbols, image) = rayon::join(read_symbols, || Image::new(elf, is_x86));
        let (image, (entries, symbols)) = (image?, symbols?);
        let ((names, opcodes), survey) = rayon::join(
            || (Names::new(&entries, &symbols), Opcodes::new()),
            || if is_x86 { Survey::new(&image, &symbols) } else { Survey::default() },
        );
        let analyses = symbols.functions.iter().map(|_| Analysis::default()).collect();
        let hashed = AtomicUsize::new(0);
        let (path, build_id) = (binary.path().to_owned(), binary.build_id().map(<[u8]>::to_vec));
        let mut program = Self {
            path,
            build_id,
            is_x86,
            hashing,
            image,
            symbols,
            names,
            survey,
            opcodes,
            analyses,
            hashed,
        };
        if !program.image.has_relocations {
            program.survey.tables = program.tables_in_use();
        }
        Ok(program)
    }

    /// Without relocations, BOLT knows only the tables whose jump it can follow back to them.
    fn tables_in_use(&self) -> Vec<u64> {
        let owners = sorted(self.survey.owned_tables.iter().map(|&(owner, _)| owner).collect());
        let listings = owners.into_par_iter().filter_map(|owner| self.decode(owner));
        sorted(
            listings.flat_map_iter(|listing| listing.tables).map(|table| table.address).collect(),
        )
    }

    /// The functions with a jump table that seems to go on into the next, each with the function of
    /// that next table; in the order of the tables.
    pub(super) fn table_overruns(&self) -> Vec<(usize, usize)> {
        let is_known =
            |(table, _): &(Table, usize)| self.survey.tables.binary_search(&table.address).is_ok();
        let all = self.survey.owned_tables.iter().map(|&(owner, table)| (table, owner));
        let known = sorted(all.filter(is_known).collect());
        let (bounded, unbounded) = (self.tables(), Tables { starts: &[], ..self.tables() });
        let overruns = known.array_windows().filter(|&&[(table, owner), (_, next)]| {
            owner != next
                && unbounded
                    .targets(owner, table)
                    .nth(bounded.targets(owner, table).count())
                    .is_some()
        });
        overruns.map(|[first, second]| (first.1, second.1)).collect()
    }

    /// Changes how functions are hashed.
    pub(crate) fn set_hashing(&mut self, hashing: Hashing) {
        if std::mem::replace(&mut self.hashing, hashing) != hashing {
            self.analyses.fill_with(Analysis::default);
        }
    }

    /// Whether the code can be analysed. If not, functions are known by their names alone.
    pub fn has_hashes(&self) -> bool {
        self.is_x86
    }

    /// How many functions the binary has.
    pub fn function_count(&self) -> usize {
        self.symbols.functions.len()
    }

    /// How many times a function's hash has been computed.
    pub fn hashes_computed(&self) -> usize {
        self.hashed.load(Ordering::Relaxed)
    }

    /// What llvm-bolt calls the function at this index.
    pub fn name(&self, function: usize) -> &[u8] {
        self.names.of(function).next().unwrap_or_default()
    }

    /// That name, and those of its aliases.
    pub(super) fn names(&self, function: usize) -> impl Iterator<Item = &[u8]> {
        self.names.of(function)
    }

    /// A header for a profile of this binary.
    pub(super) fn header(&self, rest: yaml::Header) -> yaml::Header {
        let hex = |id| crate::names::hex(id).into_bytes();
        yaml::Header {
            binary_name: self.path.as_os_str().as_encoded_bytes().to_vec(),
            build_id: self.build_id.as_deref().map_or(yaml::UNKNOWN_BUILD.to_vec(), hex),
            hashing: self.hashing,
            ..rest
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn hashing(&self) -> Hashing {
        self.hashing
    }

    /// The functions, by address.
    pub(super) fn functions(&self) -> &[Function] {
        &self.symbols.functions
    }

    /// The function that has a name, and the offset in it that the name stands for.
    pub(super) fn find(&self, name: &[u8]) -> Option<(usize, u64)> {
        self.names.find(name)
    }

    /// The functions that one calls or takes the address of, sorted.
    pub(super) fn references(&self, function: usize) -> &[u32] {
        self.survey.references.get(function).map_or(&[], |references| references)
    }

    pub(super) fn refers(&self, from: usize, to: usize) -> bool {
        self.references(from).binary_search(&(to as u32)).is_ok()
    }

    /// The function's hash, unless its code cannot be understood.
    pub(super) fn fingerprint(&self, function: usize) -> Option<&Fingerprint> {
        self.fingerprint_of_candidate(function, |_| true)
    }

    /// The same for a function whose graph will be wanted only if it has the right hash.
    pub(super) fn fingerprint_of_candidate(
        &self,
        function: usize,
        is_right: impl Fn(&u64) -> bool,
    ) -> Option<&Fingerprint> {
        let analysis = &self.analyses[function];
        let compute = || {
            let mut listing = self.decode(function)?;
            // Only these two make the hash depend on the graph.
            let graph = match self.hashing.dfs_order || listing.has_indirect_jump {
                true => {
                    analysis.graph.get_or_init(|| self.recover(function, &mut listing)).as_ref()
                }
                false => None,
            };
            let fingerprint = self.hash_function(&listing, graph);
            if fingerprint.hashes.iter().any(is_right) {
                analysis.graph.get_or_init(|| self.recover(function, &mut listing));
            }
            Some(fingerprint)
        };
        analysis.fingerprint.get_or_init(compute).as_ref()
    }

    pub(super) fn graph(&self, function: usize) -> Option<&Graph> {
        self.fingerprint(function)?;
        let compute = || self.recover(function, &mut self.decode(function)?);
        self.analyses[function].graph.get_or_init(compute).as_ref()
    }

    /// The hash of each block of the function's graph. They cost more than the graph did.
    pub(super) fn block_hashes(&self, function: usize) -> &[BlockHash] {
        let compute = || {
            let (graph, mut listing) = (self.graph(function)?, self.decode(function)?);
            self.settle_indirect_jumps(&mut listing.code, &graph.blocks);
            Some(self.hash_blocks(function, &listing, graph))
        };
        self.analyses[function].block_hashes.get_or_init(|| compute().unwrap_or_default())
    }

    /// Which entry point of a function is at an offset: 0 for its start, or for none.
    pub(super) fn entry_number(&self, function: usize, offset: u64) -> u32 {
        let function = &self.symbols.functions[function];
        let entries = within(&self.survey.entries, function.address + 1..function.end(), |&at| at);
        entries.binary_search(&function.address.wrapping_add(offset)).map_or(0, |at| at as u32 + 1)
    }
}

/// The items of a sorted list whose address is in a range.
fn within<T>(sorted: &[T], range: std::ops::Range<u64>, address: impl Fn(&T) -> u64) -> &[T] {
    let rest = &sorted[sorted.partition_point(|item| address(item) < range.start)..];
    &rest[..rest.partition_point(|item| address(item) < range.end)]
}
