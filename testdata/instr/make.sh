#!/usr/bin/env bash
# Usage: make.sh VERSIONS
# Refreshes the fixtures from VERSIONS, a folder that bench/workloads/versions.sh has filled.
# RELEASE/MODE/ gets two runs, and their merge by that release's llvm-profdata, indexed and as text.
set -euo pipefail
versions=$(realpath "${1:?usage: make.sh VERSIONS}")
cd "$(dirname "$0")"

keep() { # RELEASE MODE...
  local release=$1 mode
  shift
  for mode; do
    mkdir -p "$release/$mode"
    cp "$versions/$release/$mode"/[ab].profraw "$release/$mode"
    # Without its own tool, a release's runs are compared with those of release 22.
    [[ $release == 23 || $mode == correlate-* ]] && continue
    "llvm-profdata-$release" merge -j 1 "$release/$mode"/[ab].profraw -o "$release/$mode/merged.profdata"
    llvm-profdata-22 merge --text "$release/$mode/merged.profdata" -o "$release/$mode/merged.proftext"
  done
}

keep 13 ir coverage
keep 14 ir coverage 32bit entry-only
keep 15 ir
keep 16 ir
keep 17 ir temporal
keep 18 ir mcdc
keep 19 ir coverage
keep 22 ir coverage mcdc cs-ir 32bit plain-names entry-first entry-only single-byte single-byte-fe \
  temporal temporal-single-byte vtable loop-entries continuous correlate-debug correlate-binary
keep 23 ir mcdc vtable
