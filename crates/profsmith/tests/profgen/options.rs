//! The options, and the inputs that are no recordings.

use crate::support::Scratch;
use crate::{HELPER_SAMPLE, fixture, fixture_text, profgen, profile_of};

const EVERY_CONTEXT: [&str; 3] =
    ["--csspgo-preinliner=false", "--gen-cs-nested-profile=0", "--csprof-merge-cold-context=0"];

fn contexts(options: &[&str]) -> Vec<String> {
    let options = [&EVERY_CONTEXT, options].concat();
    let text = profile_of("probe", fixture_text("probe.hybrid.txt"), &options).text();
    text.lines()
        .filter_map(|line| Some(line.strip_prefix('[')?.split_once(']')?.0.to_owned()))
        .collect()
}

#[test]
fn frames_lost_to_tail_calls_come_back_where_one_way_leads_there() {
    let has_third = |contexts: &[String], caller| {
        contexts.iter().any(|it| it.contains(caller) && it.ends_with("_Z5thirdl:2 @ _Z4lastl"))
    };
    assert!(has_third(&contexts(&[]), "_Z6secondl:2"));
    assert!(!has_third(&contexts(&[]), "_Z9fork_taill"));
    assert!(!has_third(&contexts(&["--max-search-depth=1"]), "_Z6secondl:2"));
    assert!(!has_third(&contexts(&["--infer-missing-frames=false"]), ""));
}

#[test]
fn contexts_keep_to_their_limits() {
    let deepest =
        |options| contexts(options).iter().map(|it| it.matches(" @ ").count()).max().unwrap();
    assert_eq!(deepest(&["--csprof-max-context-depth=2"]), 2);
    assert!(deepest(&["--compress-recursion=0"]) > deepest(&[]));
}

#[test]
fn pre_inlining_loses_no_count_of_uncompressed_recursion() {
    let lines = |options: &[&str]| {
        let options = [options, &["--compress-recursion=0", "--gen-cs-nested-profile=0"]].concat();
        let text = profile_of("probe", fixture_text("probe.hybrid.txt"), &options).text();
        let counts = text.lines().filter(|it| it.starts_with(' ') && !it.contains('!'));
        counts.map(|line| line.split(' ').nth(2).unwrap().parse::<u64>().unwrap()).sum::<u64>()
    };
    assert_eq!(lines(&[]), lines(&EVERY_CONTEXT));
}

#[test]
fn an_unsymbolized_profile_reads_back() {
    for (binary, kind) in
        [("line", "lbr"), ("probe", "lbr"), ("line", "hybrid"), ("probe", "hybrid")]
    {
        let (scratch, trace) = (Scratch::new(), fixture(&format!("{binary}.{kind}.txt")));
        scratch.write(
            "counts",
            profgen(&scratch, binary, &["--perfscript", &trace, "--skip-symbolization"]).text(),
        );
        // Contexts of names do not say what was inlined.
        let text = |input: &[&str]| {
            let text = profgen(&scratch, binary, &[&EVERY_CONTEXT, input].concat()).text();
            text.replace(" !Attributes: 1\n", "")
        };
        assert_eq!(text(&["--unsymbolized-profile=counts"]), text(&["--perfscript", &trace]));
    }
    let scratch = Scratch::new();
    scratch.write("counts", "2\nc90-ca0:5\nc90+ca0:5\n");
    profgen(&scratch, "line", &["--unsymbolized-profile=counts"])
        .fails(&["counts: line 3", "FROM-TO:COUNT"]);
}

#[test]
fn a_profile_of_every_context_is_pre_inlined_like_its_trace() {
    let scratch = Scratch::new();
    scratch.write(
        "contexts",
        profile_of("probe", fixture_text("probe.hybrid.txt"), &EVERY_CONTEXT).text(),
    );
    let run = profgen(&scratch, "probe", &["--llvm-sample-profile=contexts"]);
    assert_eq!(run.text(), fixture_text("probe.hybrid.proftext"));
}

#[test]
fn functions_without_samples_can_be_listed_or_zeroed() {
    assert!(!profile_of("line", HELPER_SAMPLE, &[]).text().contains("_Z6unusedl"));
    let filled = profile_of("line", HELPER_SAMPLE, &["--fill-zero-for-all-funcs"]).text();
    assert!(filled.contains("_Z6unusedl:0:0\n 0: 0\n"));
    let listed = profile_of(
        "line",
        HELPER_SAMPLE,
        &["--format=extbinary", "--populate-profile-symbol-list"],
    );
    let (profile, _) =
        profsmith_core::sample::Profile::from_bytes(&listed.succeeds().stdout).unwrap();
    assert!(profile.symbol_list().iter().any(|name| name.as_bytes() == b"_Z6unusedl"));
}

#[test]
fn reports_go_to_stdout() {
    let text =
        profile_of("line", fixture_text("line.lbr.txt"), &["--show-mmap-events", "--show-density"])
            .text();
    assert!(text.starts_with(
        "Mmap: Binary /srv/line loaded at 0x550000001000: \nFunctions with density >= "
    ));
    let arguments = [
        "--show-disassembly-only",
        "--disassemble-functions=_Z6secondl",
        "--show-pseudo-probe",
        "--show-source-locations",
    ];
    let listing = profgen(&Scratch::new(), "probe", &arguments).text();
    let call =
        listing.split_once("Index: 2  Type: DirectCall  \n").unwrap().1.lines().next().unwrap();
    assert_eq!(Vec::from_iter(call.split_whitespace()), ["183c:", "jmp", "0x1810", "_Z6secondl:2"]);
    profile_of("line", HELPER_SAMPLE, &["--format=gcc"]).fails(&["GCC"]);
}

#[test]
fn a_context_starts_below_a_call_without_debug_info() {
    // `main` calls `helper` at 0xaac, and no line is known within that instruction.
    let profile_with = |caller| {
        let scratch = Scratch::new();
        scratch
            .write("counts", format!("[0xaac]\n1\nc90-ca0:30\n0\n[{caller}]\n1\nc90-ca0:10\n0\n"));
        profgen(&scratch, "line", &["--unsymbolized-profile=counts"]).succeeds().text()
    };
    assert_eq!(profile_with("0xaad"), profile_with(""));
}
