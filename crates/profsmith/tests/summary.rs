//! `summary`, on profiles and on the modules that clang made from them.

mod support;

use std::fs;

use profsmith_core::summary::{
    self, Cutoff, DEFAULT_CUTOFFS, Summary, SummaryBuilder, SummaryKind,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use support::{Run, Scratch, testdata};

fn fixture(name: &str) -> String {
    testdata(&format!("summary/{name}"))
}

fn summary_of(name: &str, options: &[&str]) -> Run {
    Scratch::new().run(&[&["summary", &fixture(name)], options].concat())
}

fn summary_of_text(module: &str, format: &str) -> Run {
    let scratch = Scratch::new();
    scratch.write("module.ll", module);
    scratch.run(&["summary", "module.ll", "--format", format])
}

/// The list of fields in `instr.profdata`'s IR, which starts on line 4.
const FIELDS: &str = "!1 = !{!2, !3, !4, !5, !6, !7, !8, !9, !10, !11}";

fn with_fields(fields: &str) -> String {
    let module = summary_of("instr.profdata", &["--format=ir"]).text();
    assert!(module.contains(FIELDS));
    module.replace(FIELDS, &format!("!1 = !{{{fields}}}"))
}

#[test]
fn text_gives_totals_and_thresholds() {
    let text = summary_of("instr.profdata", &[]).is_quiet().text();
    let expected = "Kind: instrumentation\nTotal functions: 2\nMaximum function count: 85\n\
        Maximum internal block count: 9000\nTotal number of blocks: 6\nTotal count: 10000\n\
        Maximum count: 9000\nPartial profile: no\nHot count threshold: 900\n\
        Cold count threshold: 5\nDetailed summary:\n";
    assert!(text.starts_with(expected), "{text}");
    assert_eq!(text.lines().count(), 11 + DEFAULT_CUTOFFS.len());
}

#[test]
fn json_nests_the_context_sensitive_summary() {
    let json = summary_of("cs.profdata", &["--format=json"]).json();
    assert_eq!((&json["kind"], &json["total_count"]), (&json!("instr"), &json!(9910)));
    assert_eq!(json["cutoffs"][11], json!({"cutoff": 990_000, "min_count": 900, "num_counts": 2}));
    let inner = &json["context_sensitive"];
    assert_eq!((&inner["kind"], &inner["total_count"]), (&json!("cs_instr"), &json!(710)));
    assert_eq!((&inner["hot_threshold"], &inner["cold_threshold"]), (&json!(10), &json!(10)));
}

#[test]
fn a_partial_profile_says_so() {
    assert_eq!(summary_of("partial.prof", &["--format=json"]).json()["partial"], true);
    assert_eq!(summary_of("sample.txt", &["--format=json"]).json()["partial"], false);
    assert!(summary_of("partial.bc", &[]).text().contains("Partial profile: yes\n"));
}

#[test]
fn modules_have_the_summary_of_their_profile() {
    let families: [&[&str]; 3] = [
        &[
            "instr.profdata",
            "instr.proftext",
            "instr.ll",
            "instr.14.bc",
            "instr.thin.bc",
            "instr.wrapped.bc",
        ],
        &["cs.profdata", "cs.proftext", "cs.ll", "cs.bc"],
        &["partial.prof", "partial.ll", "partial.bc"],
    ];
    for (family, format) in families.iter().flat_map(|it| [(it, "json"), (it, "ir"), (it, "text")])
    {
        let print = |name| summary_of(name, &["--format", format]).is_quiet().text();
        family[1..].iter().for_each(|name| assert_eq!(print(name), print(family[0]), "{name}"));
    }
}

#[test]
fn ir_is_clangs_apart_from_where_the_numbers_start() {
    for (profile, module) in
        [("instr.profdata", "instr.ll"), ("cs.profdata", "cs.ll"), ("partial.prof", "partial.ll")]
    {
        let clangs = fs::read_to_string(fixture(module)).unwrap();
        let flag = clangs.lines().find(|line| line.contains("!\"ProfileSummary\", !")).unwrap();
        let start: usize = flag[1..flag.find(' ').unwrap()].parse().unwrap();
        let ours = summary_of(profile, &["--format=ir"]).text();
        let renumber = |piece: &str| {
            let (digits, rest) =
                piece.split_at(piece.bytes().take_while(u8::is_ascii_digit).count());
            digits.parse().map_or(piece.into(), |number: usize| format!("{}{rest}", number + start))
        };
        let nodes = ours.split_once("\n\n").unwrap().1.split('!').map(renumber);
        assert!(clangs.contains(&Vec::from_iter(nodes).join("!")), "{module}");
    }
}

#[test]
fn llvm_10_gets_no_optional_fields() {
    let run = summary_of("partial.prof", &["--format=ir", "--target-llvm=10"]);
    let module = run.warns(&["partial.prof", "partial flag", "LLVM 10"]).text();
    assert!(
        module.contains("!1 = !{!2, !3, !4, !5, !6, !7, !8, !9}\n") && !module.contains("Partial")
    );
    assert_eq!(summary_of_text(&module, "ir").text(), module);
    assert!(
        summary_of("partial.prof", &["--format=ir", "--target-llvm=11"]).text().contains("Partial")
    );
}

#[test]
fn each_optional_field_may_be_absent() {
    for (optional, partial, ratio) in [
        ("", false, json!(null)),
        ("!9, ", true, json!(null)),
        ("!10, ", false, json!(0.125)),
        ("!9, !10, ", true, json!(0.125)),
    ] {
        let module = with_fields(&format!("!2, !3, !4, !5, !6, !7, !8, {optional}!11"))
            .replace("Profile\", i64 0", "Profile\", i64 1")
            .replace("0.000000e+00", "0x3FC0000000000000");
        let json = summary_of_text(&module, "json").json();
        assert_eq!((&json["partial"], &json["partial_ratio"]), (&json!(partial), &ratio));
    }
}

#[test]
fn a_wrong_field_is_named() {
    for (fields, message) in [
        ("!3, !4, !5, !6, !7, !8, !11", "ProfileFormat is missing"),
        ("!2, !3, !5, !6, !7, !8, !11", "MaxCount is missing"),
        ("!2, !3, !4, !5, !6, !7, !8, !9", "DetailedSummary is missing"),
        ("!2, !4, !3, !5, !6, !7, !8, !11", "out of order: expected TotalCount, found MaxCount"),
        (
            "!2, !3, !4, !5, !6, !7, !8, !10, !9, !11",
            "expected DetailedSummary, found IsPartialProfile",
        ),
        ("!2, !3, !4, !5, !6, !7, !8, !11, !9", "IsPartialProfile is out of order"),
        ("!2, !{!\"TotalCount\", double 1.0}", "TotalCount must be an integer"),
        ("!{!\"ProfileFormat\", !\"Other\"}", "ProfileFormat must be InstrProf"),
        (
            "!2, !3, !4, !5, !6, !7, !8, !{!\"DetailedSummary\", !1}",
            "DetailedSummary must be a list",
        ),
        ("!1", "ProfileFormat is missing"),
    ] {
        let run = summary_of_text(&with_fields(fields), "text");
        run.fails(&["module.ll: line 4: ProfileSummary: ", message]);
    }
}

#[test]
fn text_may_be_written_by_hand() {
    let expected = summary_of("instr.profdata", &[]).text();
    let inline =
        "\n  !{!\"ProfileFormat\", !\"InstrProf\"}, ; why }\n  !3,!4 , !5, !6, !7, !8, !11 ";
    let noise = "!99 = distinct !{null, ptr @f, [2 x i32] [i32 1, i32 2], !DIFile(filename: \"},\"), i1 true}\n";
    let module = with_fields(inline) + noise;
    for saved in [format!("\u{feff}{module}"), module.replace('\n', " \r\n")] {
        assert_eq!(summary_of_text(&saved, "text").text(), expected);
    }
    summary_of_text(&module.replace('\n', "\r"), "text").fails(&["carriage return"]);
}

#[test]
fn differing_modules_must_be_chosen() {
    summary_of("three.bc", &[]).fails(&["three.bc", "3 modules differ", "--module"]);
    summary_of("three.bc", &["--module=0"]).fails(&["no module flag is named ProfileSummary"]);
    summary_of("three.bc", &["--module=3"]).fails(&["below 3"]);
    assert_eq!(summary_of("three.bc", &["--module=1"]).text(), summary_of("instr.ll", &[]).text());
    assert_eq!(summary_of("three.bc", &["--module=2"]).text(), summary_of("cs.ll", &[]).text());
}

#[test]
fn other_inputs_are_refused_by_name() {
    summary_of("none.bc", &[]).fails(&["none.bc", "no module flag is named ProfileSummary"]);
    summary_of("absent", &[]).fails(&["absent"]);
    summary_of("work.c", &[]).fails(&["work.c", "line 2"]);
    summary_of_text("", "text").fails(&["module.ll", "empty"]);
    summary_of_text("1 main 0 1 work 0 0 5\n", "text").fails(&["module.ll", "BOLT"]);
    summary_of_text("!llvm.module.flags = !{!7}\n", "text").fails(&["module.ll", "!7"]);
    summary_of_text("!0 = !{}\n!0 = !{}\n", "text").fails(&["line 2", "defined twice"]);
    let deep = format!("!0 = {}", "!{".repeat(100_000));
    summary_of_text(&deep, "text").fails(&["line 1", "nests more than"]);
}

#[test]
fn damage_gives_an_error_or_a_summary() {
    for name in ["cs.bc", "instr.wrapped.bc", "cs.ll"] {
        let whole = fs::read(fixture(name)).unwrap();
        let expected = summary::read_modules(&whole).unwrap();
        let mut refused = 0;
        for at in (4..whole.len()).step_by(5) {
            if let (Ok(cut), true) = (summary::read_modules(&whole[..at]), name.ends_with(".bc")) {
                assert_eq!(cut, expected, "{name} cut at {at}");
            }
            let mut flipped = whole.clone();
            flipped[at] ^= (at * 37 % 255 + 1) as u8;
            refused += usize::from(summary::read_modules(&flipped).is_err());
        }
        assert!(refused > 50, "{name}: {refused}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_summary_survives_ir(
        counts: Vec<u64>,
        partial: Option<bool>,
        partial_ratio in prop::option::of(prop_oneof![0.0..1e3, Just(0.25), Just(1e-100)]),
    ) {
        let mut builder = SummaryBuilder::new(SummaryKind::Sample);
        counts.into_iter().for_each(|count| builder.add_internal_count(count));
        let mut written = Summary { partial, partial_ratio, ..builder.finish(&DEFAULT_CUTOFFS) };
        written.cutoffs.push(Cutoff { cutoff: 1_000_000, min_count: u64::MAX, num_counts: u32::MAX.into() });
        let (written, mut module) = (vec![written], Vec::new());
        summary::write_flags(&mut module, &written).unwrap();
        prop_assert_eq!(summary::read_modules(&module).unwrap(), [written]);
    }
}
