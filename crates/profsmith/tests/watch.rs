//! `merge --watch`, with the test in the part of the profiled processes.

#![cfg(target_os = "linux")]

#[path = "instr/raw_builder.rs"]
mod raw_builder;
mod support;

use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use profsmith_core::instr::InstrProfile;
use profsmith_core::merge::FailureMode;
use profsmith_core::watch::{WatchOptions, Watcher};
use raw_builder::{Raw, Record};
use rustix::process::{Pid, Signal, kill_process};
use support::{PROFSMITH, Scratch, files_in, testdata};

const WATCH: [&str; 5] = ["merge", "--watch", "dir", "-o", "out"];

/// The profile of a process that ran `main` so often.
fn run_of(count: u64) -> Vec<u8> {
    Raw::new(vec![Record::new("main", 1, &[count]), Record::new("unused", 1, &[0])]).bytes()
}

fn total(scratch: &Scratch) -> u64 {
    let profile = InstrProfile::open(scratch.path("out")).unwrap_or_default();
    profile.find(b"main").map(|record| record.counts[0]).sum()
}

/// A running watch, which is killed if the test fails.
struct Watch(Child);

impl Watch {
    fn start(scratch: &Scratch, options: &[&str]) -> Self {
        let mut command = scratch.command(PROFSMITH, &[&WATCH, options].concat());
        Self(command.stderr(Stdio::null()).spawn().unwrap())
    }

    fn stop(mut self) -> Option<i32> {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        self.0.wait().unwrap().code()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
fn wait_until(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(60), "the watch made no progress");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn the_commands_status_is_passed_on_and_its_profiles_are_merged() {
    let scratch = Scratch::new();
    scratch.write("run", run_of(5));
    let script = "cp run \"$(dirname \"$LLVM_PROFILE_FILE\")/$0\"; exit 7";
    let mut command = scratch
        .command(PROFSMITH, &[&WATCH[..], &["-sparse", "--", "sh", "-c", script, "@run"]].concat());
    assert_eq!(command.env_remove("LLVM_PROFILE_FILE").status().unwrap().code(), Some(7));
    assert_eq!(InstrProfile::open(scratch.path("out")).unwrap().functions.len(), 1);
    assert!(scratch.path("dir/@run").exists());
    // Nothing was deleted, so a second watch starts over like any merge.
    scratch.run(&[&WATCH[..], &["--", "true"]].concat()).is_quiet();
    assert_eq!(total(&scratch), 5);
}

#[test]
fn files_that_may_still_change_wait_for_the_end() {
    let scratch = Scratch::new();
    let pool = "dir/default_15853201381332895877_0.profraw";
    scratch.write(pool, run_of(1));
    scratch.write("dir/empty", "");
    scratch.write("dir/half", &run_of(10)[..150]);
    let mut open = File::create(scratch.path("dir/open")).unwrap();
    open.write_all(&run_of(100)).unwrap();
    scratch.write("dir/done", run_of(10_000));
    let watch = Watch::start(&scratch, &["--delete-inputs"]);
    wait_until(|| total(&scratch) > 0 && files_in(scratch.path("dir")).len() == 4);
    assert_eq!(total(&scratch), 10_000);

    scratch.write(pool, run_of(2));
    File::options()
        .append(true)
        .open(scratch.path("dir/half"))
        .unwrap()
        .write_all(&run_of(10)[150..])
        .unwrap();
    open.write_all(&run_of(200)).unwrap();
    drop(open);
    wait_until(|| total(&scratch) == 10_310);
    assert_eq!(watch.stop(), Some(0));
    assert_eq!((total(&scratch), files_in(scratch.path("dir")).len()), (10_312, 0));
}

#[test]
fn a_file_that_is_rewritten_after_it_counted_counts_once() {
    let scratch = Scratch::new();
    scratch.write("dir/a", run_of(1));
    let watch = Watch::start(&scratch, &[]);
    wait_until(|| total(&scratch) == 1);
    scratch.write("dir/a", [run_of(1), run_of(20)].concat());
    assert_eq!(watch.stop(), Some(0));
    assert_eq!(total(&scratch), 21);
}

#[test]
fn a_file_that_is_renamed_after_it_counted_counts_once() {
    let scratch = Scratch::new();
    scratch.write("dir/a.part", run_of(1));
    let watch = Watch::start(&scratch, &[]);
    wait_until(|| total(&scratch) == 1);
    fs::rename(scratch.path("dir/a.part"), scratch.path("dir/a")).unwrap();
    assert_eq!(watch.stop(), Some(0));
    assert_eq!(total(&scratch), 1);
}

#[test]
fn bad_and_open_files_are_reported_at_the_end_and_kept() {
    let scratch = Scratch::new();
    scratch.write("dir/good", run_of(1));
    scratch.write("dir/cut", &run_of(10)[..150]);
    let watch = |more: &[&str]| {
        scratch.run(&[&WATCH[..], &["--delete-inputs"], more, &["--", "true"]].concat())
    };
    watch(&[]).fails(&["dir/cut: offset 150"]);
    let mut open = File::create(scratch.path("dir/open")).unwrap();
    open.write_all(&run_of(100)).unwrap();
    watch(&["--failure-mode=all"]).warns(&["dir/cut: ", "dir/open: a process is still writing"]);
    assert_eq!((total(&scratch), files_in(scratch.path("dir")).len()), (1, 2));
    scratch.run(&[&WATCH[..], &["--", "true"]].concat()).fails(&["out: ", "only copy"]);
}

#[test]
fn the_share_of_bad_files_is_that_of_all_rounds() {
    let finish = |max_skipped| {
        let scratch = Scratch::new();
        let failure_mode = FailureMode::All { max_skipped };
        let options = WatchOptions { failure_mode, ..Default::default() };
        let mut watcher =
            Watcher::new(&scratch.path("dir"), &scratch.path("out"), options).unwrap();
        (0..32).for_each(|index| scratch.write(&format!("dir/{index}"), run_of(1)));
        wait_until(|| watcher.poll().is_ok() && watcher.inputs() == 32);
        (32..45).for_each(|index| scratch.write(&format!("dir/{index}"), run_of(1)));
        (45..50).for_each(|index| scratch.write(&format!("dir/{index}"), &run_of(1)[..150]));
        watcher.finish().map(|_| total(&scratch)).map_err(|error| error.to_string())
    };
    assert_eq!(finish(10.0), Ok(45));
    let error = finish(9.9).unwrap_err();
    assert!(error.ends_with("5 of 50 inputs cannot be read (45 good, 5 bad)"), "{error}");
}

#[test]
fn an_earlier_report_in_the_folder_is_no_input() {
    let scratch = Scratch::new();
    scratch.write("dir/a", run_of(1));
    for _ in 0..2 {
        scratch.run(&[&WATCH[..], &["--report=dir/report", "--", "true"]].concat()).is_quiet();
        assert_eq!(total(&scratch), 1);
    }
}

#[test]
fn a_round_needs_no_heap_profile_of_each_binary() {
    let scratch = Scratch::new();
    let fixture = |release, kind| testdata(&format!("memprof/{release}.{kind}"));
    let [old, new] = [19, 22].map(|it| format!("--profiled-binary={}", fixture(it, "elf")));
    for release in [19, 22] {
        scratch.write("dir/run", fs::read(fixture(release, "raw")).unwrap());
        let options = ["--delete-inputs", &old, &new, "--", "true"];
        scratch.run(&[&WATCH[..], &options].concat()).succeeds();
    }
    assert_eq!(scratch.run(&["show", "--memory", "--json", "out"]).json()["bytes"], 2 * 594);
}

#[test]
fn only_one_watch_writes_an_output() {
    let scratch = Scratch::new();
    scratch.write("dir/a", run_of(1));
    let _watch = Watch::start(&scratch, &[]);
    wait_until(|| total(&scratch) == 1);
    scratch.run(&[&WATCH[..], &["--", "true"]].concat()).fails(&["another watch"]);
}

/// The states that a crash can leave, made by hand from the documented journal.
#[test]
fn a_restart_tells_from_the_journal_whether_a_round_counted() {
    let scratch = Scratch::new();
    let finish = || scratch.run(&[&WATCH[..], &["--delete-inputs", "--", "true"]].concat());
    scratch.write("dir/a", run_of(1));
    finish().succeeds();
    let before = scratch.read("out");
    // A pool waits for the last round, so that round's journal stays.
    scratch.write("dir/123456789_0", run_of(10));
    finish().warns(&["earlier watch"]);
    let (after, journal) = (scratch.read("out"), scratch.read("out.journal"));
    let entry: serde_json::Value = serde_json::from_slice(&journal).unwrap();
    for output in [before, after] {
        scratch.write("out", output);
        scratch.write("out.journal", &journal);
        scratch.write(
            &format!("dir/claimed-{}-0.profraw", entry["round"].as_str().unwrap()),
            run_of(10),
        );
        finish().succeeds();
        assert_eq!((total(&scratch), files_in(scratch.path("dir")).len()), (11, 0));
    }
    scratch.write("out.journal", r#"{"version": 2}"#);
    finish().fails(&["out.journal: ", "version 2"]);
}

#[test]
fn kills_at_any_moment_lose_nothing_and_count_nothing_twice() {
    let (scratch, mut written) = (Scratch::new(), 0);
    for kill in 0..150 {
        for _ in 0..20 {
            written += 1;
            scratch.write(&format!("dir/{written}.profraw"), run_of(written));
        }
        let watch = Watch::start(&scratch, &["--delete-inputs"]);
        // Timing each kill from a step of the round spreads them over it on any machine.
        let old_journal = fs::read(scratch.path("out.journal")).ok();
        let start = Instant::now();
        let reached = || match kill % 3 {
            0 => true,
            1 => !scratch.path(&format!("dir/{written}.profraw")).exists(),
            _ => fs::read(scratch.path("out.journal")).ok() != old_journal,
        };
        while !reached() && start.elapsed() < Duration::from_secs(10) {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_micros(kill * kill / 4));
        drop(watch);
    }
    scratch.run(&[&WATCH[..], &["--delete-inputs", "--", "true"]].concat()).succeeds();
    assert_eq!(
        (total(&scratch), files_in(scratch.path("dir")).len()),
        (written * (written + 1) / 2, 0)
    );
}
