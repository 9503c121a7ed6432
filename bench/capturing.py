"""What a capture adds to a program, beside the peers."""
import ctypes.util
import statistics
from pathlib import Path

import commands
from commands import PYWORK, SQLITE, churn, under_mprun
from measure import Command, instructions, run_once
from tables import heading, row

TURNS_A_ROUND = 3


def added_cpu(rounds: int, work: Command, options: list[str], peer: Command) -> list[float]:
    """Medians of the program alone, and of what the peer, mprun and mprun -q add to it.

    What we add is less than the program's own drift. So each of our runs is held against the plain
    run next to it, and there are several to a round."""
    turn = [under_mprun(work, *options), work, under_mprun(work, "-q", *options)]
    samples = []
    for _ in range(rounds):
        theirs = run_once(peer).cpu
        for _ in range(TURNS_A_ROUND):
            default, alone, quiet = (run_once(command).cpu for command in turn)
            samples.append((alone, theirs - alone, default - alone, quiet - alone))
    return [statistics.median(column) for column in zip(*samples)]


def compare(rounds: int, title: str, work: Command, options: list[str], peer: Command) -> None:
    alone, peer_added, *ours_added = added_cpu(rounds, work, options, peer)
    times = [
        f"{added:+.2f} s, " + (f"1/{peer_added / added:.1f}" if added > 0 else "in the noise")
        for added in ours_added
    ]
    events = commands.capture_facts()["events"]
    files = [commands.peer_capture(), Path("mp.bin")]
    sizes = [f"{file.stat().st_size / events:.3f}" for file in files]
    row(title, f"{alone:.2f} s", f"{peer_added:+.2f} s", *times, *sizes)


def native(rounds: int) -> None:
    heading("Added CPU", "Alone", "heaptrack", "`mprun`", "`mprun -q`", "Its B/event", "Ours")
    for title, work in (
        ("`churn 1 5000000`", churn(1, 5_000_000)),
        ("`churn 48 104167`", churn(48, 104_167)),
        ("`rows.sql`", SQLITE),
    ):
        compare(rounds, title, work, [], commands.under_heaptrack(work))


def python(rounds: int) -> None:
    if not commands.has_memray():
        return
    objects = "--trace-python-allocators"
    heading("`pywork.py 100`", "Alone", "memray", "`mprun`", "`mprun -q`", "Its B/event", "Ours")
    modes: list[tuple[str, list[str], list[str]]] = [
        ("Python stacks", ["--stacks=python", "--python-objects=none"], []),
        ("the defaults", [], []),
        ("and objects", ["--stacks=python", "--python-objects"], [objects]),
        ("and native stacks", ["--python-objects"], [objects, "--native"]),
    ]
    for title, ours, theirs in modes:
        compare(rounds, title, PYWORK, ours, commands.pywork_under_memray(*theirs))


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
