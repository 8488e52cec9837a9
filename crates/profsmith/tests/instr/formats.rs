//! Every format and version reads to the right counts, and is written back as LLVM writes it.

use std::io::Write;

use profsmith_core::input::Input;
use profsmith_core::instr::{IndexedReader, InstrProfile, ValueCount, ValueKind};
use profsmith_core::names::guid;

use crate::raw_builder::{Raw, Record, small_program};
use crate::support::{Scratch, files_in, testdata};
use crate::{APPLY, fixture, fixture_bytes, parse, record};

/// The fixture folders that have LLVM's own merge.
fn merged_modes() -> Vec<String> {
    let releases = files_in(testdata("instr")).into_iter().filter(|path| !path.ends_with(".sh"));
    let modes = releases.flat_map(files_in);
    modes.filter(|mode| std::fs::exists(format!("{mode}/merged.profdata")).unwrap()).collect()
}

/// The text of a profile, without the order of its traces or, as only LLVM 17 on has it, of ties.
fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.chunk_by_mut(|a, b| a.contains(':') && b.contains(':')).for_each(<[_]>::sort);
    lines
}

#[test]
fn raw_indexed_and_text_of_every_release_give_llvms_counts() {
    let (scratch, modes) = (Scratch::new(), merged_modes());
    assert!(modes.len() > 25);
    for mode in modes {
        let expected = std::fs::read_to_string(format!("{mode}/merged.proftext")).unwrap();
        for inputs in [&["a.profraw", "b.profraw"][..], &["merged.profdata"], &["merged.proftext"]]
        {
            let inputs: Vec<_> = inputs.iter().map(|name| format!("{mode}/{name}")).collect();
            let args: Vec<_> =
                ["merge", "--text"].into_iter().chain(inputs.iter().map(String::as_str)).collect();
            assert_eq!(
                sorted_lines(&scratch.run(&args).text()),
                sorted_lines(&expected),
                "{inputs:?}"
            );
        }
    }
}

#[test]
fn output_for_llvm_22_has_its_bytes() {
    let scratch = Scratch::new();
    for mode in merged_modes().iter().filter(|mode| mode.contains("/22/")) {
        let (a, b) = (format!("{mode}/a.profraw"), format!("{mode}/b.profraw"));
        scratch.run(&["merge", "--target-llvm=22", &a, &b, "-o", "out"]).is_quiet();
        assert!(
            scratch.read("out") == std::fs::read(format!("{mode}/merged.profdata")).unwrap(),
            "{mode}"
        );
    }
}

#[test]
fn raw_11_has_the_counts_of_raw_10() {
    let scratch = Scratch::new();
    for mode in ["ir", "mcdc", "vtable"] {
        let text = |release| {
            let input = fixture(&format!("{release}/{mode}/a.profraw"));
            scratch.run(&["merge", "--text", "--keep-vtable-symbols", &input]).text()
        };
        assert_eq!(text(23), text(22), "{mode}");
    }
}

#[test]
fn all_releases_mix_in_one_merge() {
    let scratch = Scratch::new();
    let raw =
        [13, 14, 16, 18, 19, 22, 23].map(|release| fixture(&format!("{release}/ir/a.profraw")));
    let others = [fixture("15/ir/merged.profdata"), fixture("17/ir/merged.proftext")];
    let inputs = raw.iter().chain(&others).map(String::as_str);
    scratch.run(&["merge", "-o", "out"].into_iter().chain(inputs).collect::<Vec<_>>()).is_quiet();
    let profile = parse(&scratch.read("out"));
    let calls: u64 = profile.find(APPLY.as_bytes()).map(|record| record.counts[0]).sum();
    assert_eq!(calls, 7 * 1000 + 2 * 1037);
}

fn assert_small_program_ran(scratch: &Scratch, runs: u64) {
    let main = record(scratch, "out", "main");
    assert_eq!(*main.counts, [runs, 40 * runs, 0]);
    let targets = [
        ValueCount { value: guid(b"callee"), count: 5 * runs },
        ValueCount { value: 0, count: 2 * runs },
    ];
    assert_eq!(main.sites(ValueKind::CallTarget)[0].0, targets);
}

#[test]
fn every_raw_version_width_and_byte_order_at_any_load_address() {
    let scratch = Scratch::new();
    for raw in small_program().in_every_shape() {
        for (name, load_address) in [("a", 0x1000_0000), ("b", 0x7000_0000), ("c", 0)] {
            scratch.write(name, Raw { load_address, ..raw.clone() }.bytes());
        }
        scratch.run(&["merge", "-j", "1", "a", "b", "c", "-o", "out"]).is_quiet();
        assert_small_program_ran(&scratch, 3);
    }
}

#[test]
fn counters_may_be_unaligned_as_on_windows() {
    let scratch = Scratch::new();
    scratch.write("a", Raw { counter_skew: 7, ..small_program() }.bytes());
    scratch.run(&["merge", "a", "a", "-o", "out"]).is_quiet();
    assert_small_program_ran(&scratch, 2);
}

#[test]
fn a_function_that_another_library_supplies_moves_on_its_own() {
    let (scratch, mut moved) = (Scratch::new(), small_program());
    moved.records[0].address = 0x10;
    scratch.write("a", moved.bytes());
    moved.records[1].address = 0x5000;
    moved.records[0].calls[0] = vec![(0x5000, 5), (0x20, 2)];
    scratch.write("b", moved.bytes());
    scratch.run(&["merge", "-j", "1", "a", "b", "-o", "out"]).is_quiet();
    assert_small_program_ran(&scratch, 2);
}

#[test]
fn binaries_of_equal_size_are_told_apart() {
    let scratch = Scratch::new();
    let records: Vec<_> =
        (0..200).map(|index| Record::new(&format!("f{index:03}"), 1, &[1])).collect();
    for index in 0..30 {
        let mut raw = Raw::new(records.clone());
        raw.records[101].hash = 100 + index % 15;
        scratch.write(&format!("in/{index:02}"), raw.bytes());
    }
    scratch.run(&["merge", "in", "-o", "out"]).is_quiet();
    assert_eq!(*record(&scratch, "out", "f100").counts, [30]);
    let profile = parse(&scratch.read("out"));
    assert_eq!(profile.find(b"f101").map(|record| record.counts[0]).collect::<Vec<_>>(), [2; 15]);
}

#[test]
fn concatenated_profiles_all_count() {
    let scratch = Scratch::new();
    let other = Raw { version: 8, ..small_program() };
    scratch.write(
        "a",
        [small_program().bytes(), vec![0; 24], other.bytes(), fixture_bytes("22/ir/b.profraw")]
            .concat(),
    );
    scratch.run(&["merge", "a", "--no-function=^main$", "-o", "out"]).is_quiet();
    assert_eq!(*record(&scratch, "out", "callee").counts, [10]);
    assert_eq!(*record(&scratch, "out", APPLY).counts, [37]);
}

#[test]
fn uniform_counters_become_bits_that_every_input_must_have() {
    let scratch = Scratch::new();
    for (name, uniform) in [("a", vec![90, 89, 100]), ("b", vec![100, 100, 0])] {
        let kernel = Record { uniform, ..Record::new("kernel", 1, &[100; 3]) };
        scratch.write(name, Raw { version: 11, ..Raw::new(vec![kernel]) }.bytes());
    }
    scratch.run(&["merge", "a", "-o", "out"]).is_quiet();
    assert_eq!(record(&scratch, "out", "kernel").uniform(), [0b101]);
    scratch.run(&["merge", "out", "b", "-o", "out"]).is_quiet();
    assert_eq!(record(&scratch, "out", "kernel").uniform(), [0b001]);
}

#[test]
fn gzip_and_zstd_inputs_are_read() {
    let (scratch, raw) = (Scratch::new(), fixture_bytes("22/ir/a.profraw"));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&raw).unwrap();
    scratch.write("a", gzip.finish().unwrap());
    scratch.write("b", zstd::encode_all(&fixture_bytes("22/ir/merged.profdata")[..], 1).unwrap());
    scratch.run(&["merge", "a", "b", "-o", "out"]).is_quiet();
    assert_eq!(*record(&scratch, "out", APPLY).counts, [2037]);
    assert!(scratch.run(&["show", "a"]).text().contains("Total functions: 10\n"));
}

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let scratch = Scratch::new();
    for mode in ["ir", "mcdc", "temporal"] {
        let clean =
            String::from_utf8(fixture_bytes(&format!("22/{mode}/merged.proftext"))).unwrap();
        let saved = [
            clean.replace('\n', " \t\r\n\r\n"),
            format!("\u{feff}{clean}"),
            clean.trim_end().into(),
        ];
        for text in saved {
            scratch.write("in", text);
            assert_eq!(scratch.run(&["merge", "--text", "in"]).is_quiet().text(), clean);
        }
    }
    scratch.write("in", "main\r1\r1\r1\r");
    scratch.run(&["merge", "--text", "in"]).fails(&["in: line 1", "carriage return"]);
    scratch.write("in", b"\xff\xfem\0a\0");
    scratch.run(&["merge", "--text", "in"]).fails(&["in: line 1", "UTF-16"]);
}

#[test]
fn text_keeps_swift_names_and_long_bitmaps_to_their_own_record() {
    let scratch = Scratch::new();
    scratch.write(
        "in",
        format!("a\n1\n1\n1\n$300\n{}\nb\n1\n1\n1\n$s4main\n0x10\n1\n3\n", "0xff\n".repeat(300)),
    );
    scratch.run(&["merge", "in", "-o", "out"]).is_quiet();
    assert_eq!(record(&scratch, "out", "a").bitmap(), [0xff; 300]);
    assert_eq!(record(&scratch, "out", "b").bitmap(), [0; 0]);
    assert_eq!(record(&scratch, "out", "$s4main").hash, 16);
}

#[test]
fn a_lookup_does_not_touch_other_records() {
    let scratch = Scratch::new();
    let mut bytes = fixture_bytes("22/ir/merged.profdata");
    let name = bytes.windows(4).position(|window| window == b"main").unwrap();
    bytes[name + 12..][..8].fill(0xff);
    scratch.write("damaged", bytes);
    let content = Input::file(scratch.path("damaged")).map().unwrap();
    let reader = IndexedReader::new(&content).unwrap();
    assert_eq!(*reader.find(APPLY.as_bytes()).unwrap()[0].counts, [1037]);
    assert_eq!(reader.find(b"absent").unwrap(), []);
    assert_eq!(reader.find(b"main").unwrap_err().function(), Some("main"));
    assert_eq!(reader.summaries()[0].num_functions, 10);
}

#[test]
fn an_indexed_input_that_is_large_enough_to_be_mapped_may_also_be_the_output() {
    let scratch = Scratch::new();
    let record = |count| format!("f\n1\n600000\n{}", format!("{count}\n").repeat(600_000));
    scratch.write("text", record(1));
    scratch.run(&["merge", "text", "-o", "large"]).succeeds();
    scratch.run(&["merge", "large", "text", "large", "-o", "large"]).succeeds();
    let merged = InstrProfile::open(scratch.path("large")).unwrap();
    assert_eq!(merged.functions[0].total_count(), 3 * 600_000);
}
