#!/usr/bin/env bash
# Makes the binary fixtures and LLVM's outputs from the text profiles here.
# Needs llvm-profdata-13, llvm-profdata-14 and llvm-profdata-22.
set -euo pipefail
cd "$(dirname "$0")"
convert() { # RELEASE NAME SUFFIX OPTION...
  "llvm-profdata-$1" merge --sample "${@:4}" "$2.txt" -o "$2.$1.$3"
}
convert 13 line ext --extbinary
convert 13 context ext --extbinary
convert 14 line compact --compbinary
convert 22 line binary --binary
convert 22 line ext
convert 22 line md5 --use-md5
convert 22 line packed --compress-all-sections
convert 22 line split --split-layout
convert 22 probe ext
convert 22 context ext
convert 22 vtables ext --extbinary-write-vtable-type-prof

mkdir -p expected
while read -r name command arguments; do
  read -ra words <<<"$arguments"
  llvm-profdata-22 "$command" --sample "${words[@]}" >"expected/$name"
done <commands
