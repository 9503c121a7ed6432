"""The memory that profiling takes, inside the program and beside it."""
import contextlib
import os
import re
import statistics
import subprocess
import time
from pathlib import Path

import commands
from commands import BUILD, MEMRAY_PYTHON, TORCH_PYTHON, WORKLOADS, under_memray, under_mprun
from measure import Command, peak_mib_and_seconds, remove_leavings, run_once
from tables import heading, row

POLL_SECONDS = 0.005


def mib_in(status: str, field: str) -> float:
    return sum(map(int, re.findall(rf"^{field}:\s*(\d+)", status, re.MULTILINE))) / 1024


def added_to_python(rounds: int, title: str, python: Path, code: str) -> None:
    """The program reads its own peak, which so leaves out the profiler's other processes."""
    work = Command(
        [python, "-c", f"{code}; open('s', 'w').write(open('/proc/self/status').read())"]
    )

    def peak(command: Command) -> float:
        run_once(command)
        return mib_in(Path("s").read_text(), "VmHWM")

    alone, theirs, ours = (
        statistics.median(peak(command) for _ in range(rounds))
        for command in (work, under_memray(work), under_mprun(work))
    )
    row(title, f"{alone:.0f} MiB", f"{theirs - alone:+.0f} MiB", f"{ours - alone:+.0f} MiB")


def rss_of_mprun(session: int) -> float:
    total = 0.0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            process = Path("/proc", pid)
            if os.getsid(int(pid)) == session and (process / "exe").samefile(BUILD / "bin/mprun"):
                total += mib_in((process / "status").read_text(), "VmRSS")
    return total


def peak_of_mprun(work: Command) -> float:
    """Of all its processes at once. Pages that they share count for each."""
    command, peak = under_mprun(work), 0.0
    remove_leavings(command)
    words, nothing = map(str, command.words), subprocess.DEVNULL
    with subprocess.Popen([*words], stdout=nothing, stderr=nothing, start_new_session=True) as run:
        while run.poll() is None:
            peak = max(peak, rss_of_mprun(run.pid))
            time.sleep(POLL_SECONDS)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, run.args)
    return peak


def footprint(rounds: int) -> None:
    heading("Peak RSS of the program", "Alone", "memray", "`mprun`")
    if commands.has_torch():
        added_to_python(rounds, "`import torch`", TORCH_PYTHON, "import torch")
    for calls in (30_000, 300_000) if commands.has_memray() else ():
        code = f"{(WORKLOADS / 'new_code.py').read_text()}run_pieces({calls})"
        added_to_python(1, f"{calls:,} calls of `exec`", MEMRAY_PYTHON, code)
    heading("Peak RSS", "The program", "`mprun` itself")
    for title, work in ("`big_heap`", commands.BIG_HEAP), ("`cc1plus`", commands.compiling()):
        ours = statistics.median(peak_of_mprun(work) for _ in range(rounds))
        row(title, f"{peak_mib_and_seconds(work)[0]:.0f} MiB", f"{ours:.0f} MiB")
