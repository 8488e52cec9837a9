//! `show`: what it has beyond LLVM's text, which the toolchain tests compare.

use serde_json::json;

use crate::support::Scratch;
use crate::{APPLY, fixture};

#[test]
fn text_has_llvms_layout() {
    let args = [
        "show",
        &fixture("22/ir/a.profraw"),
        "--function=apply",
        "--counts",
        "--ic-targets",
        "--topn=1",
    ];
    let expected = "\
Counters:
  _Z5applyPFiiEi:
    Hash: 0x025f5c817fffffff
    Counters: 1
    Indirect Call Site Count: 1
    Block counts: [1000]
    Indirect Target Results:
\t[  0, versions.cpp;_ZL5twicei,        429 ] (42.90%)
\t[  0, _Z6negatei,        286 ] (28.60%)
\t[  0, ,        143 ] (14.30%)
\t[  0, ,        142 ] (14.20%)
Instrumentation level: IR  entry_first = 0  instrument_loop_entries = 0
Functions shown: 1
Total functions: 10
Maximum function count: 1500
Maximum internal block count: 750
Total number of blocks: 16
Total count: 8217
Top 1 functions with the largest internal block counts: \n  main, max count = 1500
Statistics for indirect call sites profile:
  Total number of sites: 1
  Total number of sites with values: 1
  Total number of profiled values: 4
  Value sites histogram:
\tNumTargets, SiteCount
\t4, 1
";
    assert_eq!(Scratch::new().run(&args).text(), expected);
}

#[test]
fn json_has_the_whole_profile_unless_narrowed() {
    let (scratch, input) = (Scratch::new(), fixture("22/temporal/a.profraw"));
    let all = scratch.run(&["show", "--show-format=json", &input]).json();
    assert_eq!(
        (&all["format"], &all["version"], &all["flags"]),
        (&json!("raw"), &json!(10), &json!(["temporal"]))
    );
    assert_eq!(
        (&all["summary"]["total_count"], &all["unreached_functions"]),
        (&json!(8217), &json!(1))
    );
    assert_eq!(all["traces"][0]["functions"][0], "main");
    assert_eq!(all["functions"].as_array().unwrap().len(), 10);
    let one = scratch.run(&["show", "--json", "--function", APPLY, "--demangle", &input]).json();
    assert_eq!(one["functions"].as_array().unwrap().len(), 1);
    assert_eq!(one["functions"][0]["name"], "apply(int (*)(int), int)");
    assert_eq!(one["functions"][0]["call_targets"][0][0]["name"], "versions.cpp;twice(int)");
    assert_eq!(
        scratch.run(&["show", "--json", "--topn=1", &input]).json()["functions"][0]["name"],
        "main"
    );
}

#[test]
fn names_stay_text_in_json_and_are_demangled_on_request() {
    let scratch = Scratch::new();
    scratch
        .write("in", b"\"},\\<b>\xff\n1\n1\n2\n_ZN4core3fmt5write17h0123456789abcdefE\n1\n1\n1\n");
    assert_eq!(
        scratch.run(&["show", "--json", "in"]).json()["functions"][0]["name"],
        "\"},\\<b>\u{fffd}"
    );
    let text = scratch.run(&["show", "--demangle", "--function=fmt::write", "in"]).text();
    assert!(text.starts_with("Counters:\n  core::fmt::write:\n"), "{text}");
}
