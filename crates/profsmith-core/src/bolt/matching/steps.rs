//! The steps of matching. Each sees only what those before it left unpaired.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::evidence::{Evidence, Standard};
use super::names::NameKeys;
use super::{Step, has_hash};
use crate::bolt::program::Program;
use crate::bolt::yaml;

/// How often the call graph is consulted; each round reaches one call further.
const MAX_ROUNDS: usize = 64;

/// A function with fewer blocks may share its hash by chance.
const DISTINCTIVE_BLOCKS: u32 = 4;

/// "Old" functions are those of the profile, and "new" ones those of the binary.
pub struct Pairing<'a> {
    pub olds: &'a [yaml::Function],
    pub program: &'a Program<'a>,
    pub targets: Vec<Option<(usize, Step)>>,
    pub is_taken: Vec<bool>,
    /// The old functions still to be paired, with their keys.
    pub open: Vec<(usize, NameKeys)>,
    /// The keys of each name of each new function.
    pub new_keys: Vec<Vec<NameKeys>>,
}

/// What an old function has been paired with.
pub enum Partner {
    Found(usize, Step),
    Ambiguous,
    Missing,
}

pub fn pair<'a>(olds: &'a [yaml::Function], program: &'a Program<'a>) -> Vec<Partner> {
    let (targets, is_taken) = (vec![None; olds.len()], vec![false; program.function_count()]);
    let mut pairing =
        Pairing { olds, program, targets, is_taken, open: Vec::new(), new_keys: Vec::new() };
    pairing.by_exact_name();
    let leaders = pairing.open_the_rest();
    let ambiguous =
        if pairing.open.is_empty() { HashSet::default() } else { pairing.by_resemblance() };
    let partner = |leader: usize| match pairing.targets[leader] {
        Some((function, step)) => Partner::Found(function, step),
        None if ambiguous.contains(&leader) => Partner::Ambiguous,
        None => Partner::Missing,
    };
    leaders.into_iter().map(partner).collect()
}

impl Pairing<'_> {
    pub fn accept(&mut self, pairs: impl IntoIterator<Item = (usize, usize)>, step: Step) {
        for (old, new) in pairs {
            (self.targets[old], self.is_taken[new]) = (Some((new, step)), true);
        }
        self.open.retain(|&(old, _)| self.targets[old].is_none());
    }

    /// Also pairs by name alone the functions that have no hash.
    fn by_exact_name(&mut self) {
        let pairs = self.olds.par_iter().enumerate().filter_map(|(index, old)| {
            let (new, _) = self.program.find(old.symbol())?;
            (self.program.graph(new).is_none() || has_hash(old, self.program, new))
                .then_some((index, new))
        });
        self.accept(pairs.collect::<Vec<_>>(), Step::NameAndHash);
    }

    /// Of several versions under one name, one is paired for all. Gives that one for each.
    fn open_the_rest(&mut self) -> Vec<usize> {
        let mut by_name = HashMap::default();
        let (paired, rest): (Vec<_>, Vec<_>) =
            (0..self.olds.len()).partition(|&old| self.targets[old].is_some());
        for &old in paired.iter().chain(&rest) {
            by_name.entry(self.olds[old].symbol()).or_insert(old);
        }
        let leaders: Vec<_> = self.olds.iter().map(|old| by_name[old.symbol()]).collect();
        let open = rest.into_par_iter().filter(|&old| leaders[old] == old);
        self.open = open.map(|old| (old, NameKeys::of(self.olds[old].symbol()))).collect();
        leaders
    }

    /// Runs the later steps, and gives the old functions that have equal candidates.
    fn by_resemblance(&mut self) -> HashSet<usize> {
        let functions = (0..self.program.function_count()).into_par_iter();
        self.new_keys = functions.map(|new| NameKeys::of_all(self.program.names(new))).collect();
        self.accept(self.unique(|keys| keys.private, true), Step::LtoName);

        // Where the full name is still there, another instance of a generic function is no match.
        let full_names = self.free_names(|keys| keys.private);
        let mut pairs = self.unique(|keys| keys.stem, true);
        pairs.retain(|&(old, _)| !full_names.contains(&self.keys(old).private));
        self.accept(pairs, Step::RustName);
        self.by_unique_hash();

        // A name that only one function on each side has outweighs the call graph, and feeds it.
        self.accept(self.unique(|keys| keys.private, false), Step::NameAlone);
        let evidence = Evidence::new(self);
        let mut ambiguous = HashSet::default();
        for _ in 0..MAX_ROUNDS {
            let standards =
                [Standard::CallSite, Standard::Neighbour, Standard::Name, Standard::Merged];
            let found = standards.into_iter().find_map(|standard| {
                let (pairs, tied) = evidence.weigh(self, standard);
                ambiguous.extend(tied);
                (!pairs.is_empty()).then_some((pairs, standard))
            });
            let Some((pairs, standard)) = found else { break };
            self.accept(
                pairs,
                if standard == Standard::Name { Step::NameAlone } else { Step::CallGraph },
            );
        }
        ambiguous
    }

    /// The keys of an open function.
    fn keys(&self, old: usize) -> NameKeys {
        self.open[self.open.partition_point(|&(open, _)| open < old)].1
    }

    pub fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.is_taken.len()).filter(|&new| !self.is_taken[new])
    }

    fn free_names(&self, key: fn(&NameKeys) -> u64) -> HashSet<u64> {
        self.free().flat_map(|new| &self.new_keys[new]).map(key).collect()
    }

    /// A name that points elsewhere gives way only to a hash that cannot be chance.
    fn by_unique_hash(&mut self) {
        let new_stems = self.free_names(|keys| keys.stem);
        let old_stems: HashSet<_> = self.open.iter().map(|(_, keys)| keys.stem).collect();
        let mut pairs = self.unique(|_| 0, true);
        pairs.retain(|&(old, new)| {
            let (stem, mut stems) =
                (self.keys(old).stem, self.new_keys[new].iter().map(|keys| keys.stem));
            let is_contested =
                new_stems.contains(&stem) || stems.clone().any(|stem| old_stems.contains(&stem));
            !is_contested
                || self.olds[old].block_count >= DISTINCTIVE_BLOCKS
                    && stems.all(|other| other != stem)
        });
        self.accept(pairs, Step::UniqueHash);
    }

    /// The pairs that alone on either side have their key, together with their hash if `hashed`.
    fn unique(&self, key: fn(&NameKeys) -> u64, hashed: bool) -> Vec<(usize, usize)> {
        /// The one function on each side, or `SEVERAL`.
        type Sides = [Option<usize>; 2];
        const SEVERAL: usize = usize::MAX;
        let note = |side: &mut Option<usize>, at| {
            *side = Some(if side.is_none_or(|one| one == at) { at } else { SEVERAL })
        };
        let mut groups = HashMap::<(u64, u64), Sides>::default();
        for (old, keys) in &self.open {
            let hash = if hashed { self.olds[*old].hash } else { 0 };
            note(&mut groups.entry((key(keys), hash)).or_default()[0], *old);
        }
        let wanted: HashSet<_> = groups.keys().map(|&(key, _)| key).collect();
        let candidates: Vec<_> = self
            .free()
            .filter(|&new| self.new_keys[new].iter().any(|keys| wanted.contains(&key(keys))))
            .collect();
        let old_hashes: HashSet<_> = groups.keys().map(|&(_, hash)| hash).collect();
        let hashes_of = |&new: &usize| {
            if hashed {
                let is_right = |hash: &u64| old_hashes.contains(hash);
                self.program.fingerprint_of_candidate(new, is_right).map(|f| f.hashes)
            } else {
                Some(Default::default())
            }
        };
        let hashes: Vec<_> = candidates.par_iter().map(hashes_of).collect();
        for (new, hashes) in candidates.into_iter().zip(hashes) {
            for hash in hashes.iter().flat_map(|hashes| hashes.chunk_by(u64::eq)) {
                for keys in &self.new_keys[new] {
                    groups.entry((key(keys), hash[0])).and_modify(|sides| note(&mut sides[1], new));
                }
            }
        }
        let pairs = groups.into_values().filter_map(|[old, new]| old.zip(new));
        pairs.filter(|&(old, new)| old != SEVERAL && new != SEVERAL).collect()
    }
}
