"""`check`, `diff` and `report` beside loading their inputs, and `check` beside llvm-bolt.

In the cases other than `check-llvm-bolt-*`, the second contender is profsmith itself, reading the
same profiles for `show`, but not the binary that `check` must read too. In `check-whole-*`, both
are the library's example program, and the second loads the binary as well.
Taking at most 3 times as long is a speedup of at least 1/3.
"""

import json
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from harness import Bench, Case, Cases, Command, output_of

from cases.bolt import BOLT, totals
from cases.bolt import workload as bolt
from cases.instr import converted, shape

# Two profiles, and a binary that the first one fits.
Inputs = tuple[Path, Path, Path]


def counters(name: str, indexed: bool) -> Callable[[Bench], Inputs]:
    def inputs(bench: Bench) -> Inputs:
        runs = shape(bench, name)[:2]
        first, second = converted(bench, runs) if indexed else runs
        return first, second, bench.workloads / "instr" / "bin" / name

    return inputs


def samples(kind: str) -> Callable[[Bench], Inputs]:
    def inputs(bench: Bench) -> Inputs:
        folder = bench.workload("sample.sh", "sample", "probe-cs.prof")
        return folder / f"{kind}-cs.prof", folder / f"{kind}.prof", folder / f"sqlite-{kind}"

    return inputs


def heap(bench: Bench) -> Inputs:
    folder = bench.workload("memprof.sh", "memprof", "merged.memprofdata")
    return folder / "merged.memprofdata", folder / "merged.memprofdata", folder / "sqlite-memprof"


def graphs(bench: Bench) -> Inputs:
    return bolt(bench) / "all.yaml", bolt(bench) / "new.yaml", bolt(bench) / "rg-old"


def loading(bench: Bench, profiles: Sequence[Path]) -> Command:
    """`show` for each profile in turn. Of a heap profile it prints one context, not all."""
    shows = [
        [str(bench.profsmith), "show", str(path)]
        + (["--memory", "--topn=1"] if path.suffix == ".memprofdata" else [])
        for path in profiles
    ]
    return shows[0] if len(shows) == 1 else ["sh", "-ec", ";".join(map(shlex.join, shows))]


def beside_loading(command: str, find: Callable[[Bench], Inputs]) -> Callable[[Bench], Case]:
    def case(bench: Bench) -> Case:
        first, second, binary = find(bench)
        profiles = [first, second] if command == "diff" else [first]
        binaries: list[str | Path] = [binary] if command == "check" else []
        options: dict[str, Command] = {
            "check": ["--json", "--binary", binary, "--max-stale=1"],
            "diff": ["--json", "--topn=10"],
        }
        return Case(
            ours=[bench.profsmith, command, *profiles, *options.get(command, [])],
            theirs=loading(bench, profiles),
            agree=lambda: (bench.scratch / "ours.out").stat().st_size > 0,
            inputs=profiles + [binary] * (command == "check"),
            min_speedup=1 / 3,
            library=bench.library(command, *profiles, "--", *binaries),
        )

    return case


def beside_loading_both(find: Callable[[Bench], Inputs]) -> Callable[[Bench], Case]:
    def case(bench: Bench) -> Case:
        profile, _, binary = find(bench)
        return Case(
            ours=bench.library("check", profile, "--", binary),
            theirs=bench.library("load", profile, "--", binary),
            agree=lambda: (
                json.loads((bench.scratch / "library.out").read_text())["applied_percent"] > 99
            ),
            inputs=[profile, binary],
            min_speedup=1 / 3,
        )

    return case


def beside_llvm_bolt(bench: Bench, binary: Path, profile: Path) -> Case:
    llvm_bolt: Command = [BOLT / "llvm-bolt", binary, "-data", profile, "-o", os.devnull]

    def agree() -> bool:
        attached = bench.scratch / "attached.yaml"
        output_of([*llvm_bolt, "-w", attached])
        share = totals(bench, attached)["branches"] / totals(bench, profile)["branches"]
        found = json.loads((bench.scratch / "ours.out").read_text())
        return abs(float(found["applied_percent"]) - 100 * share) < 1

    ours: Command = [bench.profsmith, "check", "--json", "--binary", binary, profile]
    return Case(ours, llvm_bolt, agree, [binary, profile], min_speedup=15)


def ripgrep(build: str) -> Callable[[Bench], Case]:
    return lambda bench: beside_llvm_bolt(bench, bolt(bench) / build, bolt(bench) / "all.yaml")


KINDS = {
    "raw-large": counters("large", indexed=False),
    "indexed-large": counters("large", indexed=True),
    "indexed-pgo": counters("pgo", indexed=True),
    "line": samples("line"),
    "probe": samples("probe"),
    "heap": heap,
    "bolt": graphs,
}

CASES: Cases = {
    "check-llvm-bolt-same": ripgrep("rg-old"),
    "check-llvm-bolt-release": ripgrep("rg-new"),
    "check-llvm-bolt-inlining": ripgrep("rg-flag"),
    "check-whole-line": beside_loading_both(KINDS["line"]),
    "check-whole-bolt": beside_loading_both(KINDS["bolt"]),
} | {
    f"{command}-{kind}": beside_loading(command, find)
    for command in ("check", "diff", "report")
    for kind, find in KINDS.items()
}
