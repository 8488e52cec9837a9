//! The summary in IR text and bitcode. What is read must survive being printed and read again.

#![no_main]

use profsmith_core::summary::{read_modules, write_flags};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for file in [data, &[b"BC\xc0\xde", data].concat()] {
        for summary in read_modules(file).into_iter().flatten().flatten() {
            let (mut first, mut second) = (Vec::new(), Vec::new());
            write_flags(&mut first, &[summary]).unwrap();
            write_flags(&mut second, &read_modules(&first).unwrap()[0]).unwrap();
            assert_eq!(first, second);
        }
    }
});
