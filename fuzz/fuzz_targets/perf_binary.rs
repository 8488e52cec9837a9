//! A binary's code, debug info and probes, under a fixed trace.

#![no_main]

use profsmith_core::binary::BinaryFile;
use profsmith_core::input::Input;
use profsmith_core::profgen::{Program, TraceKind, TraceReader};

const TRACE: &[u8] = include_bytes!("../../testdata/profgen/probe.hybrid.txt");

fn generate(data: &[u8]) -> profsmith_core::Result<()> {
    let file = BinaryFile::open(&Input::memory("probe", data.to_vec()))?;
    let (program, options) = (Program::new(&file, &Default::default())?, Default::default());
    program.function_names()?;
    let mut reader = TraceReader::new(&program, &options);
    reader.read("trace".as_ref(), &mut &*TRACE, TraceKind::Any)?;
    program.generate(reader.finish()?, &Default::default()).map(drop)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = generate(data);
});
