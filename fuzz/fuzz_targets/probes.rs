//! The pseudo probes of a binary.

#![no_main]

use profsmith_core::binary::BinaryFile;
use profsmith_core::binary::probes::Probes;
use profsmith_core::input::Input;

fn decode(data: &[u8]) -> profsmith_core::Result<()> {
    let file = BinaryFile::open(&Input::memory("binary", data.to_vec()))?;
    let probes = Probes::decode(&file.parse()?, None)?;
    for probe in probes.in_range(0..u64::MAX) {
        assert!(probes.node(probe.node).probes.any(|number| probes.probe(number) == probe));
        probes.write_probe(&mut std::io::sink(), &probe)?;
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = decode(data);
});
