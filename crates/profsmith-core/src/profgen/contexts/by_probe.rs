//! Contexts from pseudo probes: each call in a stack is expanded by its probe's inline tree.

use foldhash::HashMap;
use rayon::prelude::*;

use super::tail_calls::{KnownWays, TailCalls};
use super::{Body, Contexts};
use crate::profgen::code_map::{CodeMap, Site};
use crate::profgen::functions::Functions;
use crate::profgen::options::{ContextLimits, Options};
use crate::profgen::probe_table::{Placed, ProbeTable};
use crate::profgen::runs::{self, Counted, Sweep};
use crate::profgen::trace::Counts;
use crate::profgen::tree::{Call, ContextFinder, Names};
use crate::profgen::trie::{ROOT, Trie, shorten};
use crate::sample::{Attributes, Location};

/// Applies the limits to the call stacks, and joins those that are then the same.
pub fn shorten_stacks(counts: &mut Counts, limits: ContextLimits) {
    let trie = Trie::default();
    let depth = limits.depth.into_iter().chain(limits.stack_depth).min();
    counts.runs.par_chunk_by_mut(|a, b| a.0.context == b.0.context).for_each_init(
        || (trie.cursor(), Vec::new()),
        |(cursor, calls), runs| {
            counts.stacks.read(runs[0].0.context, calls);
            shorten(calls, limits.recursion, depth);
            let stack = cursor.find(calls.iter().copied());
            runs.iter_mut().for_each(|(run, _)| run.context = stack);
        },
    );
    counts.stacks = trie.finish();
    runs::consolidate(&mut counts.runs);
}

/// Gives each context the counts of its probes and calls. [`complete`] adds the zeros.
pub fn count<'a>(
    counts: &Counts,
    code: &CodeMap<'_>,
    table: &ProbeTable<'a>,
    functions: &Functions<'_, 'a>,
    names: &Names,
    options: &Options,
) -> Contexts {
    let trie = Trie::default();
    let tail_calls =
        options.tail_call_depth.map(|depth| TailCalls::new(&counts.runs, code, functions, depth));
    let batches = runs::batches(&counts.runs).into_par_iter().map(|batch| {
        let mut counter = Counter {
            table,
            functions,
            names,
            known_ways: tail_calls.as_ref().map(KnownWays::new),
            finder: ContextFinder::new(&trie, options.limits),
            stack: Vec::new(),
            callers: Vec::new(),
            expanded_for: None,
            known: HashMap::default(),
            bodies: Vec::new(),
        };
        let mut sweep = Sweep::default();
        for (stack, runs) in runs::by_context(batch) {
            counts.stacks.read(stack, &mut counter.stack);
            counter.add(runs, &mut sweep);
        }
        counter.bodies
    });
    let batches: Vec<_> = batches.collect();
    let mut contexts = Contexts::from_paths(trie.finish(), names);
    for (node, body) in batches.into_iter().flatten() {
        place(&mut contexts, node, body, names);
    }
    contexts
}

/// Adds the counts of one scope under one stack to its context.
fn place(contexts: &mut Contexts, node: u32, body: Box<Body>, names: &Names) {
    let (caller, call, name) =
        (contexts[node].parent, contexts[node].call, &names[contexts[node].name]);
    let attributes = body.samples.attributes;
    if attributes.contains(Attributes::WAS_INLINED) && caller != ROOT && body.samples.head > 0 {
        contexts.value_or_default(caller).add_inlined_calls(call, name, body.samples.head);
    }
    match &mut contexts[node].value {
        Some(known) => {
            known.samples.attributes |= attributes;
            // Counts that saturate are reported once, from the finished profile.
            known.absorb(name, *body);
        }
        empty => *empty = Some(body),
    }
}

struct Counter<'c, 'a> {
    table: &'c ProbeTable<'a>,
    functions: &'c Functions<'c, 'a>,
    names: &'c Names,
    known_ways: Option<KnownWays<'c>>,
    finder: ContextFinder<'c>,
    stack: Vec<Site>,
    /// The calls that lead from the stack to a function. The last tail calls depend on which.
    callers: Vec<Call>,
    /// That function, once `callers` are those of this stack.
    expanded_for: Option<Option<usize>>,
    /// Where in `bodies` each scope is, under this stack.
    known: HashMap<u32, usize>,
    bodies: Vec<(u32, Box<Body>)>,
}

impl Counter<'_, '_> {
    fn add(&mut self, runs: &[Counted], sweep: &mut Sweep) {
        let (table, names) = (self.table, self.names);
        self.known.clear();
        self.expanded_for = None;
        sweep.visit(
            runs::stretches(runs),
            &table.placed,
            |it| it.site,
            |probe, count| {
                if !probe.is_call && count > 0 {
                    let body = self.body(probe);
                    if body.unfilled.is_empty() {
                        body.unfilled.push(probe.scope);
                        // The first line stands in for a missing entry count, so it cannot wait.
                        body.samples.add_line(table.locations(probe.scope)[0], 0);
                    }
                    probe.add_count(&mut body.samples, count);
                }
            },
        );
        for (source, target, count) in runs::branches(runs) {
            let Some(call) = table.call_at(source) else { continue };
            let callee = self.functions.entries.get(&target);
            let samples = &mut self.body(call).samples;
            samples.add_line(Location::new(call.location.line, 0), count);
            samples.total = samples.total.saturating_add(count);
            if let Some(&callee) = callee {
                samples.add_call(call.location, &names[callee], count);
            }
        }
    }

    #[inline]
    fn body(&mut self, probe: &Placed) -> &mut Body {
        let index = match self.known.get(&probe.scope) {
            Some(&index) => index,
            None => self.new_body(probe),
        };
        &mut self.bodies[index].1
    }

    fn new_body(&mut self, probe: &Placed) -> usize {
        let function = self.functions.index_at(probe.site);
        if self.expanded_for.replace(function) != Some(function) {
            self.expand_stack(function);
        }
        self.finder.calls.clone_from(&self.callers);
        self.table.push_inline_calls(probe.scope, &mut self.finder.calls);
        let scope = self.table.scopes[probe.scope as usize];
        let mut body = Box::<Body>::default();
        if scope.caller.is_some() {
            body.samples.attributes = Attributes::WAS_INLINED;
        }
        self.known.insert(probe.scope, self.bodies.len());
        self.bodies.push((self.finder.find(scope.name), body));
        self.bodies.len() - 1
    }

    fn expand_stack(&mut self, leaf: Option<usize>) {
        let (table, calls) = (self.table, &mut self.callers);
        calls.clear();
        let mut push = |site: Site| match table.call_at(site) {
            Some(call) => {
                table.push_inline_calls(call.scope, calls);
                calls.push((
                    table.scopes[call.scope as usize].name,
                    Location::new(call.location.line, 0),
                ));
            }
            // The compiler cannot follow a context through a call that has lost its probe.
            None => calls.clear(),
        };
        for (depth, &site) in self.stack.iter().enumerate() {
            push(site);
            if let Some(ways) = &mut self.known_ways {
                let tail_calls = match self.stack.get(depth + 1) {
                    Some(&next) => ways.towards_site(site, next),
                    None => ways.towards_function(site, leaf),
                };
                tail_calls.iter().copied().for_each(&mut push);
            }
        }
    }
}

/// Gives every context its zero counts and its function's checksum.
pub fn complete(contexts: &mut Contexts, table: &ProbeTable<'_>, names: &Names) {
    contexts.nodes_mut().par_iter_mut().for_each(|node| {
        if let Some(body) = &mut node.value {
            table.fill_zeros(&mut body.samples, std::mem::take(&mut body.unfilled));
            body.samples.checksum = table.checksum(names.guid(node.name));
        }
    });
}
