//! `overlap` for instrumentation profiles.

mod support;

use profsmith_core::instr::overlap::{self, Options};
use profsmith_core::instr::{Function, InstrProfile};
use profsmith_core::names::Name;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use support::{Run, Scratch};

/// Profiles are given with spaces for line breaks.
fn overlap(base: &str, test: &str, options: &[&str]) -> Run {
    let scratch = Scratch::new();
    scratch.write("base", base.replace(' ', "\n"));
    scratch.write("test", test.replace(' ', "\n"));
    scratch.run(&[&["overlap", "base", "test"], options].concat())
}

#[test]
fn the_report_tells_matched_mismatched_and_new_functions_apart() {
    let base = ":ir same 1 2 30 10 rehashed 2 1 20 resized 3 1 20 idle 4 1 10 gone 5 1 10";
    let test = ":ir same 1 2 1 4 rehashed 9 1 1 resized 3 2 1 1 idle 9 1 0 new 6 1 2";
    let expected = "\
Function level:
  Function: same (Hash=1)
  # of edge counters overlap: 2
  Edge profile overlap: 45.000%
  Edge profile base count sum: 40
  Edge profile test count sum: 5
Profile overlap information for base_profile: base and test_profile: test
Program level:
  # of functions overlap: 2
  # of functions mismatch: 2
  # of functions only in test_profile: 1
  Edge profile overlap: 20.000%
  Mismatched count percentage (Edge): 30.000%
  Percentage of Edge profile only in test_profile: 20.000%
  Edge profile base count sum: 100
  Edge profile test count sum: 10
";
    assert_eq!(overlap(base, test, &["--function=am"]).is_quiet().text(), expected);
    assert_eq!(overlap(base, test, &["-value-cutoff=4"]).text(), expected);
    assert!(overlap(base, test, &["--value-cutoff=5"]).text().starts_with("Profile overlap"));
}

#[test]
fn values_are_compared_by_value() {
    let report =
        overlap(":ir f 1 1 1 1 1 1 2 8:3 16:1", ":ir f 1 1 1 1 1 1 2 16:5 32:5", &[]).text();
    assert!(report.contains("MemOP profile overlap: 25.000%\n"), "{report}");
    assert!(!report.contains("IndirectCall"));
}

#[test]
fn each_pass_is_compared_alone() {
    let base = ":csir f 1 2 1 1 f 1152921504606846977 2 1 3";
    let test = ":csir f 1 2 5 5 f 1152921504606846977 2 3 1";
    assert!(
        overlap(base, test, &[]).text().contains("overlap: 1\n  Edge profile overlap: 100.000%")
    );
    assert!(
        overlap(base, test, &["--cs"])
            .text()
            .contains("overlap: 1\n  Edge profile overlap: 50.000%")
    );
}

#[test]
fn copies_of_a_function_add_up() {
    let (whole, copies) = (":ir f 1 2 1 3", ":ir f 1 2 1 0 f 1 2 1 2");
    for (base, test) in [(whole, copies), (copies, whole)] {
        assert!(overlap(base, test, &[]).text().contains("Edge profile overlap: 75.000%"));
    }
}

#[test]
fn marks_are_no_counts_and_sums_do_not_wrap() {
    let marked = ":ir f 1 1 6 hot 2 2 18446744073709551615 0";
    assert!(overlap(marked, marked, &[]).text().ends_with("test count sum: 6\n"));
    let huge = ":ir f 1 2 9223372036854775808 9223372036854775808";
    assert!(overlap(huge, huge, &[]).text().ends_with("test count sum: 18446744073709551616\n"));
}

#[test]
fn a_profile_without_counts_is_reported() {
    let report = overlap("f 1 1 1", "f 1 1 0", &[]).text();
    assert_eq!(report, "Sum of edge counts for profile test is 0.\n");
}

#[test]
fn errors_name_their_file() {
    overlap("f 1 1 1", "f 1 2 1 x", &[]).fails(&["test: line 5"]);
    overlap("", "f 1 1 1", &[]).fails(&["base: the file is empty"]);
    let scratch = Scratch::new();
    scratch.write("good", "f\n1\n1\n1\n");
    scratch.write("report", "earlier");
    scratch.run(&["overlap", "good", "missing", "-o", "report"]).fails(&["missing: "]);
    assert_eq!(scratch.read("report"), b"earlier");
}

fn profile(records: &[(u8, [u16; 3])], scale: u64) -> InstrProfile {
    let mut profile = InstrProfile::default();
    profile.functions.extend(records.iter().map(|&(id, counts)| {
        let counts = counts.map(|count| scale * (u64::from(count) + 1));
        Function::new(Name::new([id % 8]), u64::from(id % 3), counts)
    }));
    profile
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn overlap_is_symmetric_and_ignores_scale(
        a in prop::collection::vec(any::<(u8, [u16; 3])>(), 1..30),
        b in prop::collection::vec(any::<(u8, [u16; 3])>(), 1..30),
    ) {
        let score = |base, test| overlap::compare(&base, &test, &Options::default()).program.shared.edges;
        let (there, back) = (score(profile(&a, 1), profile(&b, 1)), score(profile(&b, 7), profile(&a, 1)));
        prop_assert!((there - back).abs() < 1e-9 && there < 1.0 + 1e-9);
        prop_assert!((score(profile(&a, 1), profile(&a, 5)) - 1.0).abs() < 1e-9);
    }
}
