//! `merge --supplement-instr-with-sample`.

mod support;

use profsmith_core::instr::{InstrProfile, Pseudo, ValueKind};
use support::{Run, Scratch};

const HOT: u64 = Pseudo::Hot as u64;
const WARM: u64 = Pseudo::Warm as u64;

/// With these, 1,000,000 counts are hot and up to 100 cold; 500,000 samples are hot and 50 warm.
const BUSY_COUNTS: &str = ":ir busy 1 3 1000000 1000000 100";
const BUSY_SAMPLES: &str = "busy:1:1\n 1: 500000\n 2: 500000\n 3: 50\n";

/// A folder with `counts`, which is given with spaces for line breaks, and `samples`.
fn inputs(counts: &str, samples: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("counts", format!("{BUSY_COUNTS} {counts}").replace(' ', "\n"));
    scratch.write("samples", format!("{BUSY_SAMPLES}{samples}"));
    scratch
}

fn supplement(scratch: &Scratch, options: &[&str]) -> Run {
    let common = ["merge", "counts", "-o", "out", "--supplement-instr-with-sample=samples"];
    let fixed = ["--suppl-min-size-threshold=2", "--instr-prof-cold-threshold=100"];
    scratch.run(&[&common[..], &fixed, options].concat())
}

fn counts_of(scratch: &Scratch, name: &str) -> Vec<u64> {
    let profile = InstrProfile::open(scratch.path("out")).unwrap();
    profile.find(name.as_bytes()).flat_map(|function| function.counts.to_vec()).collect()
}

#[test]
fn cold_functions_are_scaled_or_marked() {
    for (record, samples, expected) in [
        ("2 10 1", 500_000, &[3_000_000, 300_000][..]),
        ("2 10 1", 50, &[300, 30]),
        ("2 10 1", 0, &[10, 1]),
        ("2 0 0", 500_000, &[HOT, 0]),
        ("4 0 0 0 7", 50, &[WARM, 0, 0, 7]),
        ("2 101 1", 500_000, &[101, 1]),
        ("1 10", 500_000, &[10]),
    ] {
        let scratch = inputs(&format!("f 1 {record}"), &format!("f:0:0\n 1: {samples}\n"));
        supplement(&scratch, &[]).is_quiet();
        assert_eq!(counts_of(&scratch, "f"), expected, "{record} with {samples} samples");
    }
}

#[test]
fn the_share_of_zeros_can_be_set_and_values_scale_too() {
    let scratch = inputs("f 1 4 0 0 0 10 1 1 1 1 8:5", "f:0:0\n 1: 50\n");
    supplement(&scratch, &["--zero-counter-threshold=0.8"]).is_quiet();
    assert_eq!(counts_of(&scratch, "f"), [0, 0, 0, 300]);
    let profile = InstrProfile::open(scratch.path("out")).unwrap();
    assert_eq!(
        profile.find(b"f").next().unwrap().sites(ValueKind::MemOpSize)[0].total_count(),
        150
    );
}

#[test]
fn an_inlinee_counts_for_its_own_record_or_else_for_its_caller() {
    let samples = "f:0:0\n 1: early:0\n  1: 50\n 2: late:0\n  1: 500000\n";
    let scratch = inputs("f 1 2 0 0 late 1 2 0 0", samples);
    supplement(&scratch, &[]).is_quiet();
    assert_eq!([counts_of(&scratch, "f"), counts_of(&scratch, "late")], [[WARM, 0], [HOT, 0]]);
}

#[test]
fn local_functions_are_found_with_and_without_unique_suffixes() {
    // The number is the MD5 of "a.c".
    let unique = "f.__uniq.189702194130118823156495581805298510048";
    for (counted, sampled) in
        [("a.c;f", "f"), ("a.c:f", "f"), (&format!("a.c;{unique}"), "f"), ("a.c;f", unique)]
    {
        let scratch =
            inputs(&format!("{counted} 1 2 0 0"), &format!("{sampled}:0:0\n 1: 500000\n"));
        supplement(&scratch, &[]).is_quiet();
        assert_eq!(counts_of(&scratch, counted), [HOT, 0], "{counted} from {sampled}");
    }
}

#[test]
fn names_that_fit_several_records_change_none() {
    let samples = "f:0:0\n 1: 500000\ng:0:0\n 1: 500000\n";
    let scratch = inputs("a.c;f 1 2 0 0 b.c;f 1 2 0 0 g 1 2 0 0 g 2 2 0 0", samples);
    supplement(&scratch, &[]).warns(&["f: several files"]);
    assert_eq!(["a.c;f", "b.c;f", "g"].map(|name| counts_of(&scratch, name)).concat(), [0; 8]);
}

#[test]
fn hashed_samples_serve_too() {
    let scratch = inputs("a.c;f 1 2 0 0", "f:0:0\n 1: 500000\n");
    scratch.run(&["merge", "samples", "--use-md5", "-o", "samples"]).is_quiet();
    supplement(&scratch, &[]).is_quiet();
    assert_eq!(counts_of(&scratch, "a.c;f"), [HOT, 0]);
}

#[test]
fn sparse_keeps_a_function_that_the_samples_mark() {
    let scratch = inputs("f 1 2 0 0 unused 1 2 0 0", "f:0:0\n 1: 500000\n");
    supplement(&scratch, &["-sparse"]).is_quiet();
    assert_eq!([counts_of(&scratch, "f"), counts_of(&scratch, "unused")], [vec![HOT, 0], vec![]]);
}

#[test]
fn bad_samples_are_named_and_nothing_is_written() {
    let scratch = inputs("f 1 2 0 0", " x\n");
    supplement(&scratch, &[]).fails(&["samples: line 5"]);
    assert!(!scratch.path("out").exists());
}
