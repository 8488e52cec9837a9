//! Pairs the functions that vanished with those that appeared.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::label::split;

/// A name, and the hash of the function's code if the profile has one.
pub(super) type Identity<'a> = (&'a [u8], Option<u64>);

/// For each of `vanished`, its position in `appeared` if it seems to be there under another name.
/// `kept` has the hashes of the other functions: one that they have too proves nothing alone.
pub(super) fn find(
    vanished: &[Identity<'_>],
    appeared: &[Identity<'_>],
    kept: impl Iterator<Item = u64>,
) -> Vec<Option<usize>> {
    if vanished.is_empty() || appeared.is_empty() {
        return vec![None; vanished.len()];
    }
    let keys = |side: &[Identity<'_>]| -> Vec<_> {
        side.par_iter().map(|&(name, hash)| (stem(name), hash)).collect()
    };
    let mut pairing = Pairing {
        sides: [keys(vanished), keys(appeared)],
        targets: vec![None; vanished.len()],
        is_taken: vec![false; appeared.len()],
    };
    let common: HashSet<_> = kept.collect();
    // The instances of a generic function may agree in both, and are then paired in order.
    pairing.pair(false, |stem, hash| Some((stem, hash.unwrap_or(0))));
    pairing.pair(true, |stem, _| Some((stem, 0)));
    pairing.pair(true, |_, hash| Some((0, hash.filter(|it| *it != 0 && !common.contains(it))?)));
    pairing.targets
}

struct Pairing {
    sides: [Vec<(u64, Option<u64>)>; 2],
    targets: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl Pairing {
    fn pair(&mut self, only_unique: bool, key: impl Fn(u64, Option<u64>) -> Option<(u64, u64)>) {
        let mut groups = HashMap::<_, [Vec<usize>; 2]>::default();
        for (old, &(stem, hash)) in self.sides[0].iter().enumerate() {
            if let (None, Some(key)) = (self.targets[old], key(stem, hash)) {
                groups.entry(key).or_default()[0].push(old);
            }
        }
        for (new, &(stem, hash)) in self.sides[1].iter().enumerate() {
            let group = key(stem, hash).and_then(|key| groups.get_mut(&key));
            if let (false, Some(group)) = (self.is_taken[new], group) {
                group[1].push(new);
            }
        }
        for [olds, news] in groups.into_values() {
            if !only_unique || (olds.len(), news.len()) == (1, 1) {
                for (old, new) in olds.into_iter().zip(news) {
                    (self.targets[old], self.is_taken[new]) = (Some(new), true);
                }
            }
        }
    }
}

/// A hash of what outlasts a build: the identifiers in a symbol, without its file, its suffixes
/// and Rust's hashes. This is many times faster than demangling.
fn stem(name: &[u8]) -> u64 {
    let symbol = split(name).1;
    let is_rust_v0 = symbol.starts_with(b"_R");
    let mut hasher = FixedState::default().build_hasher();
    let mut rest = symbol;
    if !is_rust_v0 && !symbol.starts_with(b"_Z") {
        hasher.write(symbol.split(|&byte| byte == b'.').next().unwrap_or(symbol));
        rest = b"";
    }
    loop {
        let skipped = match rest {
            [] | [b'.', ..] => return hasher.finish(),
            // A crate's hash, or a back-reference, which moves with the length of that hash.
            [b'C', b's', ..] | [b'B', ..] if is_rust_v0 => {
                memchr::memchr(b'_', rest).unwrap_or(0) + 1
            }
            [b'1'..=b'9', ..] => {
                let digits = rest.iter().take(6).take_while(|byte| byte.is_ascii_digit());
                let (start, length) = digits
                    .fold((0, 0), |(at, sum), digit| (at + 1, sum * 10 + (digit - b'0') as usize));
                let identifier = &rest[start..rest.len().min(start + length)];
                if !matches!(identifier, [b'h', hash @ ..] if hash.len() == 16 && hash.iter().all(u8::is_ascii_hexdigit))
                {
                    hasher.write(identifier);
                }
                start + identifier.len()
            }
            _ => 1,
        };
        rest = &rest[skipped..];
    }
}

#[cfg(test)]
mod tests {
    use super::stem;

    #[test]
    fn a_stem_outlasts_files_suffixes_signatures_and_rust_hashes() {
        let families: [&[&str]; 5] = [
            &["f", "a.c;f", "b/a.c:f", "f.llvm.12", "f/1"],
            &["_ZN1a5parseEi", "_ZN1a5parseEPKc", "_ZN1a5parseEi.__uniq.77"],
            &["_ZN1a5printEi"],
            &["_ZN2rg4main17h0123456789abcdefE", "rg.1-cgu.0;_ZN2rg4main17hfedcba9876543210E"],
            &["_RINvCs1a2B_2rg3runNtB2_3ArgE", "_RINvCs99zz7x_2rg3runNtB4_3ArgE"],
        ];
        let all = || (0..).zip(families).flat_map(|(at, names)| names.iter().map(move |n| (at, n)));
        for ((ours, a), (theirs, b)) in all().flat_map(|a| all().map(move |b| (a, b))) {
            assert_eq!(stem(a.as_bytes()) == stem(b.as_bytes()), ours == theirs, "{a} {b}");
        }
    }
}
