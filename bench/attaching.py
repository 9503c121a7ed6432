"""How long attaching stops a process, and how soon recording begins."""
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from commands import MEMRAY_PYTHON, PROGRAMS, WORKLOADS, has_memray, memray, mp
from tables import heading, row

PATIENCE = 60
Attacher = Callable[[int], Sequence[object]]


def by_mprun(pid: int) -> Sequence[object]:
    return mp("mprun", "-qo", "attached.bin", "--duration=1s", "-p", pid).words


def by_heaptrack(pid: int) -> Sequence[object]:
    # It detaches at Ctrl-C, and has no duration.
    return ["timeout", "-sINT", "5", "heaptrack", "-o", "attached", "-p", pid]


def by_memray(pid: int) -> Sequence[object]:
    return memray("attach", "-o", "attached.bin", "--duration=1", pid).words


def has_output_open(pid: int) -> bool:
    """Each of the three has the process open its output just before it records."""
    for link in Path(f"/proc/{pid}/fd").iterdir():
        try:
            if any(word in os.readlink(link) for word in ("/attached.bin", "heaptrack_fifo")):
                return True
        except FileNotFoundError:
            pass
    return False


def attach_once(work: Sequence[object], attacher: Attacher | None) -> tuple[float, float]:
    """The longest pause in milliseconds, from before attaching until after detaching, and the
    seconds until recording began."""
    for stale in Path().glob("attached*"):
        stale.unlink()
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(list(map(str, work)), stdin=pipe, stdout=pipe, bufsize=0) as target:

        def longest_pause() -> float:
            assert target.stdin and target.stdout
            target.stdin.write(b"\n")
            return float(target.stdout.readline())

        longest_pause()
        began = recording = time.monotonic()
        if attacher:
            words = list(map(str, attacher(target.pid)))
            with subprocess.Popen(words, stdin=nothing, stdout=nothing, stderr=nothing):
                while not has_output_open(target.pid):
                    if time.monotonic() > began + PATIENCE:
                        raise SystemExit(f"{' '.join(words)} did not attach")
                    time.sleep(0.002)
                recording = time.monotonic()
        time.sleep(1.5)
        return longest_pause(), recording - began


def attach(rounds: int) -> None:
    peers: dict[str, Attacher | None] = {"nothing attached": None, "`mprun -p`": by_mprun}
    if shutil.which("gdb"):
        peers["`heaptrack -p`"] = by_heaptrack
    else:
        print("\nSkipped the peers, which need gdb.")
    cases = [(f"C, {count} thread(s)", [PROGRAMS / "ticker", count], peers) for count in (1, 16)]
    if has_memray():
        with_memray = peers | ({"`memray attach`": by_memray} if shutil.which("gdb") else {})
        cases.append(("Python", [MEMRAY_PYTHON, WORKLOADS / "ticker.py"], with_memray))
    heading("Attaching", "", "Longest pause, median run", "Worst run", "Recording begins after")
    for title, work, attachers in cases:
        for name, attacher in attachers.items():
            pauses, delays = zip(*(attach_once(work, attacher) for _ in range(rounds)))
            delay = f"{statistics.median(delays):.3f} s" if attacher else ""
            row(title, name, f"{statistics.median(pauses):.1f} ms", f"{max(pauses):.1f} ms", delay)
