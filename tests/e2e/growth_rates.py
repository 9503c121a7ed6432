"""How often `mpreport growth` is wrong on seeded runs: growth_rates.py simulated|real COUNT."""
import contextlib
import subprocess
import sys
import tempfile

from growth_servers import gunicorn_shop, redis_cache, redis_window
from harness import program, run

HELD_OUT = 2_000_000  # the first seed; the rules were tuned on none from here on
# Each server, with a part of the stack that leaks.
SERVERS = {redis_cache: "hsetCommand", redis_window: "hsetCommand", gunicorn_shop: "shop.py:28)"}


def gains(*captures):
    """Each stack that rises, and by how much."""
    lines = run("mpreport", "growth", "--format=folded", *captures).stdout.splitlines()
    rows = [line.rsplit(" ", 2) for line in lines]
    return [(stack, int(after) - int(before)) for stack, before, after in rows]


def judge_simulated(seed, leaks):
    command = [program("growth_runs"), str(seed), str(int(leaks)), "run.bin"]
    makeup = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    found = {}
    for stack, gain in gains("run.bin"):
        function = stack.split(";")[2]
        found[function] = found.get(function, 0) + gain
    if max(found, key=found.get, default=None) != (makeup.split()[-1] if leaks else None):
        return f"{makeup}: found {found}"


def judge_real(seed, leaks):
    server, culprit = list(SERVERS.items())[seed // 6 % len(SERVERS)]
    found = gains(*server(seed, leaks))
    top = max(found, key=lambda row: row[1], default=None)
    if (not top or culprit not in top[0]) if leaks else top:
        return f"{server.__name__}: found {top}"


def wrong_runs(seeds, leaks, judge=judge_simulated):
    """A line on each run that has growth but no leak, or whose leak is not the most of it."""
    wrong = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            if fault := judge(seed, leaks):
                wrong.append(f"seed {seed}: {fault}")
    return wrong


if __name__ == "__main__":
    judge, count = {"simulated": judge_simulated, "real": judge_real}[sys.argv[1]], int(sys.argv[2])
    for leaks, name in (True, "misses"), (False, "false alarms"):
        wrong = wrong_runs(range(HELD_OUT, HELD_OUT + count), leaks, judge)
        print(*wrong, f"{name}: {len(wrong)} of {count}", sep="\n")
