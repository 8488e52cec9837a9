//! Which indexed version is written, and what is changed to fit it.

use profsmith_core::instr::{IndexedReader, ValueKind};
use profsmith_core::names::guid;

use crate::raw_builder::{Raw, Record};
use crate::support::{Run, Scratch};
use crate::{APPLY, fixture, parse, record};

/// Merges, and gives the version of the output.
#[track_caller]
fn version(scratch: &Scratch, args: &[&str]) -> (u32, Run) {
    let run = scratch.run(&[&["merge", "-o", "out"], args].concat()).succeeds();
    (IndexedReader::new(&scratch.read("out")).unwrap().version(), run)
}

#[test]
fn by_default_the_inputs_compiler_can_read_the_output() {
    let scratch = Scratch::new();
    let cases = [
        ("13/ir", 7),
        ("16/ir", 7),
        ("17/temporal", 10),
        ("18/ir", 11),
        ("18/mcdc", 11),
        ("19/coverage", 12),
        ("22/ir", 12),
        ("22/coverage", 13),
        ("23/ir", 14),
    ];
    for (mode, expected) in cases {
        assert_eq!(
            version(&scratch, &[&fixture(&format!("{mode}/a.profraw"))]).0,
            expected,
            "{mode}"
        );
    }
    assert_eq!(version(&scratch, &[&fixture("16/ir/merged.profdata")]).0, 9);
    assert_eq!(version(&scratch, &[&fixture("22/coverage/merged.proftext")]).0, 13);
    assert_eq!(version(&scratch, &[&fixture("14/coverage/merged.proftext")]).0, 7);
}

#[test]
fn the_target_picks_the_version() {
    let (scratch, input) = (Scratch::new(), fixture("22/ir/a.profraw"));
    for (release, expected) in (10..=23).zip([5, 6, 7, 7, 7, 8, 9, 10, 11, 12, 12, 12, 13, 14]) {
        assert_eq!(version(&scratch, &[&input, &format!("--target-llvm={release}")]).0, expected);
        assert_eq!(*record(&scratch, "out", APPLY).counts, [1000]);
    }
    assert_eq!(version(&scratch, &[&input, "--write-prev-version"]).0, 11);
    scratch.run(&["merge", &input, "--target-llvm=9"]).fails(&["10 to 23"]);
}

#[test]
fn front_end_hashes_decide_even_under_a_target() {
    let scratch = Scratch::new();
    let write = |name, version, hashes: &[u64]| {
        let records =
            hashes.iter().map(|&hash| Record::new(&format!("f{hash}"), hash, &[1])).collect();
        scratch.write(name, Raw { flags: 0, version, ..Raw::new(records) }.bytes());
    };
    let masked = [0x0fff_1234_5678_9abc, 0x0ffe_1234_5678_9abc, 0x0ffd_1234_5678_9abc];
    write("clang22", 10, &masked);
    write("few", 10, &masked[..1]);
    write("clang19", 10, &[masked[0], u64::MAX]);
    write("short", 10, &[24, 0x0041_0410_4104_1041]);
    write("clang14", 8, &masked);
    write("clang12", 5, &[24]);
    let quiet = |args| {
        let (version, run) = version(&scratch, args);
        run.is_quiet();
        version
    };
    assert_eq!(quiet(&["clang22"]), 13);
    assert_eq!(quiet(&["clang19", "--target-llvm=22"]), 12);
    assert_eq!(quiet(&["short"]), 12);
    assert_eq!(quiet(&["clang14"]), 7);
    assert_eq!(quiet(&["clang12", "--target-llvm=10"]), 5);
    scratch.write("clang10", scratch.read("out"));
    assert_eq!(quiet(&["clang10", "--target-llvm=22"]), 5);
    let advised = [
        (&["few"][..], 13, "--target-llvm"),
        (&["few", "--target-llvm=19"], 12, "will not find"),
        (&["clang22", "--target-llvm=19"], 13, "cannot be expressed for LLVM 19"),
        (&["clang12"], 7, "--target-llvm"),
        (&["clang19", "clang22"], 12, "mix"),
    ];
    for (args, expected, advice) in advised {
        let (version, run) = version(&scratch, args);
        assert_eq!(version, expected, "{args:?}");
        run.warns(&[advice]);
    }
}

#[test]
fn local_names_get_the_separator_of_an_older_target() {
    let scratch = Scratch::new();
    version(&scratch, &[&fixture("22/temporal/a.profraw"), "--target-llvm=17"]).1.is_quiet();
    let twice = "versions.cpp:_ZL5twicei";
    assert_eq!(*record(&scratch, "out", twice).counts, [429]);
    let targets = record(&scratch, "out", APPLY);
    assert_eq!(targets.sites(ValueKind::CallTarget)[0].0[0].value, guid(twice.as_bytes()));
    assert!(parse(&scratch.read("out")).traces.kept[0].functions.contains(&guid(twice.as_bytes())));
}

#[test]
fn what_a_target_cannot_read_is_named() {
    let scratch = Scratch::new();
    let cases = [
        ("vtable", "--target-llvm=18", "vtable value profiles"),
        ("vtable", "--write-prev-version", "vtable value profiles"),
        ("temporal", "--target-llvm=16", "temporal traces"),
        ("mcdc", "--target-llvm=18", "MC/DC bitmaps"),
    ];
    for (mode, option, what) in cases {
        let input = fixture(&format!("22/{mode}/a.profraw"));
        version(&scratch, &[&input, option]).1.warns(&[what, "cannot be expressed"]);
        scratch.run(&["merge", &input, option, "--strict", "-o", "out"]).fails(&[what]);
    }
    let input = fixture("22/loop-entries/a.profraw");
    scratch
        .run(&["merge", &input, "--target-llvm=19", "-o", "out"])
        .fails(&["loop-entry", "LLVM 20"]);
    assert_eq!(version(&scratch, &[&fixture("18/mcdc/a.profraw"), "--target-llvm=22"]).0, 11);
}
