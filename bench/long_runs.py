"""What matters to a capture that stays on: pauses, scans and the profiler's own memory."""
import json
import re
import subprocess
import sys
import time
from pathlib import Path

from commands import PROGRAMS, WORKLOADS, mp
from measure import output_of
from tables import heading, row

MPRUN = list(mp("mprun", "-qfo", "mp.bin").words)


def start(*words: object) -> subprocess.Popen[bytes]:
    return subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL)


def pauses(rounds: int) -> None:
    hoard: list[object] = [PROGRAMS / "hoard", 48, 10_000_000, 0]
    heading("Longest step, 48 threads, 10 M blocks", "Median run", "Worst run")
    prefixes: dict[str, list[object]] = {"without mp": [], "`mprun`": MPRUN}
    for mode in ("--sample=512K", "--min-lifetime=1s", "--rotate=1s"):
        prefixes[f"`mprun {mode}`"] = [*MPRUN, mode]
    for title, prefix in prefixes.items():
        longest = sorted(float(output_of(*prefix, *hoard)) for _ in range(rounds))
        row(title, f"{longest[rounds // 2]:.1f} ms", f"{longest[-1]:.1f} ms")


def share_of_a_core(*options: str) -> float:
    """What mprun itself uses while the program's RSS keeps moving."""
    seconds = 30
    with start(*MPRUN, *options, sys.executable, WORKLOADS / "tides.py", 2048, seconds + 5) as run:
        time.sleep(seconds)
        return int(Path(f"/proc/{run.pid}/schedstat").read_text().split()[0]) / 1e9 / seconds


def scans(rounds: int) -> None:
    heading("A 5 GiB reservation, with this written", "A scan", "Longest slice")
    cost, old_kernel = PROGRAMS / "scan_cost", [PROGRAMS / "residents", "old_kernel"]
    cases: dict[str, list[object]] = {
        "10 MiB, so that the kernel's PSS is read too": [cost, 10],
        "200 MiB": [cost, 200],
        "1 GiB, scanned as after a fork": [cost, 1024, "forked"],
        "200 MiB, through `pagemap`": [*old_kernel, cost, 200],
    }
    for title, words in cases.items():
        row(title, *(f"{float(figure):.1f} ms" for figure in output_of(*words).split()))
    heading("`mprun`'s share of a core, with 2 GiB in flux", "Default", "`--no-resident`")
    row("Over 30 s", f"{share_of_a_core():.2%}", f"{share_of_a_core('--no-resident'):.2%}")


def rss_of(pid: int) -> int:
    return 1024 * int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def steady(rounds: int) -> None:
    minutes = (1, 2, 5, 10)
    keeper = []
    began = time.monotonic()
    with start(*MPRUN, PROGRAMS / "hoard", 4, 100_000, 60 * minutes[-1] + 5) as run:
        for minute in minutes:
            time.sleep(began + 60 * minute - time.monotonic())
            keeper.append(rss_of(run.pid))
    lines = output_of(*mp("mpcat", "--format=jsonl", "--events=gauge", "mp.bin").words)
    readings = [json.loads(line) for line in lines.splitlines()]

    def series(gauge: str) -> list[int]:
        points = [(each["time"], each["size"]) for each in readings if each["kind"] == gauge]
        return [max(p for p in points if p[0] < 60 * minute)[1] for minute in minutes]

    heading("A steady heap, at minute", *map(str, minutes))
    for title, sizes in (
        ("The program's RSS", series("rss")),
        ("The library's own mappings", series("profiler")),
        ("`mprun`'s RSS", keeper),
    ):
        row(title, *(f"{size / 2**20:.1f} MiB" for size in sizes))
