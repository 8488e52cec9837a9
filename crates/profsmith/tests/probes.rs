//! `profsmith probes`.

mod support;

use serde_json::json;
use support::{Scratch, testdata};

fn fixture(name: &str) -> String {
    testdata(&format!("profgen/{name}"))
}

#[test]
fn every_address_has_the_probes_that_llvm_prints_there() {
    let listing = std::fs::read_to_string(fixture("probe.probes.txt")).unwrap();
    let (mut expected, mut probes, mut arguments) = (String::new(), String::new(), Vec::new());
    for line in listing.lines() {
        if line.starts_with(" [Probe]") {
            probes += &format!("{line}\n");
        } else {
            expected += &format!("\nAddress: 0x{line}\n{}", std::mem::take(&mut probes));
            arguments.push(format!("--address={line}"));
        }
    }
    let binary = fixture("probe");
    let arguments: Vec<_> =
        ["probes", &binary].into_iter().chain(arguments.iter().map(String::as_str)).collect();
    let count = listing.matches("[Probe]").count();
    let totals = format!("Functions: 27\nInline nodes: 36\nProbes: {count}\n");
    assert_eq!(Scratch::new().run(&arguments).is_quiet().text(), totals + &expected);
}

#[test]
fn totals_are_json_for_each_container() {
    let totals = |name| Scratch::new().run(&["probes", &fixture(name), "--format=json"]).json();
    assert_eq!(totals("probe"), json!({"functions": 27, "inline_nodes": 36, "probes": 323}));
    assert_eq!(totals("macho"), json!({"functions": 2, "inline_nodes": 2, "probes": 2}));
    assert_eq!(totals("probe.exe")["inline_nodes"], 36);
}

#[test]
fn a_tree_shows_inlinees_and_follows_sentinels() {
    let scratch = Scratch::new();
    let text = scratch.run(&["probes", &fixture("macho"), "--all"]).text();
    let lines: Vec<_> =
        text.lines().skip(4).map(|line| line.split("  GUID").next().unwrap()).collect();
    assert_eq!(
        lines,
        [
            "outer",
            "  0x14 [Probe]:\tFUNC: outer Index: 1  Type: Block  ",
            "  @2 inner",
            "    0x1c [Probe]:\tFUNC: inner Index: 3  Discriminator: 9  Type: DirectCall  Inlined: @ outer:2",
        ]
    );
    // A function that is only inlined chooses the trees that hold it.
    assert_eq!(scratch.run(&["probes", &fixture("macho"), "--function=inner"]).text(), text);
    let report = scratch
        .run(&["probes", &fixture("macho"), "--all", "--address=1c", "--format=json"])
        .json();
    assert_eq!(report["trees"][0][1]["call_probe"], 2);
    assert_eq!(report["at_addresses"][0]["inline_context"], json!([["outer", 2]]));
}

#[test]
fn a_function_is_found_by_any_of_its_names() {
    let tree = |name| Scratch::new().run(&["probes", &fixture("probe"), "--function", name]).text();
    assert!(
        tree("_Z6secondl").contains("0x183c [Probe]:\tFUNC: _Z6secondl Index: 2  Type: DirectCall")
    );
    for name in ["second", "second(long)", "15936033532030886217"] {
        assert_eq!(tree(name), tree("_Z6secondl"));
    }
}

#[test]
fn failures_name_the_file_and_the_cause() {
    let scratch = Scratch::new();
    scratch.run(&["probes", &fixture("line")]).fails(&["line: no pseudo probes"]);
    scratch.run(&["probes", &fixture("calls.cpp")]).fails(&["calls.cpp", "ELF, Mach-O or COFF"]);
    scratch.run(&["probes", &fixture("probe"), "--function=nobody"]).fails(&["no function nobody"]);
}
