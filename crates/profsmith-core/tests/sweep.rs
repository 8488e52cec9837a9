//! Cuts and flips bytes of every fixture. Each must then be read, or refused by name.

use std::path::Path;
use std::{fs, io};

use profsmith_core::analysis::{Build, Check, ReadOptions, Report, Source};
use profsmith_core::binary::BinaryFile;
use profsmith_core::binary::probes::Probes;
use profsmith_core::input::Input;
use profsmith_core::memprof::ProfiledBinary;
use profsmith_core::profgen::{Program, TraceKind, TraceReader};
use profsmith_core::{Result, summary};
use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const DAMAGES_PER_FILE: u64 = 24;

/// Reads bytes in the place of the fixture at a path.
type Reader = fn(&Path, Vec<u8>) -> Result<()>;

fn profile(path: &Path, bytes: Vec<u8>) -> Result<()> {
    let mut options = ReadOptions::default();
    options
        .profiled_binaries
        .extend(ProfiledBinary::open(&Input::file(path.with_extension("elf"))));
    let source = Source::open(Input::memory(path, bytes))?;
    let report = Report { profile: &source.parse(&options)?, check: None, diff: None };
    Ok(report.write_json(&mut io::sink())?)
}

fn binary(path: &Path, bytes: Vec<u8>) -> Result<()> {
    let file = BinaryFile::open(&Input::memory(path, bytes))?;
    let binary = file.parse()?;
    if Probes::are_in(&binary) {
        Probes::decode(&binary, None)?;
    }
    let mut build = Build::new(vec![binary]);
    // Counters, samples and branches each ask for other parts, which most binaries lack.
    for text in ["main\n1\n1\n5\n", "main:5:1\n 1: 5\n", "1 main 0 1 main 4 0 5\n"] {
        let source = Source::open(Input::memory("profile", text.into()))?;
        build.prepare(source.kind());
        let checked = Check::new(&source.parse(&ReadOptions::default())?, &mut build);
        assert!(checked.is_ok() || checked.is_err_and(|error| error.file().is_some()));
    }
    Ok(())
}

fn module(path: &Path, bytes: Vec<u8>) -> Result<()> {
    summary::read_modules(&bytes).map(drop).map_err(|error| error.in_file(path))
}

/// `NAME.lbr.txt` is a trace of the binary `NAME`.
fn trace(path: &Path, bytes: Vec<u8>) -> Result<()> {
    let file = BinaryFile::open(&Input::file(path.with_extension("").with_extension("")))?;
    let (program, options) = (Program::new(&file, &Default::default())?, Default::default());
    let mut reader = TraceReader::new(&program, &options);
    reader.read(path, &mut &bytes[..], TraceKind::Any)?;
    program.generate(reader.finish()?, &Default::default()).map(drop)
}

#[test]
fn no_damage_to_any_fixture_causes_a_panic() {
    let readers: [Reader; 4] = [binary, trace, module, profile];
    let (mut swept, mut refused) = ([0; 4], [0; 4]);
    for entry in WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata")) {
        let path = entry.unwrap().into_path();
        let Some(intact) = fs::read(&path).ok().filter(|bytes| !bytes.is_empty()) else { continue };
        let fits = |at: usize| {
            (at != 2 || summary::is_module(&intact)) && readers[at](&path, intact.clone()).is_ok()
        };
        // Whatever nothing reads, such as source code, is tried as a profile.
        let kind = (0..3).find(|&at| fits(at)).unwrap_or(3);
        swept[kind] += 1;
        for round in 0..DAMAGES_PER_FILE {
            let random = xxh3_64_with_seed(&intact, round);
            let (at, mut damaged) = (random as u32 as usize % intact.len(), intact.clone());
            match round % 4 {
                0 => damaged.truncate(at),
                1 => damaged[at] ^= 0xff,
                _ => damaged[at] ^= 1 << (random >> 61),
            }
            if let Err(error) = readers[kind](&path, damaged) {
                assert!(error.file().is_some(), "{path:?}, round {round}: {error}");
                refused[kind] += 1;
            }
        }
    }
    assert!((0..4).all(|at| swept[at] >= 8 && refused[at] >= swept[at]), "{swept:?} {refused:?}");
}
