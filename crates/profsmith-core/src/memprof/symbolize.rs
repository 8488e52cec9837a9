//! From the addresses in a raw profile to frames, through the debug info of the profiled binaries.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use bstr::{BStr, ByteSlice};
use foldhash::HashMap;
use object::Object;
use rayon::prelude::*;

use super::{Frame, Segment};
use crate::binary::dwarf::{DebugInfo, DebugPaths, Slice, damaged};
use crate::binary::{self, Binary, BinaryFile};
use crate::input::Input;
use crate::names::{Name, canonical, guid, hex};
use crate::wire::lock;
use crate::{Error, Notice, Result};

/// The source files of the runtime's allocation functions, whose frames belong to no context.
const RUNTIME_FILES: [&str; 3] =
    ["memprof_malloc_linux.cpp", "memprof_interceptors.cpp", "memprof_new_delete.cpp"];

const PAGE: u64 = 4096;

/// An executable or shared library that was built with `-fmemory-profile`.
#[derive(Clone)]
pub struct ProfiledBinary(Arc<BinaryFile>);

impl ProfiledBinary {
    /// Maps the file.
    pub fn open(input: &Input) -> Result<Self> {
        Ok(Self(Arc::new(BinaryFile::open(input)?)))
    }
}

impl fmt::Debug for ProfiledBinary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProfiledBinary").finish_non_exhaustive()
    }
}

/// The frames at one address, innermost first, each with its function's name.
pub(super) type Frames<'a> = Arc<[(Frame, &'a BStr)]>;

/// The binaries of one operation. Threads share it, and each address is looked up once.
pub(super) struct Symbolizer<'a> {
    modules: Vec<Module<'a>>,
    /// The segments of the raw profiles so far, by their description.
    seen: Mutex<std::collections::BTreeSet<String>>,
}

struct Module<'a> {
    binary: Binary<'a>,
    debug_info: DebugInfo<'a>,
    /// Each unit, and whether it is part of the runtime.
    units: Vec<(gimli::UnitHeader<Slice<'a>>, OnceLock<bool>)>,
    known: Mutex<HashMap<u64, Frames<'a>>>,
    matched: AtomicBool,
}

/// Where one process had the code of the binaries, in order of address.
pub(super) struct AddressMap<'s, 'a>(Vec<Mapping<'s, 'a>>);

struct Mapping<'s, 'a> {
    addresses: std::ops::Range<u64>,
    /// What the loader added to the linked addresses.
    bias: u64,
    module: &'s Module<'a>,
}

impl<'a> Symbolizer<'a> {
    pub fn new(binaries: &'a [ProfiledBinary]) -> Result<Self> {
        let modules = binaries.iter().map(Module::load).collect::<Result<_>>()?;
        Ok(Self { modules, seen: Mutex::default() })
    }

    /// Finds the binaries among the segments of a process. At least one must be there.
    pub fn map<'s>(&'s self, segments: &[Segment], has_ids: bool) -> Result<AddressMap<'s, 'a>> {
        let mut mappings = Vec::new();
        for module in &self.modules {
            for segment in segments {
                let Some(bias) = module.bias(segment, has_ids) else { continue };
                module.matched.store(true, Ordering::Relaxed);
                module.check_debug_info()?;
                mappings.push(Mapping { addresses: segment.start..segment.end, bias, module });
            }
        }
        let loaded: Vec<_> = segments.iter().map(|segment| segment.describe(has_ids)).collect();
        if mappings.is_empty() && !segments.is_empty() {
            return Err(mismatch(self.modules.iter(), &loaded));
        }
        lock(&self.seen).extend(loaded);
        mappings.sort_by_key(|mapping| mapping.addresses.start);
        Ok(AddressMap(mappings))
    }

    /// Fails if raw profiles were read, and some binary was in none.
    pub fn check_all_matched(&self) -> Result<()> {
        let seen: Vec<_> = lock(&self.seen).iter().cloned().collect();
        let unmatched = self.modules.iter().filter(|it| !it.matched.load(Ordering::Relaxed));
        if !seen.is_empty() && unmatched.clone().next().is_some() {
            return Err(mismatch(unmatched, &seen));
        }
        Ok(())
    }

    /// What the lookups so far have found missing.
    pub fn missing_debug_info(&self) -> impl Iterator<Item = Notice> {
        self.modules.iter().flat_map(|module| module.debug_info.missing_units())
    }

    /// The names that the binaries have for these GUIDs.
    pub fn names(&self, wanted: &foldhash::HashSet<u64>) -> Result<HashMap<u64, Name>> {
        let mut names = HashMap::default();
        for module in &self.modules {
            let units = (0..module.units.len()).into_par_iter();
            let described = units.map(|unit| module.names_in(unit)).collect::<Result<Vec<_>>>()?;
            let symbols = module.binary.functions().iter().map(|symbol| symbol.name);
            let all: foldhash::HashSet<_> =
                described.into_iter().flatten().chain(symbols).collect();
            let all = all.into_iter().map(|name| Name::new(canonical(name)));
            names.extend(all.filter(|it| wanted.contains(&it.guid())).map(|it| (it.guid(), it)));
        }
        Ok(names)
    }
}

fn mismatch<'s, 'a: 's>(given: impl Iterator<Item = &'s Module<'a>>, loaded: &[String]) -> Error {
    const LISTED: usize = 20;
    let more = if loaded.len() > LISTED { ", ..." } else { "" };
    let loaded = loaded[..loaded.len().min(LISTED)].join(", ");
    let given: Vec<_> = given.map(Module::describe).collect();
    Error::unsupported(if given.is_empty() {
        format!("a raw heap profile needs --profiled-binary; the process had loaded {loaded}{more}")
    } else {
        format!(
            "wrong binary: {}, but the profiled process had loaded {loaded}{more}",
            given.join("; ")
        )
    })
}

impl<'a> Module<'a> {
    fn load(file: &'a ProfiledBinary) -> Result<Self> {
        let binary = file.0.parse()?;
        let debug_info = DebugInfo::load(&binary, &DebugPaths::default())?;
        let units = debug_info.dwarf().units().map(|unit| Ok((unit?, OnceLock::new())));
        let units = units.collect::<gimli::Result<_>>();
        let units = units.map_err(|error| damaged(error).in_file(binary.path()))?;
        Ok(Self { binary, debug_info, units, known: Mutex::default(), matched: false.into() })
    }

    fn check_debug_info(&self) -> Result<()> {
        if self.units.is_empty() {
            let path = self.binary.path().display();
            return Err(Error::unsupported(format!(
                "{path} has no debug info; build it with -gmlt -fdebug-info-for-profiling"
            )));
        }
        Ok(())
    }

    fn code(&self) -> impl Iterator<Item = &binary::Segment<'a>> {
        self.binary.segments().iter().filter(|segment| segment.executable)
    }

    fn describe(&self) -> String {
        let id = match self.binary.build_id() {
            Some(id) => format!("the build id {}", hex(id)),
            None => "no build id (link it with -Wl,--build-id)".into(),
        };
        let size: u64 = self.code().map(pages).fold(0, u64::saturating_add);
        format!("{} has {id} and {size} bytes of code", self.binary.path().display())
    }

    /// The load bias, if `segment` is code of this binary.
    fn bias(&self, segment: &Segment, has_ids: bool) -> Option<u64> {
        if has_ids {
            return (self.binary.build_id()? == segment.build_id).then_some(segment.offset);
        }
        // Raw versions 1 and 2 list mapped pages, and only their number and place tell the binary.
        let code = self.code().find(|code| {
            code.file_offset / PAGE * PAGE == segment.offset
                && pages(code) == segment.end.wrapping_sub(segment.start)
        })?;
        let bias = segment.start.wrapping_sub(code.address / PAGE * PAGE);
        let is_fixed = self.binary.object().kind() == object::ObjectKind::Executable;
        (bias == 0 || !is_fixed).then_some(bias)
    }

    fn is_runtime(&self, unit: usize) -> bool {
        let (header, is_runtime) = &self.units[unit];
        *is_runtime.get_or_init(|| {
            let path = self.debug_info.dwarf().unit(*header).ok().and_then(|unit| unit.name);
            let file = path.and_then(|path| path.slice().rsplit_str("/").next());
            RUNTIME_FILES.iter().any(|name| Some(name.as_bytes()) == file)
        })
    }

    fn frames(&self, address: u64) -> Result<Frames<'a>> {
        if let Some(frames) = lock(&self.known).get(&address) {
            return Ok(frames.clone());
        }
        let mut found = match self.debug_info.unit_at(address)? {
            Some(unit) if !self.is_runtime(unit) => self.debug_info.frames(address)?,
            _ => Vec::new(),
        };
        if found.first().is_some_and(|frame| frame.name.is_empty()) {
            found.clear();
        }
        let frames = found.iter().enumerate().map(|(index, frame)| {
            let name = canonical(frame.name);
            let line_offset = frame.position.line.wrapping_sub(frame.start_line);
            let (column, inline) = (frame.position.column, index + 1 < found.len());
            (Frame { function: guid(name), line_offset, column, inline }, name.as_bstr())
        });
        let frames: Frames<'a> = frames.collect();
        lock(&self.known).insert(address, frames.clone());
        Ok(frames)
    }

    /// The names of a unit's functions, and of those inlined into them.
    fn names_in(&self, unit: usize) -> Result<Vec<&'a BStr>> {
        let functions = self.debug_info.functions(unit)?.par_iter();
        let names = functions.map(|function| {
            let scopes = self.debug_info.read_inline_tree(function)?.scopes;
            Ok(scopes.iter().map(|scope| scope.name).collect())
        });
        Ok(names.collect::<Result<Vec<Vec<_>>>>()?.concat())
    }
}

/// The size of the pages that a segment is mapped into.
fn pages(segment: &binary::Segment<'_>) -> u64 {
    (segment.address % PAGE).saturating_add(segment.size).div_ceil(PAGE).saturating_mul(PAGE)
}

impl<'a> AddressMap<'_, 'a> {
    /// The frames at an address of the process. `None` if it is in none of the binaries.
    pub fn frames(&self, address: u64) -> Result<Option<Frames<'a>>> {
        let before = &self.0[..self.0.partition_point(|it| it.addresses.start <= address)];
        let mapping = before.last().filter(|mapping| mapping.addresses.contains(&address));
        mapping.map(|it| it.module.frames(address.wrapping_sub(it.bias))).transpose()
    }
}
