//! Any text that is read can be written in the extensible format, or is refused, and reads back.

#![no_main]

use profsmith_core::sample::{Profile, WriteOptions};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok((mut profile, _)) = Profile::from_bytes(&[b"f:1:1\n", data].concat()) {
        if let Ok(encoded) = profile.encode(&WriteOptions::default()) {
            assert_eq!(Profile::from_bytes(&encoded.to_bytes()).unwrap().0.len(), profile.len());
        }
        let _ = profile.nest(false);
        profile.flatten();
    }
});
