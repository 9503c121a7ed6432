"""What `mprun --keep` costs beside a full capture, and how long it makes a program wait."""
import json
from pathlib import Path

from commands import PROGRAMS, SQLITE, churn, mp, under_heaptrack, under_mprun
from measure import Command, in_turn, output_of, run_once
from tables import heading, row

KEEP = "--keep=4M"
HEAPS = (100_000, 1_000_000, 10_000_000)  # blocks
SCALE = 1_000_000


def longest_wait() -> float:
    """In milliseconds, by the clock on the wall, of any thread for the profiler."""
    lines = output_of(*mp("mpcat", "--format=jsonl", "--events=gauge", "mp.bin").words)
    readings = map(json.loads, lines.splitlines())
    return float(max(r["size"] for r in readings if r["kind"] == "longest_wait_ns")) / 1e6


def keep_pause(rounds: int) -> None:
    heading("Longest wait, 4 threads, with blocks", "`mprun`", f"`{KEEP}`", "Its file")
    for blocks in HEAPS:
        hoard = Command([PROGRAMS / "hoard", 4, blocks, 3])
        medians = []
        for options in ("-q",), ("-q", KEEP):
            waits = []
            for _ in range(rounds):
                run_once(under_mprun(hoard, *options))
                waits.append(longest_wait())
            medians.append(f"{sorted(waits)[rounds // 2]:.1f} ms")
        row(f"{blocks:,}", *medians, f"{Path('mp.bin').stat().st_size / 2**20:.1f} MiB")


def keep_cost(rounds: int) -> None:
    heading("Added CPU", "`mprun -q`", f"`{KEEP}`", "heaptrack", "Ratio")
    works = {
        "sqlite3": SQLITE,
        "Churn, 2 threads": churn(2, 10 * SCALE),
        "A heap that grows": Command([PROGRAMS / "hoard", 2, 5 * SCALE, 0]),
    }
    for title, work in works.items():
        kept = under_mprun(work, "-q", KEEP)
        alone, *costs = in_turn(rounds, work, under_mprun(work, "-q"), kept, under_heaptrack(work))
        added = [cost.cpu - alone.cpu for cost in costs]
        row(title, *(f"{cpu:.2f} s" for cpu in added), f"{added[1] / added[2]:.2f}")
