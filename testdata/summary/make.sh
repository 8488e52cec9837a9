#!/usr/bin/env bash
# Makes the indexed profiles and the modules here. Needs clang and LLVM 14 and 22.
set -euo pipefail
cd "$(dirname "$0")"
llvm-profdata-14 merge instr.proftext -o instr.profdata
llvm-profdata-22 merge cs.proftext -o cs.profdata
llvm-profdata-22 merge --sample --gen-partial-profile sample.txt -o partial.prof
compile() { # RELEASE OUTPUT OPTION...
    "clang-$1" --target=x86_64-linux-gnu -O2 -g -fdebug-compilation-dir=. -Wno-backend-plugin \
        -emit-llvm "${@:3}" work.c -o "$2"
}
compile 22 instr.ll -S -fprofile-use=instr.profdata
compile 14 instr.14.bc -c -fprofile-use=instr.profdata
compile 22 instr.thin.bc -c -fprofile-use=instr.profdata -flto=thin
compile 22 instr.wrapped.bc -c -fprofile-use=instr.profdata --target=arm64-apple-macos14
compile 22 cs.ll -S -fprofile-use=cs.profdata
compile 22 cs.bc -c -fprofile-use=cs.profdata
compile 22 partial.ll -S -fprofile-sample-use=partial.prof
compile 22 partial.bc -c -fprofile-sample-use=partial.prof
compile 22 none.bc -c
llvm-cat-22 -b none.bc instr.thin.bc cs.bc -o three.bc
