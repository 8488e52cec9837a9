#!/usr/bin/env bash
# crate-source.sh CRATE VERSION FOLDER OUTDIR: copies a folder of a published crate to OUTDIR.
set -euo pipefail
out=${4:?usage: crate-source.sh CRATE VERSION FOLDER OUTDIR}
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
cat >"$tmp/Cargo.toml" <<EOF
package = { name = "source", edition = "2021" }
lib = { path = "lib.rs" }
dependencies = { $1 = { version = "=$2", default-features = false } }
workspace = {}
EOF
touch "$tmp/lib.rs"
cargo vendor --quiet --respect-source-config --manifest-path "$tmp/Cargo.toml" "$tmp/vendor" >/dev/null
mkdir -p "$out"
cp -r "$tmp/vendor/$1/$3/." "$out"
