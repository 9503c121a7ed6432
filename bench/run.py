"""Measures mp beside its peers, and prints Markdown tables. docs/benchmarks.md has the method."""
import argparse
import ctypes.util
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import Command, in_turn, instructions, output_of, peak_mib_and_seconds, run_once

WORKLOADS = Path(__file__).resolve().parent / "workloads"
BUILD = Path(os.environ.get("MP_BUILD", WORKLOADS.parents[1] / "build"))
CHURN = BUILD / "programs/churn"
SQLITE = Command(["sqlite3", ":memory:"], WORKLOADS / "rows.sql")
MEMRAY_PYTHON = os.environ.get("MEMRAY_PYTHON")


def mp(tool: str, *words: object, leaves: str = "") -> Command:
    return Command([BUILD / "bin" / tool, *words], leaves=leaves)


def under(prefix: list[object], work: Command, leaves: str) -> Command:
    return Command([*prefix, *work.words], work.stdin, leaves=leaves)


def under_mprun(work: Command, *options: str) -> Command:
    return under([BUILD / "bin/mprun", "-o", "mp.bin", *options], work, "mp*.bin")


def under_heaptrack(work: Command) -> Command:
    return under(["heaptrack", "-o", "peer"], work, "peer*")


def under_memray(script: list[object], *options: str) -> Command:
    words = [MEMRAY_PYTHON, "-m", "memray", "run", "-q", "-o", "peer.bin", *options, *script]
    return Command(words, leaves="peer*")


def heading(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def has_memray() -> bool:
    if not MEMRAY_PYTHON:
        print("\nSkipped memray: set MEMRAY_PYTHON to an interpreter that has it.")
    return bool(MEMRAY_PYTHON)


def events_in(name: str) -> int:
    return int(json.loads(output_of(BUILD / "bin/mpcheck", "--quick", "--json", name))["events"])


def compare_capture(rounds: int, title: str, work: Command, ours: Command, peer: Command) -> None:
    alone, with_ours, with_peer = (cost.cpu for cost in in_turn(rounds, work, ours, peer))
    added, peer_added = with_ours - alone, with_peer - alone
    events = events_in("mp.bin")
    sizes = [Path("mp.bin").stat().st_size, next(Path().glob("peer*")).stat().st_size]
    times = [f"{alone:.2f} s", f"{added:+.2f} s", f"{peer_added:+.2f} s"]
    ratio = f"1/{peer_added / added:.1f}" if added > 0 else "in the noise"
    row(title, *times, ratio, *(f"{size / events:.3f}" for size in sizes))


def native(rounds: int) -> None:
    heading("Added CPU", "Alone", "mp", "heaptrack", "Ratio", "mp, B/event", "heaptrack, B/event")
    for title, work in (
        ("`churn 1 5000000`", Command([CHURN, 1, 5_000_000])),
        ("`churn 48 104167`", Command([CHURN, 48, 104_167])),
        ("`rows.sql`", SQLITE),
    ):
        compare_capture(rounds, title, work, under_mprun(work), under_heaptrack(work))


def python(rounds: int) -> None:
    if not has_memray():
        return
    script: list[object] = [WORKLOADS / "pywork.py", 100]
    work = Command([MEMRAY_PYTHON, *script])
    objects = "--trace-python-allocators"
    heading("`pywork.py 100`", "Alone", "mp", "memray", "Ratio", "mp, B/event", "memray, B/event")
    modes: list[tuple[str, list[str], list[str]]] = [
        ("Python stacks", ["--stacks=python"], []),
        ("and objects", ["--stacks=python", "--python-objects"], [objects]),
        ("and native stacks", ["--python-objects"], [objects, "--native"]),
    ]
    for title, ours, theirs in modes:
        compare_capture(
            rounds, title, work, under_mprun(work, *ours), under_memray(script, *theirs)
        )


def compare_time(rounds: int, title: str, ours: Command, peer_title: str, peer: Command) -> None:
    mine, theirs = (cost.wall for cost in in_turn(rounds, ours, peer))
    row(title, f"{mine:.3f} s", peer_title, f"{theirs:.3f} s", f"{theirs / mine:.2f}x")


def tools(rounds: int) -> None:
    heading("Wall time", "mp", "Peer", "Peer's time", "Speed")
    run_once(under_mprun(SQLITE))
    run_once(under_heaptrack(SQLITE))
    peer = Command(["heaptrack_print", next(Path().glob("peer*"))])
    compare_time(
        rounds, "`mpreport`, `rows.sql`", mp("mpreport", "mp.bin"), "`heaptrack_print`", peer
    )
    true = Command(["true"])
    compare_time(20 * rounds, "`mprun true`", under_mprun(true), "`true`", true)
    if not has_memray():
        return
    script: list[object] = [WORKLOADS / "pywork.py", 100]
    run_once(under_mprun(Command([MEMRAY_PYTHON, *script]), "--stacks=python", "--python-objects"))
    run_once(under_memray(script, "--trace-python-allocators"))
    size = f"{events_in('mp.bin') / 1e6:.1f} M events"
    for words, verb in (
        (["mpreport"], "stats"),
        (["mpcheck"], "stats"),
        (["mpcat", "--format=csv"], "parse"),
    ):
        peer = Command([MEMRAY_PYTHON, "-m", "memray", verb, "peer.bin"])
        title = f"`{' '.join(words)}`, {size}"
        compare_time(rounds, title, mp(*words, "mp.bin"), f"`memray {verb}`", peer)


def scale(rounds: int) -> None:
    readers = {
        "mpcheck": mp("mpcheck", "mp.bin"),
        "mprepair": mp("mprepair", "mp.bin", "-o", "out", leaves="out"),
        "mpmerge": mp("mpmerge", "mp.bin", "-o", "out", leaves="out"),
        "mpcat": mp("mpcat", "--format=csv", "mp.bin"),
        "mpreport": mp("mpreport", "mp.bin"),
    }
    heading("Peak RSS and time", *(f"`{name}`" for name in readers))
    for pairs in (20_000_000, 200_000_000):
        run_once(under_mprun(Command([CHURN, 1, pairs]), "-q"))
        cells = []
        for reader in readers.values():
            memory, wall = peak_mib_and_seconds(reader)
            cells.append(f"{memory:.0f} MiB, {wall:.1f} s")
        size = Path("mp.bin").stat().st_size / 1e9
        row(f"{events_in('mp.bin') / 1e6:.0f} M events, {size:.2f} GB", *cells)

    heading("Wall time on the larger", "mp", "Peer", "Peer's time", "Speed")
    hashing = Command(["xxhsum", "-H3", "mp.bin"])
    compare_time(
        rounds, "`mpcheck --quick`", mp("mpcheck", "--quick", "mp.bin"), "`xxhsum -H3`", hashing
    )
    copying = Command(["sh", "-c", "cp --reflink=never mp.bin out && sync out"], leaves="out")
    for name in ("mprepair", "mpmerge"):
        compare_time(rounds, f"`{name}`", readers[name], "`cp` and `sync`", copying)
    seconds = json.loads(output_of(BUILD / "bin/mpcheck", "--quick", "--json", "mp.bin"))["seconds"]
    bounds = [f"--from={seconds * 0.5:.3f}", f"--to={seconds * 0.501:.3f}"]
    part = mp("mpcat", "--format=csv", *bounds, "mp.bin")
    compare_time(1, "`mpcat`, 0.1% of the time", part, "all of it", readers["mpcat"])


def sampling(rounds: int) -> None:
    jemalloc = ctypes.util.find_library("jemalloc")
    ours = {"LD_PRELOAD": str(BUILD / "lib/libmpcapture.so"), "MP_OUTPUT": "mp.bin"}
    heading("Added instructions a pair", "`--sample 512K`", "`--paused`", "jemalloc's profiler")
    for title, work in (("`churn`", Command([CHURN, 1, 5_000_000])), ("`rows.sql`", SQLITE)):
        run_once(under_mprun(work, "-q"))
        pairs = events_in("mp.bin") / 2

        def count(**variables: str) -> float:
            return instructions(Command(work.words, work.stdin, variables, "mp*.bin")) / pairs

        alone = count()
        cells = [count(**ours, MP_SAMPLE="512K") - alone, count(**ours, MP_PAUSED="1") - alone]
        if jemalloc:
            cells.append(
                count(LD_PRELOAD=jemalloc, MALLOC_CONF="prof:true") - count(LD_PRELOAD=jemalloc)
            )
        row(title, *(f"{cell:.1f}" for cell in cells), *([] if jemalloc else ["not installed"]))


def pauses(rounds: int) -> None:
    hoard: list[object] = [BUILD / "programs/hoard", 48, 10_000_000, 0]
    heading("Longest step, 48 threads, 10 M blocks", "CPU")
    modes = ["", "--sample=512K", "--min-lifetime=1s", "--rotate=1s"]
    prefixes: dict[str, list[object]] = {"without mp": []}
    for mode in modes:
        prefixes[f"`mprun {mode}`"] = [BUILD / "bin/mprun", "-qfo", "mp.bin", *mode.split()]
    for title, prefix in prefixes.items():
        longest = max(float(output_of(*prefix, *hoard)) for _ in range(rounds))
        row(title, f"{longest:.1f} ms")


def steady(rounds: int) -> None:
    output_of(BUILD / "bin/mprun", "-qfo", "mp.bin", BUILD / "programs/hoard", 4, 100_000, 600)
    lines = output_of(BUILD / "bin/mpcat", "--format=jsonl", "--events=gauge", "mp.bin")
    readings = [json.loads(line) for line in lines.splitlines()]
    minutes = (1, 2, 5, 10)
    heading("A steady heap, at minute", *map(str, minutes))
    for gauge in ("rss", "profiler"):
        series = [
            (reading["time"], reading["size"]) for reading in readings if reading["kind"] == gauge
        ]
        sizes = [
            max(point for point in series if point[0] < 60 * minute - 1)[1] for minute in minutes
        ]
        row(f"`{gauge}`", *(f"{size / 2**20:.1f} MiB" for size in sizes))


GROUPS: dict[str, Callable[[int], None]] = {
    group.__name__: group for group in (native, python, tools, scale, sampling, pauses, steady)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - GROUPS.keys():
        parser.error(f"no such group: {', '.join(unknown)}")
    needed = ("heaptrack", "sqlite3", "time", "valgrind", "xxhsum")
    if missing := [name for name in needed if not shutil.which(name)]:
        parser.error(f"install these first: {', '.join(missing)}")
    with tempfile.TemporaryDirectory(prefix="mp-bench-") as scratch:
        os.chdir(scratch)
        for name in arguments.groups or GROUPS:
            GROUPS[name](arguments.rounds)


if __name__ == "__main__":
    main()
