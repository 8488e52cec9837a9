//! `order`.

mod support;

use std::collections::BTreeSet;

use profsmith_core::instr::Trace;
use profsmith_core::instr::order::{arrange, page_fault_area};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use support::{Run, Scratch};

/// Runs `order` on a text profile with these weights and lists of names.
fn order(traces: &[(u64, &str)], options: &[&str]) -> Run {
    let mut text = format!(":ir\n:temporal_prof_traces\n{0}\n{0}\n", traces.len());
    text.extend(traces.iter().map(|(weight, names)| format!("{weight}\n{names}\n")));
    let names: BTreeSet<_> = traces.iter().flat_map(|(_, names)| names.split(',')).collect();
    let named = names.iter().filter(|name| **name != "unnamed");
    text.extend(named.map(|name| format!("{name}\n1\n1\n1\n")));
    let scratch = Scratch::new();
    scratch.write("traces", text);
    scratch.run(&[&["order", "traces"], options].concat())
}

fn names(run: Run) -> String {
    Vec::from_iter(run.text().lines().filter(|line| !line.starts_with('#'))).join(",")
}

fn list(numbers: impl Iterator<Item = u64>) -> String {
    Vec::from_iter(numbers.map(|number| format!("f{number}"))).join(",")
}

#[test]
fn the_output_is_an_order_file() {
    let traces =
        [(1, "main,a.c;init,run"), (1, "main,a.c;init,run,stop"), (3, "main,held_out,run")];
    let text = order(&traces, &["--num-test-traces=1"]).is_quiet().text();
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(
        lines[..2],
        ["# Ordered 4 functions", "# Total area under the page fault curve: 6.000000e+00"]
    );
    assert!(lines[2].starts_with("# Warning: Mach-O"));
    assert_eq!(lines[3..], ["main", "# a.c", "init", "run", "stop"]);
}

#[test]
fn the_heavier_of_two_opposite_traces_wins() {
    for length in [3, 40, 1000] {
        let (up, down) = (list(0..length), list((0..length).rev()));
        assert_eq!(names(order(&[(1000, &up), (1, &down)], &[])), up);
        assert_eq!(names(order(&[(1, &up), (1000, &down)], &[])), down);
    }
}

#[test]
fn functions_that_run_together_share_pages() {
    // Runs use two of eight features, and call each one's 32 functions in an order of their own.
    let feature =
        |id: u64, run: u64| (0..32).map(move |step| 8 * ((step * (2 * run + 1) + run) % 32) + id);
    let pairs = (0..8).flat_map(|a| (0..8).map(move |b| (a, b))).filter(|(a, b)| a != b);
    let traces: Vec<_> = (pairs.zip(0..))
        .map(|((a, b), run)| Trace {
            functions: feature(a, run).chain(feature(b, run)).collect(),
            weight: 1,
        })
        .collect();
    let (training, test) = traces.split_at(48);
    let best = (test.len() * (32 + 2 * 32)) as f64;
    assert!(page_fault_area(&arrange(training), test) <= 1.5 * best);
    assert!(page_fault_area(&Vec::from_iter(0..256), test) > 4.0 * best);
}

#[test]
fn threads_do_not_change_the_order() {
    let lists: Vec<_> =
        (1..30).map(|run| list((0..900).map(|step| (step * step + run * step) % 2003))).collect();
    let traces: Vec<_> = lists.iter().map(|names| (1, names.as_str())).collect();
    let single = order(&traces, &["-j", "1"]).text();
    assert_eq!(order(&traces, &["-j", "2"]).text(), single);
    assert_eq!(order(&traces, &["-j", "7"]).text(), single);
}

#[test]
fn what_cannot_be_ordered_is_reported() {
    order(&[(1, "a")], &["--num-test-traces=1"]).fails(&["traces: ", "expected: < 1, actual: 1"]);
    let run = order(&[(1, "a,unnamed,b")], &[]).warns(&["traces: 1 traced functions have no name"]);
    assert_eq!(names(run), "a,b");
    let scratch = Scratch::new();
    scratch.write("plain", "f\n1\n1\n1\n");
    scratch.write("samples", "f:1:1\n 1: 1\n");
    let text = scratch.run(&["order", "plain"]).warns(&["plain", "no temporal traces"]).text();
    assert!(text.starts_with("# Ordered 0 functions\n"));
    scratch.run(&["order", "samples"]).fails(&["samples", "a sample profile"]);
    scratch.run(&["order", "missing"]).fails(&["missing"]);
}

fn traces(weight: impl Strategy<Value = u64>) -> impl Strategy<Value = Vec<Trace>> {
    let trace = (prop::collection::vec(0..200u64, 0..150), weight);
    prop::collection::vec(trace.prop_map(|(functions, weight)| Trace { functions, weight }), 0..8)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_function_stands_once(traces in traces(prop_oneof![0..3u64, Just(u64::MAX)])) {
        let all: BTreeSet<_> = traces.iter().flat_map(|trace| trace.functions.clone()).collect();
        let mut order = arrange(&traces);
        order.sort_unstable();
        prop_assert_eq!(order, Vec::from_iter(all));
    }

    #[test]
    fn a_weight_acts_like_copies_in_any_order(traces in traces(1..5u64)) {
        let copies = |trace: &Trace| vec![Trace { weight: 1, ..trace.clone() }; trace.weight as usize];
        let copies: Vec<_> = traces.iter().rev().flat_map(copies).collect();
        let order = arrange(&traces);
        prop_assert_eq!(page_fault_area(&order, &copies), page_fault_area(&order, &traces));
        prop_assert_eq!(arrange(&copies), order);
    }
}
