#!/usr/bin/env python3
"""perf_data.py TRACE OUTPUT [--pipe]: writes a `perf script` trace with branches as perf.data.

Each sample is given to the process of the last mmap event.
"""

import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

MAPPING = re.compile(r"MMAP2 (\d+)/\d+: \[(\w+)\((\w+)\) @ (\w+) .*\]: \S+ (.*)")
BRANCH = re.compile(r"0x(\w+)/0x(\w+)/")
IP, TID, TIME, CALL_STACK, BRANCHES = 1, 2, 4, 1 << 5, 1 << 11
SAMPLE, MMAP2, ATTRIBUTES, FINISHED_ROUND = 9, 10, 64, 68
USER_FRAMES = 2**64 - 512
PREDICTED_IN_ONE_CYCLE = 0x12
SAMPLES_PER_ROUND = 1000


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def record(kind: int, body: bytes) -> bytes:
    return struct.pack("<IHH", kind, 2 if kind < ATTRIBUTES else 0, 8 + len(body)) + body


def attributes(with_stacks: bool) -> bytes:
    sample_type = IP | TID | TIME | BRANCHES | (CALL_STACK if with_stacks else 0)
    flags, any_branch = 1 << 8 | 1 << 18 | 1 << 23, 1 << 3
    return words(128 << 32, 0, 4001, sample_type, 0, flags, 0, 0, 0, any_branch).ljust(128, b"\0")


def records(trace: Path, with_stacks: bool) -> Iterator[bytes]:
    process, frames, samples = 0, [], 0
    with trace.open() as lines:
        for time, line in enumerate(lines, 1):
            if line.startswith("\t"):
                frames.append(int(line, 16))
            elif found := MAPPING.search(line):
                process = int(found[1]) << 32 | int(found[1])
                place = words(process, *(int(found[field], 16) for field in (2, 3, 4)))
                path = found[5].encode().ljust(len(found[5]) // 8 * 8 + 8, b"\0")
                file = words(1 << 32 | 8, 1, 0, 2 << 32 | 5)
                yield record(MMAP2, place + file + path + words(process, time))
            elif pairs := BRANCH.findall(line):
                fields = [frames[0] if frames else int(line.split()[0], 16), process, time]
                fields += [len(frames) + 1, USER_FRAMES, *frames] if with_stacks else []
                fields.append(len(pairs))
                for source, target in pairs:
                    fields += [int(source, 16), int(target, 16), PREDICTED_IN_ONE_CYCLE]
                yield record(SAMPLE, words(*fields))
                frames, samples = [], samples + 1
                if samples % SAMPLES_PER_ROUND == 0:
                    yield record(FINISHED_ROUND, b"")


def main(trace: Path, output: Path, to_pipe: bool) -> None:
    with trace.open() as lines:
        with_stacks = "\n\t" in lines.read(1 << 16)
    event, data = attributes(with_stacks), b"".join(records(trace, with_stacks))
    if to_pipe:
        head = b"PERFILE2" + words(16) + record(ATTRIBUTES, event + words(1))
    else:
        sections = words(104, 144, 112, 144, 256, len(data)).ljust(96, b"\0")
        head = b"PERFILE2" + sections + words(1) + event + words(104, 8)
    output.write_bytes(head + data)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), "--pipe" in sys.argv[3:])
