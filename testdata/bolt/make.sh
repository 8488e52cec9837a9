#!/usr/bin/env bash
# Makes the fixtures in this folder. Needs clang, lld and BOLT 22, and BOLT 16.
set -euo pipefail
cd "$(dirname "$0")"
PATH=${LLVM:-/usr/lib/llvm-22/bin}:$PATH

for release in first second; do
  clang++ -O2 -fuse-ld=lld -Wl,--emit-relocs,--build-id "-D${release^^}" machine.cpp -o $release
  llvm-bolt $release -instrument --instrumentation-file=$release.fdata -o instrumented
  ./instrumented
  llvm-bolt $release -data $release.fdata -w $release.yaml -o /dev/null
done
llvm-bolt first -data first.fdata -w first-dfs.yaml --profile-use-dfs -o /dev/null
"${BOLT16:-llvm-bolt-16}" first -data first.fdata -w first-16.yaml -o /dev/null
rm instrumented second.fdata
