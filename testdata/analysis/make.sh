#!/usr/bin/env bash
# Makes this folder's binaries from new.c, and old.proftext from a run of old.c.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cp "$here/old.c" program.c
clang-22 -O1 -fprofile-generate program.c -o old
LLVM_PROFILE_FILE=old.profraw ./old
llvm-profdata-22 merge --text old.profraw -o "$here/old.proftext"

# Without any runtime, the binaries are small.
cp "$here/new.c" program.c
small=(-O1 -fPIC -shared -nostdlib -fuse-ld=lld -fdebug-compilation-dir=.)
clang-22 "${small[@]}" -fprofile-generate -noprofilelib program.c -o "$here/counters.elf"
clang-22 "${small[@]}" -gmlt -fdebug-info-for-profiling program.c -o "$here/lines.elf"
clang-22 "${small[@]}" -fpseudo-probe-for-profiling program.c -o "$here/probes.elf"
chmod -x "$here"/*.elf
