#!/usr/bin/env bash
# Temporal traces of a real program: SQLite, running different statements in each of 100 runs.
#   OUTDIR/runs/N.profraw
# Needs clang-22 and cargo; under a minute.
# Usage: temporal.sh OUTDIR
set -euo pipefail
out=$(realpath -m "${1:?usage: temporal.sh OUTDIR}")
here=$(dirname "$(realpath "$0")")
mkdir -p "$out/runs"
"$here/crate-source.sh" libsqlite3-sys 0.30.1 sqlite3 "$out/src"
clang-22 -O0 -w -fprofile-generate -mllvm -pgo-temporal-instrumentation \
    -DSQLITE_ENABLE_FTS5 -DSQLITE_ENABLE_RTREE -I"$out/src" \
    "$out/src/sqlite3.c" "$here/sqlite-driver.c" -lm -o "$out/sqlite"
for seed in $(seq 100); do
    LLVM_PROFILE_FILE=$out/runs/$seed.profraw "$out/sqlite" "$seed" $((seed % 20 + 1)) >/dev/null
done
touch "$out/done"
