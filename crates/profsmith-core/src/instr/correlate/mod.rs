//! Correlated profiles. To keep a binary small, its raw profiles hold only counters; the names and
//! records stay in its debug info, or in sections that are never loaded.

mod debug_info;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use object::{Object, ObjectSection};

pub use self::debug_info::Probe;
use super::name_blocks::{NameStore, SectionNames};
use super::raw::{RecordFields, Segment};
use super::{Flags, ReadOptions};
use crate::binary::{Binary, BinaryFile, Format};
use crate::input::Input;
use crate::names::hex;
use crate::wire::Reader;
use crate::{Error, Notice, Result};

/// What a binary says about the counters of its correlated profiles.
pub struct Correlation {
    path: PathBuf,
    build_id: Option<Vec<u8>>,
    counters: Span,
    bitmaps: Span,
    /// Where a Mach-O image starts. Its pointers may be encoded for the loader.
    mach_o_base: Option<u64>,
    records: Records,
    names: SectionNames,
    notices: Vec<Notice>,
}

enum Records {
    Probes(Vec<Probe>),
    /// Laid out as in a raw profile, so only a profile's version tells how to read them.
    Section(Vec<u8>),
}

/// Whether an address is one that linkers give to what they have dropped.
fn is_void(address: u64) -> bool {
    const FILE_HEADER: u64 = 0x100;
    address < FILE_HEADER || address as u32 >= u32::MAX - 1
}

/// The addresses of a section.
#[derive(Clone, Copy, Default)]
struct Span {
    start: u64,
    size: u64,
}

impl Span {
    fn offset_of(self, address: u64) -> Option<u64> {
        address.checked_sub(self.start).filter(|&offset| offset < self.size)
    }
}

/// A section's name in ELF and Mach-O, and in COFF.
pub(super) type SectionName = (&'static str, &'static str);
const COUNTERS: SectionName = ("__llvm_prf_cnts", ".lprfc");
const BITMAPS: SectionName = ("__llvm_prf_bits", ".lprfb");
pub(super) const RECORDS: SectionName = ("__llvm_covdata", ".lcovd");
pub(super) const NAMES: SectionName = ("__llvm_covnames", ".lcovn");

pub(super) fn name_in(binary: &Binary<'_>, (usual, coff): SectionName) -> &'static str {
    if binary.format() == Format::Coff { coff } else { usual }
}

/// A separate debug file keeps the addresses of these sections, but not their bytes.
fn span(binary: &Binary<'_>, name: SectionName) -> Option<Span> {
    let section = binary.object().section_by_name(name_in(binary, name))?;
    // On Windows a byte marks the section's start, and profiles leave it out.
    let mark = u64::from(binary.format() == Format::Coff);
    Some(Span {
        start: section.address().wrapping_add(mark),
        size: section.size().saturating_sub(mark),
    })
}

impl Correlation {
    /// Reads the debug info of a build with `-g -mllvm -profile-correlate=debug-info`: from the
    /// binary, a separate debug file or a `.dSYM` bundle.
    pub fn from_debug_info(input: &Input) -> Result<Self> {
        Self::open(input, |binary, correlation| {
            let probes = debug_info::read(binary, correlation)?;
            if probes.is_empty() {
                return Err(Error::unsupported(
                    "the debug info describes no counters; build with -g -mllvm -profile-correlate=debug-info",
                ));
            }
            correlation.names =
                SectionNames::of(probes.iter().map(|probe| probe.name.clone()).collect());
            correlation.records = Records::Probes(probes);
            Ok(())
        })
    }

    /// Reads the sections of an unstripped build with `-mllvm -profile-correlate=binary`.
    pub fn from_sections(input: &Input) -> Result<Self> {
        Self::open(input, |binary, correlation| {
            let section = |name| {
                let name = name_in(binary, name);
                binary.section(name)?.ok_or_else(|| {
                    Error::unsupported(format!(
                        "there is no section {name}; build with -mllvm -profile-correlate=binary, and do not strip"
                    ))
                })
            };
            correlation.records = Records::Section(section(RECORDS)?.bytes.to_vec());
            correlation.names =
                NameStore::default().read_section(Reader::new(section(NAMES)?.bytes))?;
            Ok(())
        })
    }

    fn open(
        input: &Input,
        fill: impl FnOnce(&Binary<'_>, &mut Self) -> Result<()>,
    ) -> Result<Self> {
        let read = || {
            let in_bundle = std::fs::read_dir(input.path().join("Contents/Resources/DWARF")).ok();
            let input = match in_bundle.and_then(|mut entries| entries.next()) {
                Some(entry) => &Input::file(entry?.path()),
                None => input,
            };
            let file = BinaryFile::open(input)?;
            let binary = file.parse()?;
            let mut correlation = Self {
                path: input.path().to_owned(),
                build_id: binary.build_id().map(<[u8]>::to_vec),
                counters: span(&binary, COUNTERS)
                    .ok_or_else(|| Error::unsupported("the binary is not instrumented"))?,
                bitmaps: span(&binary, BITMAPS).unwrap_or_default(),
                mach_o_base: (binary.format() == Format::MachO).then(|| {
                    let mut loaded = binary.segments().iter().filter(|segment| segment.executable);
                    loaded.next().map_or(0, |text| text.address)
                }),
                records: Records::Probes(Vec::new()),
                names: SectionNames::of(Vec::new()),
                notices: Vec::new(),
            };
            fill(&binary, &mut correlation).map(|()| correlation)
        };
        read().map_err(|error| error.in_file(input.path()))
    }

    /// The counters that the debug info describes, in its order.
    pub fn probes(&self) -> &[Probe] {
        match &self.records {
            Records::Probes(probes) => probes,
            Records::Section(_) => &[],
        }
    }

    /// The bytes of the binary's counter section.
    pub fn counter_bytes(&self) -> u64 {
        self.counters.size
    }

    /// A notice for each description of counters that cannot be used.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// The correlation among the options that belongs to a profile with these build ids.
    pub(super) fn choose(
        segment: &Segment<'_>,
        ids: &[Vec<u8>],
        options: &ReadOptions,
    ) -> Result<Arc<Self>> {
        // Front-end profiles lack this flag, even if their records are in the debug info.
        let debug = segment.flags.contains(Flags::DEBUG_CORRELATED);
        let given = options.correlations.iter();
        let fitting: Vec<_> = given.clone().filter(|it| it.fits(segment, ids)).collect();
        let by_id = fitting.iter().find(|it| it.build_id.is_some() && !ids.is_empty());
        match (by_id, &fitting[..]) {
            (Some(&chosen), _) | (None, &[chosen]) => return Ok(chosen.clone()),
            (None, []) => {}
            (None, _) => {
                return Err(Error::unsupported(
                    "several of the binaries fit, and no build id tells them apart",
                ));
            }
        }
        let in_folder = |folder: &PathBuf| {
            let id = hex(ids.first()?);
            let path =
                folder.join(".build-id").join(&id[..2]).join(&id[2..]).with_extension("debug");
            path.exists().then(|| Input::file(path))
        };
        if let Some(input) = options.debug_folders.iter().find_map(in_folder) {
            let sections = if debug { None } else { Self::from_sections(&input).ok() };
            let found = sections.map_or_else(|| Self::from_debug_info(&input), Ok);
            return found.map(Arc::new).map_err(|error| {
                Error::unsupported(format!("its binary cannot be used: {error}"))
            });
        }
        let option = if debug { "--debug-info" } else { "--binary-file or --debug-info" };
        let own = describe(ids.first(), segment.counters.bytes.rest().len() as u64);
        let others = given.map(|it| {
            format!(
                "; {} has {}",
                it.path.display(),
                describe(it.build_id.as_ref(), it.counters.size)
            )
        });
        Err(Error::unsupported(format!(
            "this correlated profile has counters but no names, so its binary is needed: give {option} with the one that has {own}{}",
            others.collect::<String>()
        )))
    }

    fn fits(&self, segment: &Segment<'_>, ids: &[Vec<u8>]) -> bool {
        // Windows adds marks and padding to the section.
        const SLACK: u64 = 16;
        let size = segment.counters.bytes.rest().len() as u64;
        size.abs_diff(self.counters.size) < SLACK
            && self.build_id.as_ref().is_none_or(|id| ids.is_empty() || ids.contains(id))
    }

    pub(super) fn names(&self) -> &SectionNames {
        &self.names
    }

    /// One record for each function, with offsets into its sections in place of pointers.
    pub(super) fn records(&self, segment: &Segment<'_>) -> Result<Vec<RecordFields>> {
        let mut records = match &self.records {
            Records::Probes(probes) => probes.iter().map(Probe::fields).collect(),
            Records::Section(bytes) => self.read_records(bytes, segment).map_err(|error| {
                Error::malformed(format!(
                    "the records of {} do not fit: {error}",
                    self.path.display()
                ))
            })?,
        };
        // Each object that has a copy of an inline function describes the one set of counters.
        let mut seen = foldhash::HashSet::default();
        records.retain(|record| seen.insert(record.counter_offset));
        Ok(records)
    }

    fn read_records(&self, bytes: &[u8], segment: &Segment<'_>) -> Result<Vec<RecordFields>> {
        let mut reader = Reader::new(bytes).with_big_endian(segment.shape.big_endian);
        let mut records = Vec::new();
        while !reader.is_empty() {
            let mut record = segment.shape.read_record(&mut reader)?;
            let address = self.address_in(record.counter_offset);
            if is_void(address) {
                continue;
            }
            record.counter_offset = self.counters.offset_of(address).ok_or_else(|| {
                reader.malformed(format!("counters at {address:#x} are outside their section"))
            })?;
            record.bitmap_offset =
                self.address_in(record.bitmap_offset).wrapping_sub(self.bitmaps.start);
            record.sites = [0; 3];
            records.push(record);
        }
        Ok(records)
    }

    /// A chained fixup of Mach-O has 36 bits of address, or of offset from the image's start.
    fn address_in(&self, pointer: u64) -> u64 {
        match (self.mach_o_base, pointer & ((1 << 36) - 1)) {
            (None, _) => pointer,
            (Some(base), offset @ 1..) if offset < base => base.wrapping_add(offset),
            (Some(_), address) => address,
        }
    }
}

fn describe(build_id: Option<&Vec<u8>>, counter_bytes: u64) -> String {
    let id = build_id.map(|id| format!("build id {} and ", hex(id))).unwrap_or_default();
    format!("{id}{counter_bytes} bytes of counters")
}

impl fmt::Debug for Correlation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Correlation").field(&self.path).finish()
    }
}
