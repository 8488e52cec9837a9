//! Any bytes as the binary that an instrumentation profile is checked against.
#![no_main]

use profsmith_core::analysis::{Build, Check, ReadOptions, Source};
use profsmith_core::binary::BinaryFile;
use profsmith_core::input::Input;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = include_bytes!("../../testdata/analysis/old.proftext");
    let source = Source::open(Input::memory("profile", text.to_vec())).unwrap();
    let profile = source.parse(&ReadOptions::default()).unwrap();
    let Ok(file) = BinaryFile::open(&Input::memory("binary", bytes.to_vec())) else { return };
    if let Ok(check) =
        file.parse().and_then(|binary| Check::new(&profile, &mut Build::new(vec![binary])))
    {
        assert!((0.0..=100.0).contains(&check.stale_percent));
    }
});
