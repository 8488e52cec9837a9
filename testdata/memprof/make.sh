#!/usr/bin/env bash
# Remakes the heap profiles here. Needs clang-N with its runtimes and llvm-profdata-N for N in 14, 15,
# 16, 17, 19 and 22 on the PATH, and llvm-objcopy-22. Raw profiles differ from run to run.
set -euo pipefail
cd "$(dirname "$0")"
build=$(mktemp -d)
trap 'rm -r "$build"' EXIT
flags=(-O1 -gmlt -fdebug-info-for-profiling -fno-omit-frame-pointer -fno-optimize-sibling-calls
  -fdebug-compilation-dir=. -fno-ident -fmemory-profile '-Wl,--build-id,-z,noseparate-code')

keep() { # NAME: only the program headers, the build id and our own debug info are needed
  llvm-objcopy-22 -R .note.gnu.property -R .note.ABI-tag "$build/$1" "$build/$1.plain"
  llvm-objcopy-22 --only-keep-debug "$build/$1.plain" "$build/$1.debug"
  llvm-objcopy-22 --strip-all --keep-section='.debug_*' "$build/$1.debug" "$1.elf"
  chmod -x "$1.elf"
}
compile() { # NAME VERSION ARGUMENT...
  "clang-$2" "${flags[@]}" -c heap.c "${@:3}" -w -o "$build/heap.o" -Qunused-arguments
  "clang-$2" "${flags[@]}" -c library.c "${@:3}" -w -o "$build/library.o" -Qunused-arguments
  # Some distributions' runtimes have megabytes of debug info.
  "clang-$2" "${flags[@]}" "${@:3}" -Qunused-arguments -### "$build/heap.o" 2>&1 |
    grep -o '[^"]*libclang_rt.memprof[^"]*\.a"' | tr -d '"' | sort -u | while read -r archive; do
    mkdir -p "$build/runtime$2/lib/linux"
    llvm-objcopy-22 --strip-debug "$archive" "$build/runtime$2/lib/linux/${archive##*/}"
  done
  "clang-$2" "${flags[@]}" "${@:3}" -Qunused-arguments -resource-dir="$build/runtime$2" \
    "$build/heap.o" "$build/library.o" -o "$build/$1"
  keep "$1"
}
record() { # NAME ROUNDS OUTPUT
  MEMPROF_OPTIONS=log_path=$build/run "$build/$1" "$2"
  mv "$build"/run.* "$3"
  chmod 644 "$3"
}

for version in 14 16 17 19 22; do
  compile $version $version -fno-pie -no-pie
  record $version 6 $version.raw
done
record 22 12 22-longer.raw
for version in 19 22; do
  compile histogram$version $version -fno-pie -no-pie -mllvm -memprof-histogram
  record histogram$version 6 histogram$version.raw
done
clang-22 "${flags[@]}" -fPIC -shared library.c -o "$build/library"
clang-22 "${flags[@]}" -fPIE -pie heap.c "$build/library" -o "$build/pie"
keep library
keep pie
record pie 6 pie.raw

for name in 19 22 histogram19 histogram22 pie; do
  llvm-profdata-22 show --memory $name.raw --profiled-binary "$build/$name" >$name.raw.txt
done
llvm-profdata-15 merge 14.raw --profiled-binary "$build/14" -o by15.v0
llvm-profdata-16 merge 16.raw --profiled-binary "$build/16" -o by16.v0
for pair in 19:0 19:1 19:2 19:3 22:2 22:3 22:4; do
  "llvm-profdata-${pair%:*}" merge 19.raw --profiled-binary "$build/19" \
    --memprof-version="${pair#*:}" -o "by${pair%:*}.v${pair#*:}"
done
llvm-profdata-22 merge full.yaml --memprof-version=4 -o full.v4
for name in by22.v2 by22.v3 full.v4; do
  llvm-profdata-22 show --memory $name >$name.txt
done
