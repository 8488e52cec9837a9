"""Every command on programs that no other workload uses: glslang, in C++, and tokei, in Rust.

Most come in three sizes, and also go through the library's example program, which has the system's
allocator and frees what it made.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import Bench, Case, Cases, output_of

from cases import analysis, bolt, instr, memprof, order, overlap, profgen, sample

Merge = Callable[[Bench, list[Path]], Case]
# In the text of counters: a function's name, or a call target.
RECORD_NAME = re.compile(rb"^(.+(?=\n# Func Hash)|[A-Za-z_].*(?=:\d+$))", re.MULTILINE)


def workload(bench: Bench) -> Path:
    return bench.workload("holdout.sh", "holdout", "finished")


def files(bench: Bench, pattern: str) -> list[Path]:
    return sorted(workload(bench).glob(pattern))


def merge_heap(bench: Bench, inputs: list[Path]) -> Case:
    return memprof.merge_raw(bench, workload(bench) / "glslang-memprof", inputs)


def merge_indexed(bench: Bench, inputs: list[Path]) -> Case:
    return instr.merge(bench, instr.converted(bench, inputs))


MERGES: dict[str, tuple[Merge, str]] = {
    "c++-pgo": (instr.merge, "glslang-pgo.runs/*"),
    "c++-indexed": (merge_indexed, "glslang-pgo.runs/*"),
    "rust-pgo": (instr.merge, "tokei-pgo.runs/*"),
    "rust-coverage": (instr.merge, "tokei-coverage.runs/*"),
    "line": (sample.merge, "slices/line/*.prof"),
    "probe-cs": (sample.merge, "slices/probe-cs/*.prof"),
    "heap": (merge_heap, "glslang-memprof.runs/*"),
    "fdata": (bolt.merge_files, "fdata/*"),
    "yaml": (bolt.merge_files, "yaml/*"),
}


def merge(kind: str, size: str, bench: Bench) -> Case:
    build, pattern = MERGES[kind]
    inputs = files(bench, pattern)
    case = build(bench, {"tiny": inputs[:1], "ten-times": inputs * 10}.get(size, inputs))
    heap: list[str | Path] = ["--", workload(bench) / "glslang-memprof"] if kind == "heap" else []
    return replace(case, library=bench.library("merge", *case.inputs, *heap))


def trace(name: str, size: str, bench: Bench) -> Case:
    text, script = (workload(bench) / f"{name}.txt").read_bytes(), bench.scratch / "script"
    size_in_bytes = {"tiny": 100_000, "usual": 25_000_000, "ten-times": 250_000_000}[size]
    sample_end = b"\n\n" if "hybrid" in name else b"\n"
    script.write_bytes(text[: text.rindex(sample_end, 0, size_in_bytes) + 1])
    binary = workload(bench) / f"glslang-{name.split('.')[0]}"
    case = profgen.profgen(bench, binary, "--perfscript", script, 3)
    library = bench.library("profgen", script, "--", binary)
    return replace(case, max_memory_share=None, library=library)


def pair(bench: Bench, kind: str, size: str) -> list[Path]:
    """Two profiles: of a few functions, whole, or with each function under ten names."""
    if kind == "sample":
        whole, name = files(bench, "slices/line/0[01].prof"), sample.NAME
    else:
        whole, name = instr.converted(bench, files(bench, MERGES[kind][1])[:2]), RECORD_NAME
    paths = [bench.scratch / "first.prof", bench.scratch / "second.prof"]
    for source, path in zip(whole, paths, strict=True):
        if size == "ten-times":
            sample.multiply(bench, source, name, 10, path)
        else:
            chosen = ["--function=[Pp]arse"] if size == "tiny" else []
            output_of([bench.profsmith, "merge", *chosen, source, "-o", path])
    return paths


def show(kind: str, size: str, bench: Bench) -> Case:
    """Of counters, the library's example prints only the totals."""
    profile = pair(bench, kind, size)[0]
    if kind == "sample":
        case = sample.printing(bench, [profile], "show")
    else:
        case = instr.show(bench, profile)
    return replace(case, library=bench.library("show", profile))


def compare(kind: str, size: str, bench: Bench) -> Case:
    inputs = pair(bench, kind, size)
    if kind == "sample":
        case = sample.printing(bench, inputs, "overlap")
    else:
        case = overlap.overlap(bench, inputs)
    return replace(case, library=bench.library("overlap", *inputs))


def arrange(size: str, bench: Bench) -> Case:
    runs = files(bench, "glslang-pgo.runs/*")
    runs = {"tiny": runs[:10], "ten-times": runs * 10}.get(size, runs)
    case = order.order(bench, runs, len(runs) // 5)
    return replace(case, library=bench.library("order", *case.inputs))


def show_heap(bench: Bench) -> Case:
    binary, profile = workload(bench) / "glslang-memprof", files(bench, MERGES["heap"][1])[0]
    case = memprof.show_file(bench, profile, f"--profiled-binary={binary}")
    return replace(case, library=bench.library("show", profile, "--", binary))


def other_build(command: str, build: Callable[[Bench, Path, Path], Case], bench: Bench) -> Case:
    binary, profile = workload(bench) / "glslang-probe", workload(bench) / "all.yaml"
    library = bench.library(command, profile, "--", binary)
    return replace(build(bench, binary, profile), library=library)


def show_all(kind: str, size: str, bench: Bench) -> Case:
    return instr.show(bench, pair(bench, kind, size)[0], *instr.EVERYTHING)


def to_text(kind: str, size: str, bench: Bench) -> Case:
    return instr.merge(bench, pair(bench, kind, size)[:1], "--text")


SIZES = ("tiny", "usual", "ten-times")
PAIRS = ("c++-pgo", "rust-coverage", "sample")
SIZED: dict[str, Callable[[str, Bench], Case]] = {
    **{f"merge-{kind}": partial(merge, kind) for kind in MERGES},
    **{f"profgen-{name}": partial(trace, name) for name in ("line.hybrid", "probe.hybrid")},
    **{f"show-{kind}": partial(show, kind) for kind in PAIRS},
    "show-all-rust-coverage": partial(show_all, "rust-coverage"),
    "text-c++-pgo": partial(to_text, "c++-pgo"),
    **{f"overlap-{kind}": partial(compare, kind) for kind in PAIRS},
    "order": arrange,
}

CASES: Cases = {
    **{f"{name}-{size}": partial(case, size) for name, case in SIZED.items() for size in SIZES},
    "show-heap": show_heap,
    "retarget": partial(other_build, "retarget", bolt.retarget_file),
    "check-bolt": partial(other_build, "check", analysis.beside_llvm_bolt),
}
