"""Every command on programs that no other workload uses: glslang, in C++, and tokei, in Rust.

A merge has one input (tiny), all of them (usual), or each ten times. A `library` case merges
through the library's example program, which has the system's allocator and frees what it made.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import Bench, Case, Cases

from cases import analysis, bolt, instr, memprof, order, overlap, profgen, sample

Merge = Callable[[Bench, list[Path]], Case]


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
    if size != "library":
        return case
    example = bench.profsmith.parent / "examples" / "merge"
    binary = workload(bench) / "glslang-memprof"
    heap: list[str | Path] = ["--", binary] if kind == "heap" else []
    return replace(case, ours=[example, case.ours[-1], *case.inputs, *heap])


def trace(name: str, size: str, bench: Bench) -> Case:
    text, script = (workload(bench) / f"{name}.txt").read_bytes(), bench.scratch / "script"
    size_in_bytes = {"tiny": 100_000, "usual": 25_000_000, "ten-times": 250_000_000}[size]
    sample_end = b"\n\n" if "hybrid" in name else b"\n"
    script.write_bytes(text[: text.rindex(sample_end, 0, size_in_bytes) + 1])
    binary = workload(bench) / f"glslang-{name.split('.')[0]}"
    return replace(profgen.profgen(bench, binary, "--perfscript", script, 3), max_memory_share=None)


def pair(bench: Bench, runs: str) -> list[Path]:
    return instr.converted(bench, files(bench, f"{runs}.runs/*")[:2])


def show_heap(bench: Bench) -> Case:
    binary = f"--profiled-binary={workload(bench)}/glslang-memprof"
    return memprof.show_file(bench, files(bench, "glslang-memprof.runs/*")[0], binary)


def other_build(bench: Bench) -> list[Path]:
    return [workload(bench) / "glslang-probe", workload(bench) / "all.yaml"]


SIZES = ("tiny", "usual", "ten-times")

CASES: Cases = {
    **{
        f"merge-{kind}-{size}": partial(merge, kind, size)
        for kind in MERGES
        for size in (*SIZES, "library")
    },
    **{
        f"profgen-{name}-{size}": partial(trace, name, size)
        for name in ("line.hybrid", "probe.hybrid")
        for size in SIZES
    },
    "show-c++": lambda b: instr.show(b, pair(b, "glslang-pgo")[0], *instr.EVERYTHING),
    "show-rust": lambda b: instr.show(b, pair(b, "tokei-coverage")[0], *instr.EVERYTHING),
    "show-sample": lambda b: sample.printing(b, files(b, "line.prof"), "show"),
    "show-heap": show_heap,
    "text-c++": lambda b: instr.merge(b, pair(b, "glslang-pgo")[:1], "--text"),
    "overlap-c++": lambda b: overlap.overlap(b, pair(b, "glslang-pgo")),
    "overlap-rust": lambda b: overlap.overlap(b, pair(b, "tokei-pgo")),
    "overlap-sample": lambda b: sample.printing(b, files(b, "slices/line/0[01].prof"), "overlap"),
    "order": lambda b: order.order(b, files(b, "glslang-pgo.runs/*"), 20),
    "retarget": lambda b: bolt.retarget_file(b, *other_build(b)),
    "check-bolt": lambda b: analysis.beside_llvm_bolt(b, *other_build(b)),
}
