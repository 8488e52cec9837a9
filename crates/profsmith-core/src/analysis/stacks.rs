//! A profile's call stacks, as a tree of functions.

use foldhash::HashMap;

use super::profile::{Data, Profile};
use super::view::{View, inlinees};
use crate::memprof::{Allocation, HeapProfile};
use crate::sample::{Samples, Symbol};

/// A function under one chain of callers.
#[derive(Clone, Copy, Default)]
pub(super) struct Node {
    /// The caller, which comes earlier.
    pub parent: u32,
    /// An index into the view.
    pub function: u32,
    /// The weight of the function itself.
    pub weight: u64,
}

/// The first node is the root, and has no function.
pub(super) struct Tree {
    pub nodes: Vec<Node>,
    /// Most nodes come right after their parent. These are the others.
    branches: HashMap<(u32, u32), u32>,
}

impl Tree {
    /// In a profile without stacks, each function stands alone.
    pub fn new<'a>(profile: &'a Profile<'_>, view: &mut View<'a>) -> Self {
        let mut tree = Self { nodes: vec![Node::default()], branches: HashMap::default() };
        match &profile.data {
            Data::Samples(profile) => {
                for (context, samples) in profile.iter() {
                    let callers = context.callers.iter();
                    let parent = callers.fold(0, |at, it| tree.child(at, view.sampled(&it.name)));
                    tree.add_samples(parent, &context.name, samples, view);
                }
            }
            Data::Heap(heap, contexts) => tree.add_heap(heap, contexts, &view.frames(heap)),
            Data::Counters(_) | Data::Bolt(_) => {
                let functions = (0..).zip(&view.functions).filter(|(_, it)| it.weight != 0);
                tree.nodes.extend(functions.map(|(function, it)| Node {
                    parent: 0,
                    function,
                    weight: it.weight,
                }));
            }
        }
        tree
    }

    fn child(&mut self, parent: u32, function: u32) -> u32 {
        let (next, new) = (parent + 1, self.nodes.len() as u32);
        let node = match self.nodes.get(next as usize) {
            None => new,
            Some(node) if (node.parent, node.function) == (parent, function) => next,
            Some(_) => *self.branches.entry((parent, function)).or_insert(new),
        };
        if node == new {
            self.nodes.push(Node { parent, function, weight: 0 });
        }
        node
    }

    fn add(&mut self, node: u32, weight: u64) {
        let sum = &mut self.nodes[node as usize].weight;
        *sum = sum.saturating_add(weight);
    }

    fn add_samples<'a>(
        &mut self,
        parent: u32,
        name: &'a Symbol,
        samples: &'a Samples,
        view: &mut View<'a>,
    ) {
        let node = self.child(parent, view.sampled(name));
        samples.lines().iter().for_each(|line| self.add(node, line.count));
        inlinees(samples).for_each(|it| self.add_samples(node, &it.name, &it.samples, view));
    }

    fn add_heap(&mut self, heap: &HeapProfile, contexts: &[Allocation], functions: &[u32]) {
        // Neighbours mostly share their outer frames, which then need no lookup.
        let (mut frames, mut path) = (Vec::new(), Vec::new());
        for context in contexts {
            frames.clear();
            frames.extend(heap.stacks.frame_indexes(context.stack).map(|frame| functions[frame]));
            frames.reverse();
            let is_shared =
                |&(&node, &function): &(&u32, &u32)| self.nodes[node as usize].function == function;
            path.truncate(path.iter().zip(&frames).take_while(is_shared).count());
            for &function in &frames[path.len()..] {
                path.push(self.child(path.last().copied().unwrap_or(0), function));
            }
            path.last().into_iter().for_each(|&leaf| self.add(leaf, context.stats.bytes()));
        }
    }

    /// The functions of a node and its callers, innermost first.
    pub fn stack(&self, node: u32) -> impl Iterator<Item = u32> {
        let nodes = std::iter::successors(Some(node), |&at| Some(self.nodes[at as usize].parent));
        nodes.take_while(|&at| at != 0).map(|at| self.nodes[at as usize].function)
    }

    /// The weight of each node with all that it calls.
    pub fn totals(&self) -> Vec<u64> {
        let mut totals: Vec<_> = self.nodes.iter().map(|node| node.weight).collect();
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let parent = node.parent as usize;
            totals[parent] = totals[parent].saturating_add(totals[index]);
        }
        totals
    }
}
