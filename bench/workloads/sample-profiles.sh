#!/usr/bin/env bash
# sample-profiles.sh DIR PROGRAM ARGUMENTS...: samples DIR/PROGRAM-{line,probe} without LBR hardware,
# in one run for each list of arguments.
#   {line,probe}.{lbr,hybrid}.txt  `perf script` traces of the runs: LBR only, call stack + LBR
#   KIND.{prof,proftext}           llvm-profgen's extbinary and text; KIND is line, probe, line-cs, probe-cs
#   slices/KIND/NN.{prof,proftext} 50 profiles each of line and probe-cs, from slices of the traces
# Needs x86-64 Linux, llvm-22, gcc, pkg-config and valgrind with its headers and static libraries
# (Debian's package has them).
set -euo pipefail
here=$(dirname "$(realpath "$0")")
program=${2:?usage: sample-profiles.sh DIR PROGRAM ARGUMENTS...}
mkdir -p "$1/build"
cd "$1/build"
shift 2
step() { echo "[${SECONDS}s] $*" >&2; }

# shellcheck disable=SC2046
gcc -O2 -DVGA_amd64 -DVGO_linux -DVGP_amd64_linux -fno-stack-protector -fno-builtin -fno-pie -static \
  -nostdlib -u _start -Wl,-Ttext-segment=0x58000000 "$here/sample-lbr.c" \
  $(pkg-config --cflags --libs valgrind) -lgcc-sup-amd64-linux -o lbr-amd64-linux
ln -sf "$(pkg-config --variable=prefix valgrind)/libexec/valgrind/vgpreload_core-amd64-linux.so" .

step trace
for b in line probe; do
  llvm-strip-22 "../$program-$b" -o "$program-$b" # older Valgrinds cannot read clang's DWARF 5
  pid=1000
  for arguments; do
    # shellcheck disable=SC2086 # One word for each argument.
    env -i PATH=/usr/bin VALGRIND_LIB=. valgrind -q --tool=lbr --period=4001 --pid=$((++pid)) \
      --out=run.txt "./$program-$b" $arguments >&2
    cat run.txt
  done >"../$b.hybrid.txt"
  # Without -g, perf prints the sampled address and the branches on one line.
  awk '/^PERF/ { print } /^$/ { getline; ip = $1 } /^ 0x/ { printf " %16s%s\n", ip, $0 }' \
    "../$b.hybrid.txt" >"../$b.lbr.txt"
done
rm run.txt
cd ..

profgen() { # BINARY TRACE OUTPUT-STEM
  llvm-profgen-22 --binary="$program-$1" --perfscript="$2" --output="$3.prof" 2>>build/profgen.log
  llvm-profdata-22 merge --sample --text "$3.prof" -o "$3.proftext"
}
step profiles
: >build/profgen.log
for b in line probe; do
  profgen $b $b.lbr.txt $b
  profgen $b $b.hybrid.txt $b-cs
done

slices() { # BINARY TRACE KIND: 50 consecutive slices, each led by the mmap events in force
  mkdir -p "slices/$3"
  awk -v total="$(grep -c ' 0x[0-9a-f]*/' "$2")" -v dir="slices/$3" '
    { file = sprintf("%s/%02d.txt", dir, int(n * 50 / total)) }
    file != last { close(last); printf "%s", maps >file; last = file }
    /^PERF/ { maps = ($2 == pid ? maps : "") $0 "\n"; pid = $2 }
    { print >file }
    / 0x[0-9a-f]*\// { n++ }' "$2"
  for f in "slices/$3"/*.txt; do
    profgen "$1" "$f" "${f%.txt}"
    rm "$f"
  done
}
step slices
slices line line.lbr.txt line
slices probe probe.hybrid.txt probe-cs
step "done"
