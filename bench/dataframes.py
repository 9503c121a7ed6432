"""How fast captures become DataFrames, in how much memory, and how that scales over workers."""
import os
import statistics
from pathlib import Path

import commands
from commands import BUILD, MEMRAY_PYTHON, PYWORK, WORKLOADS, churn, mp, under_mprun
from measure import Command, output_of, peak_mib_and_seconds, run_once
from tables import heading, row

ENVIRONMENT = BUILD / "environments/tables"
PYTHON = ENVIRONMENT / "bin/python"
FLEET_SIZE, FLEET_PAIRS = 200, 200_000


def reading(python: Path, *words: object) -> list[object]:
    package = f"PYTHONPATH={WORKLOADS.parents[1] / 'python'}"
    return ["env", package, python, "-B", WORKLOADS / "frames.py", *words]


def rate(rounds: int, python: Path, *words: object) -> float:
    """In millions of events a second."""
    runs = [output_of(*reading(python, *words)).split() for _ in range(rounds)]
    return statistics.median(int(rows) / float(seconds) for rows, seconds in runs) / 1e6


def has_libraries() -> bool:
    if not PYTHON.exists():
        print("\nSkipped tables: run scripts/bootstrap environments tables.")
    return PYTHON.exists()


def frames(rounds: int) -> None:
    if not has_libraries() or not commands.has_memray():
        return
    run_once(under_mprun(PYWORK, "--stacks=python", "--python-objects"))
    run_once(commands.under_memray(commands.PYWORK, "--trace-python-allocators"))
    packages = next(ENVIRONMENT.glob("lib/python3.??/site-packages"))
    peers = [
        rate(rounds, MEMRAY_PYTHON, way, "peer.bin", packages)
        for way in ("memray_frame", "memray_numbers")
    ]
    heading("Million events a second", "mp", "memray, with lines", "memray, numbers only")
    for library in "pandas", "polars":
        ours = rate(rounds, PYTHON, f"{library}_frame", "mp.bin")
        row(library, f"{ours:.1f}", *(f"{peer:.2f} (mp: {ours / peer:.0f}x)" for peer in peers))


def streaming(rounds: int) -> None:
    if not has_libraries():
        return
    heading("Peak RSS and time", "`events()`", "`blocks()`")
    for pairs in 20_000_000, 200_000_000:
        run_once(under_mprun(churn(1, pairs), "-q"))
        costs = [
            peak_mib_and_seconds(Command(reading(PYTHON, "stream", "mp.bin", table)))
            for table in ("events", "blocks")
        ]
        row(f"{2 * pairs / 1e6:.0f} M events", *(f"{m:.0f} MiB, {s:.1f} s" for m, s in costs))


def fleet(rounds: int) -> None:
    if not has_libraries():
        return
    names = [f"node{number}.bin" for number in range(FLEET_SIZE)]
    for name in names:
        run_once(mp("mprun", "-q", "-o", name, *churn(1, FLEET_PAIRS).words))
    alone = FLEET_SIZE * 2 * FLEET_PAIRS / 1e6 / run_once(mp("mpreport", "leaks", *names)).wall
    heading(
        f"Totals of {FLEET_SIZE} captures", "Million events a second", "To one", "To `mpreport`"
    )
    cores = len(os.sched_getaffinity(0))
    rates = []
    for workers in (1 << n for n in range(cores.bit_length())):
        rates.append(rate(rounds, PYTHON, "fleet", "node*.bin", workers))
        ratios = f"{rates[-1] / rates[0]:.2f}x", f"{rates[-1] / alone:.2f}x"
        row(f"Workers: {workers}", f"{rates[-1]:.1f}", *ratios)
    for name in names:
        os.unlink(name)
