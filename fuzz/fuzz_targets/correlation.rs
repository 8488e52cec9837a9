//! The debug info and sections of a binary that correlated profiles refer to.

#![no_main]

use libfuzzer_sys::fuzz_target;
use profsmith_core::input::Input;
use profsmith_core::instr::Correlation;

fuzz_target!(|bytes: &[u8]| {
    let input = Input::memory("binary", bytes.to_vec());
    let _ = Correlation::from_debug_info(&input);
    let _ = Correlation::from_sections(&input);
});
