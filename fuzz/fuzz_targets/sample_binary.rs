//! The plain, compact and extensible binary formats.

#![no_main]

use profsmith_core::sample::{Profile, WriteOptions};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for start in [b"\xff\xe5", b"\x82\xe4", b"\x84\xe4"] {
        let file = [start, &b"\xd0\xb1\xf4\xc9\x94\xa8\x53\x67"[..], data].concat();
        if let Ok((profile, _)) = Profile::from_bytes(&file) {
            let _ = profile.encode(&WriteOptions::default());
        }
    }
});
