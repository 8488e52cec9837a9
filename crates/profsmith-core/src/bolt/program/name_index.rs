//! Finds functions by name.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::symbols::Symbols;

/// Where a name is in the [`Symbols`].
#[derive(Clone, Copy)]
enum Place {
    Function { index: u32, name: u32 },
    Inner(u32),
}

impl Place {
    fn name(self, symbols: &Symbols) -> &[u8] {
        match self {
            Self::Function { index, name } => {
                &symbols.functions[index as usize].names[name as usize]
            }
            Self::Inner(index) => &symbols.inner[index as usize].1,
        }
    }
}

pub struct NameIndex {
    places: HashTable<Place>,
    hasher: RandomState,
}

impl NameIndex {
    pub fn new(symbols: &Symbols) -> Self {
        let starts = (0..).zip(&symbols.functions).flat_map(|(index, function)| {
            (0..function.names.len() as u32).map(move |name| Place::Function { index, name })
        });
        let all = starts.chain((0..symbols.inner.len() as u32).map(Place::Inner));
        let mut places = HashTable::with_capacity(all.clone().count());
        let hasher = RandomState::default();
        let hash = |place: &Place| hasher.hash_one(place.name(symbols));
        for place in all {
            let is_same = |other: &Place| other.name(symbols) == place.name(symbols);
            places.entry(hash(&place), is_same, hash).insert(place);
        }
        Self { places, hasher }
    }

    /// The function that has a name, and the offset in it that the name stands for.
    pub fn find(&self, symbols: &Symbols, name: &[u8]) -> Option<(usize, u64)> {
        match *self.places.find(self.hasher.hash_one(name), |place| place.name(symbols) == name)? {
            Place::Function { index, .. } => Some((index as usize, 0)),
            Place::Inner(index) => symbols.locate(symbols.inner[index as usize].0),
        }
    }
}
