"""Measures mp beside its peers, and prints Markdown tables. docs/benchmarks.md has the method."""
import argparse
import os
import shutil
import tempfile
from collections.abc import Callable

from attaching import attach
from capturing import native, python, sampling, short
from footprint import footprint
from keeping import keep_cost, keep_pause
from healing import parity, zstd
from dataframes import fleet, frames, streaming
from live_set import blocks, forks
from long_runs import pauses, scans, steady
from reading import scale, stacks, tools
from searching import search, search_pause
from serving import redis

GROUPS: dict[str, Callable[[int], None]] = {
    group.__name__: group
    for group in (
        native,
        python,
        short,
        redis,
        footprint,
        sampling,
        tools,
        scale,
        stacks,
        parity,
        zstd,
        blocks,
        forks,
        pauses,
        scans,
        steady,
        attach,
        search,
        search_pause,
        frames,
        streaming,
        fleet,
        keep_pause,
        keep_cost,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - GROUPS.keys():
        parser.error(f"no such group: {', '.join(unknown)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    needed = "clang-tidy g++ heaptrack par2 redis-check-rdb sqlite3 time valgrind xxhsum".split()
    if missing := [name for name in needed if not shutil.which(name)]:
        parser.error(f"{', '.join(missing)} not found; scripts/bootstrap bench installs the peers")
    with tempfile.TemporaryDirectory(prefix="mp-bench-") as scratch:
        os.chdir(scratch)
        for name in arguments.groups or GROUPS:
            GROUPS[name](arguments.rounds)


if __name__ == "__main__":
    main()
