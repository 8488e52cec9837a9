//! How many bytes of code a function has in each place that it was inlined.

use foldhash::HashMap;

use super::Contexts;
use crate::names::guid;
use crate::profgen::functions::Functions;
use crate::profgen::line_table::LineTable;
use crate::profgen::probe_table::ProbeTable;
use crate::profgen::tree::{Names, Scope, Tree, inline_calls};
use crate::profgen::trie::ROOT;
use crate::sample::Location;

/// The tree leads from callees to callers, so that a context finds its longest known suffix.
#[derive(Default)]
pub struct Sizes(Tree<u32>);

impl Sizes {
    pub fn new(
        functions: &Functions<'_, '_>,
        lines: &LineTable,
        probes: Option<&ProbeTable<'_>>,
        names: &Names,
    ) -> Self {
        let mut by_scope = vec![0u32; lines.scopes.len()];
        for piece in functions.profiled().flat_map(|(_, function)| &function.pieces) {
            let rest = lines.starting_at(piece.start);
            for instruction in rest.iter().take_while(|it| it.site < piece.end) {
                let size = &mut by_scope[instruction.scope as usize];
                *size = size.saturating_add(instruction.length);
            }
        }
        let mut sizes = Self::default();
        for (scope, size) in by_scope.into_iter().enumerate().filter(|&(_, size)| size > 0) {
            sizes.add(&lines.scopes, scope as u32, size, names);
        }
        if let Some(table) = probes {
            sizes.add_vanished(functions, table, names);
        }
        sizes
    }

    fn add(&mut self, scopes: &[Scope], scope: u32, size: u32, names: &Names) {
        let leaf = (Location::default(), scopes[scope as usize].name);
        let callers = inline_calls(scopes, scope).map(|(name, call)| (call, name));
        let node = self.0.descendant_or_new([leaf].into_iter().chain(callers), names);
        let total = self.0.value_or_default(node);
        *total = total.saturating_add(size);
    }

    /// An inlinee that has probes but no code is known to cost nothing.
    fn add_vanished(
        &mut self,
        functions: &Functions<'_, '_>,
        table: &ProbeTable<'_>,
        names: &Names,
    ) {
        let roots: HashMap<_, _> =
            table.probes.roots().map(|root| (table.probes.node(root).guid, root)).collect();
        for &root in functions.profiled().filter_map(|(name, _)| roots.get(&guid(name))) {
            for (_, scope) in table.probes.walk(root).filter(|it| !table.locations(it.1).is_empty())
            {
                self.add(&table.scopes, scope, 0, names);
            }
        }
    }

    /// The size under the most of the context's callers, or else under any others.
    pub fn of(&self, contexts: &Contexts, context: u32, names: &Names) -> u32 {
        let (mut node, mut size, mut call) = (ROOT, None, Location::default());
        for frame in contexts.ancestry(context) {
            let Some(next) = self.0.child(node, (call, frame.name), names) else { break };
            (node, size, call) = (next, self.0[next].value.or(size), frame.call);
        }
        let mut others = std::iter::successors(Some(node), |&node| self.0.children(node).next());
        size.or_else(|| others.find_map(|node| self.0[node].value)).unwrap_or(0)
    }
}
