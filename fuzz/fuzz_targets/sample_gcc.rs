//! GCC's AutoFDO format.

#![no_main]

use profsmith_core::sample::Profile;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = [b"adcg*704\0\0\0\0\0\0\0\xaa\0\0\0\0", data].concat();
    if let Ok((profile, _)) = Profile::from_bytes(&file) {
        profile.summary();
    }
});
