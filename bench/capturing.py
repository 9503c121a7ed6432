"""What a capture adds to a program, beside the peers."""
import contextlib
import ctypes.util
import json
import statistics
import tempfile
from pathlib import Path

import commands
from commands import IMPORT_TORCH, PYWORK, SQLITE, churn, mp, under_memray, under_mprun
from measure import Command, Cost, in_turn, instructions, output_of, run_once
from tables import heading, row

TURNS_A_ROUND = 2
COLUMNS = "`mprun`", "Its share", "After the exit", "The peer's file", "Ours"


def seconds_after_exit(run: Cost) -> float:
    """The exit begins with the search for lost blocks, or with the word that there is none."""
    events = output_of(*mp("mpcat", "--format=jsonl", "--events=search", "mp.bin").words)
    return run.wall - float(json.loads(events.splitlines()[0])["time"])


def describe_share(ours: float, theirs: float) -> str:
    if min(ours, theirs) <= 0:
        return "in the noise"
    return f"1/{theirs / ours:.1f}" if ours < theirs else f"{ours / theirs:.1f}x"


def compare(rounds: int, title: str, work: Command, peer: Command, *options: str) -> None:
    """What we add is less than the program's own drift. So each of our runs is held against the
    plain run next to it, and there are several to a round."""
    samples = []
    for _ in range(rounds):
        theirs = run_once(peer).cpu
        for _ in range(TURNS_A_ROUND):
            alone, ours = run_once(work).cpu, run_once(under_mprun(work, *options))
            samples.append((alone, theirs - alone, ours.cpu - alone, seconds_after_exit(ours)))
    alone, peer_added, added, wait = (statistics.median(column) for column in zip(*samples))
    share = describe_share(added, peer_added)
    files = [commands.peer_capture(), Path("mp.bin")]
    sizes = [f"{file.stat().st_size / 1e6:.2f} MB" for file in files]
    costs = f"{alone:.2f} s", f"{peer_added:+.2f} s", f"{added:+.2f} s"
    row(title, *costs, share, f"{wait:.2f} s", *sizes)


def native(rounds: int) -> None:
    heading("Added CPU", "Alone", "heaptrack", *COLUMNS)
    for title, work in (
        ("`cc1plus`", commands.compiling()),
        ("`clang-tidy`", commands.CLANG_TIDY),
        ("`big_heap`", commands.BIG_HEAP),
        ("`churn 1 5000000`", churn(1, 5_000_000)),
        ("`churn 48 104167`", churn(48, 104_167)),
        ("`rows.sql`", SQLITE),
    ):
        compare(rounds, title, work, commands.under_heaptrack(work))


def python(rounds: int) -> None:
    if not commands.has_memray():
        return
    heading("Added CPU", "Alone", "memray", *COLUMNS)
    objects = "--trace-python-allocators"
    modes: list[tuple[str, list[str], list[str]]] = [
        ("`pywork.py 100`", [], []),
        (
            "with every object, and Python stacks",
            ["--stacks=python", "--python-objects"],
            [objects],
        ),
        ("with every object, and native stacks", ["--python-objects"], [objects, "--native"]),
    ]
    for title, ours, theirs in modes:
        compare(rounds, title, PYWORK, under_memray(PYWORK, *theirs), *ours)
    if commands.has_torch():
        compare(rounds, "`import torch`", IMPORT_TORCH, under_memray(IMPORT_TORCH))


def short(rounds: int) -> None:
    count = 300
    work = Command(["sh", "-c", f"for i in $(seq {count}); do cat /dev/null; done"])
    heading(f"Each of {count} `cat`s", "Alone", "Added CPU", "Added wall time")
    for title, place in ("To the disk", "."), ("To tmpfs", "/dev/shm"):
        with tempfile.TemporaryDirectory(dir=place) as scratch, contextlib.chdir(scratch):
            alone, ours = in_turn(rounds * TURNS_A_ROUND, work, under_mprun(work))
        seconds = alone.cpu, ours.cpu - alone.cpu, ours.wall - alone.wall
        row(title, *(f"{1e3 * each / count:.2f} ms" for each in seconds))


def sampling(rounds: int) -> None:
    jemalloc = ctypes.util.find_library("jemalloc")
    ours = {"LD_PRELOAD": str(commands.BUILD / "lib/libmpcapture.so"), "MP_OUTPUT": "mp.bin"}
    heading("Added instructions a pair", "`--sample 512K`", "`--paused`", "jemalloc's profiler")
    for title, work in (("`churn 1 5000000`", churn(1, 5_000_000)), ("`rows.sql`", SQLITE)):
        run_once(under_mprun(work, "-q"))
        pairs = commands.capture_facts()["events"] / 2

        def count(**variables: str) -> float:
            return float(
                instructions(Command(work.words, work.stdin, variables, "mp*.bin")) / pairs
            )

        alone = count()
        cells = [count(**ours, MP_SAMPLE="512K") - alone, count(**ours, MP_PAUSED="1") - alone]
        if jemalloc:
            cells.append(
                count(LD_PRELOAD=jemalloc, MALLOC_CONF="prof:true") - count(LD_PRELOAD=jemalloc)
            )
        row(title, *(f"{cell:.1f}" for cell in cells), *([] if jemalloc else ["not installed"]))
