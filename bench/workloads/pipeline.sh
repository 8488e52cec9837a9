#!/usr/bin/env bash
# A Cargo package with 500 small tests of code that uses regex and serde_json.
# Needs cargo. The benchmark builds it.
# Usage: pipeline.sh OUTDIR
set -euo pipefail
out=$(realpath -m "${1:?usage: pipeline.sh OUTDIR}")
mkdir -p "$out/src"
cd "$out"

cat >Cargo.toml <<'TOML'
[package]
name = "records"
edition = "2024"
[workspace]
[dependencies]
regex = "=1.11.1"
serde_json = "=1.0.140"
[profile.dev]
debug = false
TOML
for i in $(seq 500); do
    cat <<RUST
pub fn field_$i(record: &str) -> Option<u64> {
    let value: serde_json::Value = serde_json::from_str(record).ok()?;
    match &value["f$i"] {
        serde_json::Value::String(text) => {
            regex::Regex::new("[0-9]{1,$((i % 7 + 3))}").ok()?.find(text)?.as_str().parse().ok()
        }
        other => other.as_u64(),
    }
}

#[test]
fn finds_field_$i() {
    assert_eq!(field_$i(r#"{"f$i": $( ((i % 3)) && echo "\"no. $i\"" || echo "$i")}"#), Some($i));
}
RUST
done >src/lib.rs
cargo generate-lockfile --quiet
