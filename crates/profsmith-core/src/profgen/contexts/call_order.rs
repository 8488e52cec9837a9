//! The order in which the compiler visits functions: callers first, and in a cycle of calls, along
//! the most frequent ones.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::HashMap;
use rayon::prelude::*;

use super::{Contexts, call_count};
use crate::profgen::tree::{NameId, Names};
use crate::profgen::trie::ROOT;

/// For each function, its callees by name, with how often it calls them.
type Graph = Vec<Vec<(usize, u64)>>;

/// Calls that are no more frequent than `cold` are ignored.
pub fn top_down(contexts: &Contexts, names: &Names, cold: u64) -> Vec<NameId> {
    let mut functions: Vec<_> = (0..names.len() as NameId).collect();
    functions.sort_unstable_by_key(|&name| &names[name]);
    let mut rank = vec![0; names.len()];
    functions.iter().enumerate().for_each(|(place, &name)| rank[name as usize] = place);
    let rank = |node: u32| rank[contexts[node].name as usize];

    let calls = contexts.nodes().par_iter().enumerate().filter(|(_, node)| node.parent != ROOT);
    let calls = calls.map(|(number, node)| {
        let count = call_count(contexts, number as u32, names).unwrap_or(0);
        ((rank(node.parent), rank(number as u32)), count)
    });
    let mut weights = HashMap::<_, u64>::default();
    for (call, count) in calls.collect::<Vec<_>>() {
        let weight = weights.entry(call).or_default();
        *weight = weight.saturating_add(count);
    }
    let mut graph = vec![Vec::new(); names.len()];
    for ((caller, callee), weight) in weights.into_iter().filter(|it| cold == 0 || it.1 > cold) {
        graph[caller].push((callee, weight));
    }
    graph.iter_mut().for_each(|callees| callees.sort_unstable());
    let cycles = components(&graph).into_iter().rev();
    cycles.flat_map(|cycle| order_cycle(&graph, cycle)).map(|place| functions[place]).collect()
}

/// The strongly connected components, callees first, by Tarjan's algorithm.
fn components(graph: &Graph) -> Vec<Vec<usize>> {
    const NEW: usize = 0;
    const DONE: usize = usize::MAX;
    // An open function's number is its place in `open`, from 1.
    let mut numbers = vec![NEW; graph.len()];
    let (mut open, mut components) = (Vec::new(), Vec::new());
    // Each function on the way, its next callee, and the lowest number that it reaches.
    let mut way: Vec<(usize, usize, usize)> = Vec::new();
    for start in 0..graph.len() {
        let mut entering = (numbers[start] == NEW).then_some(start);
        loop {
            if let Some(function) = entering.take() {
                open.push(function);
                numbers[function] = open.len();
                way.push((function, 0, open.len()));
            }
            let Some((function, next, lowest)) = way.last_mut() else { break };
            if let Some(&(callee, _)) = graph[*function].get(*next) {
                *next += 1;
                match numbers[callee] {
                    NEW => entering = Some(callee),
                    number => *lowest = number.min(*lowest),
                }
                continue;
            }
            let (number, lowest) = (numbers[*function], *lowest);
            way.pop();
            if lowest == number {
                let component: Vec<_> = open.drain(number - 1..).rev().collect();
                component.iter().for_each(|&member| numbers[member] = DONE);
                components.push(component);
            } else if let Some(caller) = way.last_mut() {
                caller.2 = caller.2.min(lowest);
            }
        }
    }
    components
}

/// A topological order of the heaviest tree of calls that spans the cycle.
fn order_cycle(graph: &Graph, members: Vec<usize>) -> Vec<usize> {
    if members.len() == 1 {
        return members;
    }
    let places: HashMap<_, _> =
        members.iter().enumerate().map(|(place, &it)| (it, place)).collect();
    let mut calls = Vec::new();
    for (caller, &member) in members.iter().enumerate() {
        let inside = graph[member]
            .iter()
            .filter_map(|(callee, weight)| Some((*places.get(callee)?, *weight)));
        calls.extend(inside.map(|(callee, weight)| (caller, callee, weight)));
    }
    calls.sort_by_key(|call| Reverse(call.2));

    let mut groups: Vec<_> = (0..members.len()).collect();
    let (mut callees, mut waiting) = (vec![Vec::new(); members.len()], vec![0; members.len()]);
    for &(caller, callee, _) in &calls {
        let joined = (group_of(&mut groups, caller), group_of(&mut groups, callee));
        if joined.0 != joined.1 {
            groups[joined.0] = joined.1;
            callees[caller].push(callee);
            waiting[callee] += 1;
        }
    }
    let mut is_start: Vec<_> = waiting.iter().map(|&callers| callers == 0).collect();
    let callers = calls.iter().map(|call| call.0);
    let mut queue: VecDeque<_> = callers.filter(|&it| std::mem::take(&mut is_start[it])).collect();
    let mut order = Vec::new();
    while let Some(caller) = queue.pop_front() {
        order.push(members[caller]);
        callees[caller].sort_unstable_by_key(|&callee| members[callee]);
        for &callee in &callees[caller] {
            waiting[callee] -= 1;
            queue.extend((waiting[callee] == 0).then_some(callee));
        }
    }
    order
}

fn group_of(groups: &mut [usize], mut member: usize) -> usize {
    while groups[member] != member {
        groups[member] = groups[groups[member]];
        member = groups[member];
    }
    member
}
