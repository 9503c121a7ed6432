"""The throughput that a real server loses."""
import csv
import os
import shutil
import statistics
import subprocess
import time

from commands import under_heaptrack, under_mprun
from measure import Command, output_of, remove_leavings
from tables import heading, row

SOCKET = "redis.sock"
SERVER = Command(["./redis-server", "--port", 0, "--save", "", "--unixsocket", SOCKET])
# How many requests are sent at once, and how many in all.
LOADS = (1, 200_000), (16, 1_000_000)


def sets_a_second(server: Command) -> list[float]:
    remove_leavings(server)
    nothing, rates = subprocess.DEVNULL, []
    with subprocess.Popen([*map(str, server.words)], stdout=nothing, stderr=nothing) as run:
        while not os.path.exists(SOCKET) and run.poll() is None:
            time.sleep(0.01)
        try:
            for at_once, count in LOADS:
                load = f"-s {SOCKET} -t set -r 100000 -P {at_once} -n {count} --csv".split()
                (result,) = csv.DictReader(output_of("redis-benchmark", *load).splitlines())
                rates.append(float(result["rps"]))
        finally:
            output_of("redis-cli", "-s", SOCKET, "shutdown", "nosave")
    return rates


def redis(rounds: int) -> None:
    # Debian's server is a link to this file, in a package that would also start a service.
    os.symlink(str(shutil.which("redis-check-rdb")), "redis-server")
    servers = under_heaptrack(SERVER), SERVER, under_mprun(SERVER)
    runs = [[sets_a_second(server) for server in servers] for _ in range(rounds)]
    os.remove("redis-server")
    heading("redis, `SET`s a second", "Alone", "Lost to heaptrack", "Lost to `mprun`")
    for load, (at_once, _) in enumerate(LOADS):
        rates = [[each[load] for each in run] for run in runs]
        samples = [(alone, 1 - theirs / alone, 1 - ours / alone) for theirs, alone, ours in rates]
        rate, *losses = (statistics.median(column) for column in zip(*samples))
        row(f"{at_once} at a time", f"{rate:,.0f}", *(f"{loss:.0%}" for loss in losses))
