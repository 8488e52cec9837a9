//! Finds the frames that tail calls removed from a stack, where only one way leads there.

use std::collections::{BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};

use crate::binary::code::Flow;
use crate::profgen::code_map::{CodeMap, Site};
use crate::profgen::functions::Functions;
use crate::profgen::runs::{self, Counted};

/// A tail call, and the function that it enters.
type Step = (Site, usize);

/// The calls that the trace shows.
pub struct TailCalls<'t> {
    function_at: Box<dyn Fn(Site) -> Option<usize> + Sync + 't>,
    /// The functions that each call entered.
    callees: HashMap<Site, BTreeSet<usize>>,
    /// The tail calls that each function made.
    steps: HashMap<usize, BTreeSet<Step>>,
    tail_called: HashSet<usize>,
    longest: usize,
}

impl<'t> TailCalls<'t> {
    pub fn new(
        runs: &[Counted],
        code: &CodeMap<'_>,
        functions: &'t Functions<'_, '_>,
        longest: usize,
    ) -> Self {
        let (callees, steps, tail_called) = Default::default();
        let function_at = Box::new(|site| functions.index_at(site));
        let mut calls = Self { function_at, callees, steps, tail_called, longest };
        let branches: HashSet<_> =
            runs::branches(runs).map(|(source, target, _)| (source, target)).collect();
        for (source, target) in branches {
            let Some((from, to)) = functions.piece_at(source).zip(functions.piece_at(target))
            else {
                continue;
            };
            let mark = code.mark(source);
            if mark.is(Flow::Call) {
                calls.callees.entry(source).or_default().insert(to.1);
            } else if mark.is(Flow::Jump) && from.1 != to.1
                || mark.is(Flow::IndirectJump) && from != to
            {
                calls.steps.entry(from.1).or_default().insert((source, to.1));
                calls.tail_called.insert(to.1);
            }
        }
        calls
    }

    fn steps_from(&self, function: usize) -> impl Iterator<Item = Step> {
        self.steps.get(&function).into_iter().flatten().copied()
    }

    /// The shortest way to `goal` that starts with one of `first`, has at most `longest` more
    /// steps, and enters none of `closed`.
    fn search(
        &self,
        first: impl Iterator<Item = Step>,
        goal: usize,
        longest: usize,
        closed: &[Step],
    ) -> Option<Vec<Step>> {
        let mut queue: VecDeque<_> = first.map(|step| (step, None, 0)).collect();
        let mut reached: HashMap<_, _> =
            closed.iter().map(|&step| (step.1, (step, None))).collect();
        while let Some((step, previous, length)) = queue.pop_front() {
            if reached.contains_key(&step.1) {
                continue;
            }
            reached.insert(step.1, (step, previous));
            if step.1 == goal {
                let back = std::iter::successors(reached.get(&goal), |it| reached.get(&it.1?));
                let mut way: Vec<_> = back.map(|it| it.0).collect();
                way.reverse();
                return Some(way);
            }
            if length < longest {
                queue.extend(self.steps_from(step.1).map(|next| (next, Some(step.1), length + 1)));
            }
        }
        None
    }

    /// The tail calls between `call` and `goal`, if there is just one way without a loop.
    fn only_way(&self, call: Site, goal: usize) -> Option<Vec<Site>> {
        let callees = self.callees.get(&call).filter(|callees| !callees.contains(&goal))?;
        let first = || callees.iter().map(|&callee| (call, callee));
        let way = self.search(first(), goal, self.longest, &[])?;
        for (length, &taken) in way.iter().enumerate() {
            let steps: Vec<_> = match way[..length].last() {
                Some(&(_, function)) => self.steps_from(function).collect(),
                None => first().collect(),
            };
            let others = steps.into_iter().filter(|&step| step != taken);
            if self.search(others, goal, self.longest - length, &way[..length]).is_some() {
                return None;
            }
        }
        Some(way[1..].iter().map(|step| step.0).collect())
    }
}

/// One thread's memory of the ways that it has looked for.
pub struct KnownWays<'p> {
    calls: &'p TailCalls<'p>,
    functions: HashMap<Site, Option<usize>>,
    known: HashMap<(Site, usize), Vec<Site>>,
}

impl<'p> KnownWays<'p> {
    pub fn new(calls: &'p TailCalls<'p>) -> Self {
        Self { calls, functions: HashMap::default(), known: HashMap::default() }
    }

    pub fn towards_site(&mut self, call: Site, site: Site) -> &[Site] {
        let function =
            *self.functions.entry(site).or_insert_with(|| (self.calls.function_at)(site));
        self.towards_function(call, function)
    }

    pub fn towards_function(&mut self, call: Site, function: Option<usize>) -> &[Site] {
        let Some(goal) = function.filter(|it| self.calls.tail_called.contains(it)) else {
            return &[];
        };
        self.known
            .entry((call, goal))
            .or_insert_with(|| self.calls.only_way(call, goal).unwrap_or_default())
    }
}
