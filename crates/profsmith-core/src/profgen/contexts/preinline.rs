//! Decides, for the whole program, what the compiler will inline. Every other context is merged
//! into its function's own, which the compiler could not do across modules.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::sizes::Sizes;
use super::{Contexts, call_count, call_order};
use crate::Notice;
use crate::profgen::options::Preinliner;
use crate::profgen::tree::{NameId, Names};
use crate::profgen::trie::ROOT;
use crate::sample::{Attributes, Location};

pub struct Inliner<'i> {
    pub contexts: &'i mut Contexts,
    pub names: &'i Names,
    pub settings: &'i Preinliner,
    /// Without them, a context's size is its number of lines.
    pub sizes: Option<Sizes>,
    /// The counts up to which a call is cold, and from which it is as hot as can be.
    pub cold: u64,
    pub hottest: u64,
}

/// The greatest is inlined first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    is_free: bool,
    count: u64,
    size: Reverse<u32>,
    guid: u64,
    node: Unordered,
}

/// Leaves ties to the heap, which settles them as LLVM's does.
struct Unordered(u32);

impl Ord for Unordered {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl PartialOrd for Unordered {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Unordered {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Unordered {}

impl Inliner<'_> {
    pub fn run(mut self) -> Vec<Notice> {
        let (order, mut by_name) = rayon::join(
            || call_order::top_down(self.contexts, self.names, self.cold),
            || self.contexts_by_name(),
        );
        let mut inlined = vec![false; self.contexts.nodes().len()];
        let (mut moved, mut notices) = (HashMap::default(), Vec::new());
        for name in order {
            for mut node in std::mem::take(&mut by_name[name as usize]) {
                while let Some(&next) = moved.get(&node) {
                    node = next;
                }
                let context = &self.contexts[node];
                if context.value.is_some() && context.parent != ROOT && !inlined[node as usize] {
                    self.promote(node, &mut moved, &mut notices);
                }
            }
            self.inline_into(name, &mut inlined);
        }
        notices
    }

    /// The contexts of each function that have samples, shortest first.
    fn contexts_by_name(&self) -> Vec<Vec<u32>> {
        let mut by_name = vec![Vec::new(); self.names.len()];
        for node in self.contexts.breadth_first() {
            let context = &self.contexts[node];
            by_name[context.name as usize].extend(context.value.as_ref().map(|_| node));
        }
        by_name
    }

    /// Merges a context and all below it into its function's own. Samples that meet no others in
    /// their new node are noted in `moved`.
    fn promote(&mut self, node: u32, moved: &mut HashMap<u32, u32>, notices: &mut Vec<Notice>) {
        self.contexts.detach(node, self.names);
        let origin = self.contexts[node].place();
        let mut pending = vec![(node, ROOT)];
        while let Some((from, parent)) = pending.pop() {
            // Where recursion was compressed, the repeated call leaves an entry count and nothing
            // else. LLVM does not add that to the function's own.
            let (_, edge) = self.contexts[from].place();
            if (parent, edge) == origin && self.is_bare(from) {
                self.contexts[from].value = None;
                continue;
            }
            let Some(to) = self.contexts.attach(from, parent, self.names) else { continue };
            pending.extend(self.contexts.detach_children(from).map(|child| (child, to)));
            let Some(body) = self.contexts[from].value.take() else { continue };
            let name = &self.names[self.contexts[to].name];
            match &mut self.contexts[to].value {
                Some(known) => {
                    if body.samples.attributes.contains(Attributes::SHOULD_INLINE) {
                        known.samples.attributes |= Attributes::SHOULD_INLINE;
                    }
                    notices.extend(known.absorb(name, *body));
                }
                empty => {
                    *empty = Some(body);
                    moved.insert(from, to);
                }
            }
        }
    }

    fn is_bare(&self, node: u32) -> bool {
        let mut bodies = self.contexts[node].value.iter();
        self.contexts.children(node).next().is_none()
            && bodies.all(|it| it.samples.lines().is_empty())
    }

    fn size(&self, node: u32) -> u32 {
        match &self.sizes {
            Some(sizes) => sizes.of(self.contexts, node, self.names),
            None => {
                self.contexts[node].value.as_ref().map_or(0, |it| it.samples.lines().len() as u32)
            }
        }
    }

    fn inline_into(&mut self, name: NameId, inlined: &mut [bool]) {
        let base = self.contexts.child(ROOT, (Location::default(), name), self.names);
        let Some(base) = base.filter(|&base| self.contexts[base].value.is_some()) else { return };
        let mut size = self.size(base);
        let Preinliner { growth, least_limit, most_limit, .. } = *self.settings;
        let limit = size.saturating_mul(growth).min(most_limit).max(least_limit);
        let mut queue = BinaryHeap::new();
        self.offer_callees(base, &mut queue);
        while size < limit
            && let Some(candidate) = queue.pop()
        {
            let attributes = self.contexts.value_or_default(candidate.node.0).samples.attributes;
            if self.should_inline(&candidate, attributes.contains(Attributes::WAS_INLINED)) {
                self.contexts.value_or_default(candidate.node.0).samples.attributes |=
                    Attributes::SHOULD_INLINE;
                inlined[candidate.node.0 as usize] = true;
                size = size.saturating_add(candidate.size.0);
                self.offer_callees(candidate.node.0, &mut queue);
            }
        }
    }

    fn offer_callees(&self, caller: u32, queue: &mut BinaryHeap<Candidate>) {
        for node in self.contexts.children(caller) {
            let Some(count) = call_count(self.contexts, node, self.names) else { continue };
            let (size, guid) = (self.size(node), self.names.guid(self.contexts[node].name));
            queue.push(Candidate {
                is_free: size == 0,
                count,
                size: Reverse(size),
                guid,
                node: Unordered(node),
            });
        }
    }

    fn should_inline(&self, candidate: &Candidate, was_inlined: bool) -> bool {
        let Preinliner { replays, hot_size, cold_size, previous_bonus, .. } = *self.settings;
        if replays {
            return was_inlined;
        }
        if candidate.count <= self.cold {
            return candidate.size.0 < cold_size;
        }
        let above_cold = |count: u64| count as f64 - self.cold as f64;
        let hotness = (above_cold(candidate.count) / above_cold(self.hottest).max(0.0)).min(1.0);
        let largest = (f64::from(hot_size) * hotness * 100.0 + f64::from(cold_size) + 1.0) as u32;
        candidate.size.0 < largest.saturating_mul(if was_inlined { previous_bonus } else { 1 })
    }
}
