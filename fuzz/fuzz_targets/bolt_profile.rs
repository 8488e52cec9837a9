//! fdata and YAML: whatever is read can be merged, and what is written reads back.
#![no_main]

use profsmith_core::bolt::{self, MergeOptions, Profile};
use profsmith_core::input::Input;
use profsmith_core::merge::Job;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = Input::memory("input", bytes.to_vec());
    let Ok(merged) = bolt::merge(Job::new(&[input.clone(), input]), &MergeOptions::default())
    else {
        return;
    };
    merged.profile.function_totals();
    let mut text = Vec::new();
    merged.profile.write(&mut text).unwrap();
    Profile::read(&Input::memory("output", text)).unwrap();
});
