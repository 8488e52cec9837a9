//! Names as people read them.

use std::borrow::Cow;
use std::fmt;

use bstr::ByteSlice;
use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::names::{UNIQUE_SUFFIX, demangle};
use crate::wire::text::find_in_name;

/// A function's name in its profile. It prints demangled, and serializes in both forms.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label(pub Vec<u8>);

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&readable(&self.0).replace(char::is_control, "\u{fffd}"))
    }
}

impl Serialize for Label {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Label", 2)?;
        fields.serialize_field("name", &self.0.to_str_lossy())?;
        fields.serialize_field("demangled", &readable(&self.0))?;
        fields.end()
    }
}

/// The file of a local function, and its symbol: from `file;symbol`, `file:symbol`, or BOLT's
/// `symbol/file/1`.
pub(super) fn split(name: &[u8]) -> (&[u8], &[u8]) {
    if memchr::memchr3(b';', b':', b'/', name).is_none() {
        return (b"", name);
    }
    if let Some((rest, number)) = name.rsplit_once_str("/")
        && !number.is_empty()
        && number.iter().all(u8::is_ascii_digit)
    {
        let (symbol, file) = rest.split_once_str("/").unwrap_or((rest, b""));
        return (file, symbol);
    }
    // Objective-C selectors have colons too, and so do names that are not mangled.
    let head = &name[..name.find_byte(b'[').unwrap_or(name.len())];
    let colon = || head.rfind_byte(b':').filter(|&at| !head[..at].ends_with(b":"));
    match head.find_byte(b';').or_else(colon) {
        Some(at) => (&name[..at], &name[at + 1..]),
        None => (b"", name),
    }
}

pub(super) fn without_unique_suffix(symbol: &[u8]) -> &[u8] {
    &symbol[..find_in_name(symbol, UNIQUE_SUFFIX).unwrap_or(symbol.len())]
}

/// A symbol without a file, as in the source.
pub(super) fn demangled(symbol: &[u8]) -> Cow<'_, str> {
    let symbol = without_unique_suffix(symbol);
    demangle(symbol).map_or_else(|| symbol.to_str_lossy(), Cow::Owned)
}

/// A name with its symbol demangled, after any `file:`.
pub(super) fn readable(name: &[u8]) -> Cow<'_, str> {
    match split(name) {
        (b"", symbol) => demangled(symbol),
        (file, symbol) => format!("{}:{}", file.as_bstr(), demangled(symbol)).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn every_form_of_local_name_is_demangled() {
        for name in ["a.cpp;_ZL1fi", "a.cpp:_ZL1fi", "_ZL1fi/a.cpp/1"] {
            assert_eq!(readable(name.as_bytes()), "a.cpp:f(int)");
        }
        assert_eq!(readable(b"_ZL1fi/2"), "f(int)");
        assert_eq!(readable(b"_ZL1fi.__uniq.12345"), "f(int)");
        for name in ["-[View drawAt:with:]", "a::b", "src/a.c:f"] {
            assert_eq!(readable(name.as_bytes()), name);
        }
    }
}
