"""Measures how often `mpreport growth` is wrong on seeded runs: growth_rates.py FIRST COUNT."""
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import program, run


def wrong_runs(seeds, leaks, path):
    """A line on each run that has growth but no leak, or whose leak is not the most of it."""
    wrong = []
    for seed in seeds:
        command = [program("growth_runs"), str(seed), str(int(leaks)), path]
        makeup = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        gains = {}
        for line in run("mpreport", "growth", path, "--format=folded").stdout.splitlines():
            stack, before, after = line.rsplit(" ", 2)
            function = stack.split(";")[2]
            gains[function] = gains.get(function, 0) + int(after) - int(before)
        blamed = max(gains, key=gains.get, default=None)
        if blamed != (makeup.split()[-1] if leaks else None):
            wrong.append(f"seed {seed}: {makeup}: found {gains}")
    return wrong


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as directory:
        for leaks, name in (True, "misses"), (False, "false alarms"):
            wrong = wrong_runs(range(first, first + count), leaks, Path(directory, "run.bin"))
            print(*wrong, f"{name}: {len(wrong)} of {count}", sep="\n")
