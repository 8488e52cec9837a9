#!/usr/bin/env bash
# holdout.sh OUTDIR: profiles of two programs that no other workload uses: glslang, a shader
# compiler of 120,000 lines of C++, and tokei, in Rust.
#   {glslang-pgo,tokei-pgo,tokei-coverage}.runs/   100 raw profiles each; glslang's have temporal traces
#   glslang-memprof, glslang-memprof.runs/         8 raw heap profiles
#   glslang-{line,probe}                           with what sample-profiles.sh makes of them
#   fdata/, yaml/, all.yaml                        BOLT profiles of glslang-line
# Needs what sample.sh and bolt.sh do; about 20 CPU-minutes. A second run reuses the builds.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
mkdir -p "${1:?usage: holdout.sh OUTDIR}"
cd "$1"
PATH=${LLVM:-/usr/lib/llvm-22/bin}:$PATH
export LLVM_PROFILE_FILE=/dev/null

[ -d source ] || "$here/crate-source.sh" glslang-sys 0.9.2 native source
root=source/glslang
python3 $root/gen_extension_headers.py -i $root/glslang/ExtensionHeaders \
  -o source/build_info/glslang/glsl_intrinsic_header.h

glslang() { # NAME FLAGS...
  [ -e "glslang-$1" ] && return
  local flags=("${@:2}" -w -std=c++17 -DENABLE_SPIRV -DENABLE_HLSL -DENABLE_OPT=0 "-I$root" -Isource/build_info)
  mkdir -p objects
  # shellcheck disable=SC2016 # The inner shell expands these.
  find $root/{SPIRV,StandAlone} $root/glslang/{GenericCodeGen,HLSL,MachineIndependent,OSDependent/Unix} \
    $root/glslang/ResourceLimits -name '*.cpp' -not -name '*_c*' -print0 |
    xargs -0 -P "$(nproc)" -I{} sh -c 'clang++ "$@" -c "$0" -o "objects/${0##*/}.o"' {} "${flags[@]}"
  clang++ "${flags[@]}" objects/*.o -fuse-ld=lld -Wl,--emit-relocs,--build-id -o "glslang-$1"
  rm -r objects
}
sampled=(-O2 -gmlt -fno-omit-frame-pointer)
glslang pgo -O1 -fprofile-generate -mllvm -pgo-temporal-instrumentation
glslang line "${sampled[@]}" -fdebug-info-for-profiling
glslang probe "${sampled[@]}" -g -fpseudo-probe-for-profiling
glslang memprof "${sampled[@]}" -O1 -fdebug-info-for-profiling -fno-optimize-sibling-calls -fmemory-profile -fno-pie -no-pie

tokei() { # NAME RUSTFLAGS [CARGO_INSTALL_ARGUMENT]
  [ -e "tokei-$1" ] && return
  RUSTFLAGS=$2 CARGO_PROFILE_RELEASE_LTO=false CARGO_PROFILE_RELEASE_OPT_LEVEL=1 cargo install --quiet \
    --locked --force --target "$(rustc --print host-tuple)" --root root tokei@15.0.0 "${@:3}"
  mv root/bin/tokei "tokei-$1"
}
tokei pgo -Cprofile-generate
tokei coverage -Cinstrument-coverage --debug

mapfile -t shaders < <(for shader in "$PWD/$root"/Test/spv.[a-i]*.{frag,vert,comp}; do
  ./glslang-line -V "$shader" -o /dev/null >/dev/null && echo "$shader"
done)
mapfile -t folders < <(find $root -type d -not -path '*/Test*' | sort)
formats=(-ojson -f -c80 -C)
compile() { "./$1" -V -H "${shaders[$2 % ${#shaders[@]}]}" -o /dev/null >/dev/null; }

rm -rf ./*.runs fdata yaml
mkdir {glslang-pgo,glslang-memprof,tokei-pgo,tokei-coverage}.runs fdata yaml
llvm-bolt glslang-line -instrument --instrumentation-file=run.fdata -o glslang-instrumented >log 2>&1
for i in $(seq 100); do
  LLVM_PROFILE_FILE=glslang-pgo.runs/$i.profraw compile glslang-pgo "$i"
  for build in tokei-pgo tokei-coverage; do
    LLVM_PROFILE_FILE=$build.runs/$i.profraw "./$build" "${formats[i % 4]}" \
      "${folders[i % ${#folders[@]}]}" >/dev/null
  done
  ((i > 8)) || MEMPROF_OPTIONS=log_path=glslang-memprof.runs/$i compile glslang-memprof "$i"
  ((i > 40)) || { compile glslang-instrumented "$i" && mv run.fdata "fdata/$i.fdata"; }
done
to_yaml() { llvm-bolt glslang-line -data "$1" -w "$2" -o /dev/null >>log 2>&1; }
for i in 1 2 3 4; do to_yaml "fdata/$i.fdata" "yaml/$i.yaml"; done
merge-fdata fdata -o all.fdata 2>>log
to_yaml all.fdata all.yaml

runs=("${shaders[@]:0:12}")
"$here/sample-profiles.sh" . glslang "${runs[@]/#/-V --quiet -o /dev/null }"
touch finished
