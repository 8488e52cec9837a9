//! The heap profile in an indexed file.

#![no_main]

use profsmith_core::input::Input;
use profsmith_core::instr;
use profsmith_core::memprof::HeapProfile;
use profsmith_core::merge::Job;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let inputs = [Input::memory("input", [b"\xfflprofi\x81", data].concat())];
    let Ok(profile) = HeapProfile::read(&inputs[0], &[], &mut Vec::new()) else { return };
    let Ok(merged) = instr::merge(Job::new(&inputs), &Default::default()) else { return };
    let Ok(writer) = instr::IndexedWriter::new(merged.profile, &Default::default()) else { return };
    let mut file = Vec::new();
    writer.write(&mut file).unwrap();
    let again = HeapProfile::read(&Input::memory("output", file), &[], &mut Vec::new()).unwrap();
    assert_eq!(again.contexts().len(), profile.contexts().len());
});
