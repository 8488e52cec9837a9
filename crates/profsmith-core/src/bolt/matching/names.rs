//! The parts of a function's name that outlast a build.

use std::borrow::Cow;

use bstr::ByteSlice;
use xxhash_rust::xxh3::xxh3_64;

/// Hashes of a name with less and less of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NameKeys {
    /// Without the numbers that BOLT, LTO and cloning passes append.
    pub private: u64,
    /// Also without Rust's hashes.
    pub stem: u64,
}

impl NameKeys {
    pub fn of(name: &[u8]) -> Self {
        Self::of_symbol(without_local_suffix(name))
    }

    fn of_symbol(symbol: &[u8]) -> Self {
        let name = without_numbers(symbol);
        let private = xxh3_64(&name);
        Self { private, stem: without_rust_hashes(&name).map_or(private, |stem| xxh3_64(&stem)) }
    }

    /// The keys of a function's names. Those of a local one differ only in its file.
    pub fn of_all<'a>(names: impl Iterator<Item = &'a [u8]>) -> Vec<Self> {
        let mut last = None;
        let distinct = names.map(without_local_suffix).filter(|&it| last.replace(it) != Some(it));
        distinct.map(Self::of_symbol).collect()
    }
}

fn is_number(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

/// `f` for `f/1` or `f/file.c/1`.
fn without_local_suffix(name: &[u8]) -> &[u8] {
    match (name.find_byte(b'/'), name.rfind_byte(b'/')) {
        (Some(first), Some(last)) if is_number(&name[last + 1..]) => &name[..first],
        _ => name,
    }
}

/// `f` for `f.llvm.123`, which is the same function; but `f.constprop` for `f.constprop.0`.
fn without_numbers(name: &[u8]) -> Cow<'_, [u8]> {
    // Without an early exit, the compiler tests many bytes at once.
    let pairs = name.iter().zip(name.get(1..).unwrap_or_default());
    if !pairs.fold(false, |found, (&dot, next)| found | (dot == b'.') & next.is_ascii_digit()) {
        return name.into();
    }
    let mut kept = Vec::with_capacity(name.len());
    for (at, part) in name.split(|&byte| byte == b'.').enumerate() {
        if at == 0 || !is_number(part) && !matches!(part, b"llvm" | b"lto_priv" | b"__uniq") {
            kept.extend_from_slice(part);
            kept.push(b'.');
        }
    }
    kept.pop();
    kept.into()
}

fn without_rust_hashes(name: &[u8]) -> Option<Vec<u8>> {
    if name.starts_with(b"_R") {
        // A crate's hash varies in length, which moves the back-references after it.
        let readable = rustc_demangle::try_demangle(name.to_str().ok()?).ok()?;
        return Some(format!("{readable:#}").into_bytes());
    }
    let name = name.strip_prefix(b"_ZN")?;
    let at = memchr::memrchr_iter(b'h', name).find(|&at| name[..at].ends_with(b"17"))?;
    let (path, rest) = (&name[..at - 2], &name[at + 1..]);
    let (hash, suffix) = rest.split_at_checked(16)?;
    (hash.iter().all(u8::is_ascii_hexdigit) && suffix.starts_with(b"E"))
        .then(|| [path, suffix].concat())
}

#[cfg(test)]
mod tests {
    use super::NameKeys;

    fn agreement(a: &str, b: &str) -> (bool, bool) {
        let (a, b) = (NameKeys::of(a.as_bytes()), NameKeys::of(b.as_bytes()));
        (a.private == b.private, a.stem == b.stem)
    }

    #[test]
    fn keys_ignore_what_changes_between_builds() {
        for other in ["f/2", "f/a.c/1", "f.llvm.77/1", "f.lto_priv.3", "f.__uniq.12.llvm.9"] {
            assert_eq!(agreement("f.llvm.123", other), (true, true), "{other}");
        }
        assert_eq!(agreement("f.constprop.0/1", "f.constprop.12/1"), (true, true));
        assert_eq!(agreement("f.constprop.0", "f"), (false, false));
        assert_eq!(agreement("f.cold", "f"), (false, false));
        let legacy = "_ZN2rg4main17h0123456789abcdefE";
        assert_eq!(agreement(legacy, "_ZN2rg4main17hfedcba9876543210E.llvm.5/1"), (false, true));
        assert_eq!(agreement(legacy, "_ZN2rg4walk17h0123456789abcdefE"), (false, false));
        assert_eq!(agreement("_RNvCs1234_2rg4main", "_RNvCsabcdefg_2rg4main"), (false, true));
    }
}
