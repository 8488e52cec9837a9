//! Heap profiles in YAML.

#![no_main]

use profsmith_core::input::Input;
use profsmith_core::memprof::HeapProfile;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let input = Input::memory("input", data.to_vec());
    let Ok(profile) = HeapProfile::read(&input, &[], &mut Vec::new()) else { return };
    let mut text = Vec::new();
    profile.write_yaml(&mut text).unwrap();
    let again = HeapProfile::read(&Input::memory("output", text), &[], &mut Vec::new()).unwrap();
    assert_eq!(again.contexts().len(), profile.contexts().len());
});
