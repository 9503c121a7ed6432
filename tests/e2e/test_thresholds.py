"""Windows that open by themselves, and those of a pre-fork server."""
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import HANG_SECONDS, run, tool, wait_until
from hosts import both_ways, captures, endings, events, execute, recorded
from pythons import PROGRAMS, SYSTEM
from test_python_gunicorn import SIZE, request

GROWER = """
import time
kept = []
for step in range(1, 13):
    kept.append(bytearray(b"x") * ((8 << 20) + step))
    time.sleep(0.03)
"""


def steps_recorded():
    blocks = events("alloc", f"--min-size={8 << 20}")
    return [event["size"] - (8 << 20) - 1 for event in blocks]


@both_ways
def test_recording_starts_once_rss_has_passed_the_size(way):
    done = execute(recorded(way, [SYSTEM, "-c", GROWER], start_above="60M"))
    assert done.returncode == 0, done.stderr
    steps = steps_recorded()
    assert steps == list(range(steps[0], 13)) and 7 <= steps[0] <= 9
    assert "before a process's capture began" in run("mpreport", *captures()).stdout


def test_a_duration_counts_from_then():
    command = [SYSTEM, "-c", "import time; time.sleep(0.3)" + GROWER + "time.sleep(0.5)"]
    execute(recorded("mprun", command, start_above="30M", duration="100ms"))
    assert endings() == [("stop", 0)] and 3 <= steps_recorded()[0] <= 5


def test_a_process_that_stays_small_leaves_nothing_though_it_was_large_before_an_exec():
    command = [SYSTEM, "-c", "import os; big = b'x' * (80 << 20); os.execvp('ls', ['ls'])"]
    run("mprun", "-o", "c.bin", "--only=ls", "--start-above=40M", *command)
    done = run("mprun", "-o", "c.bin", "--start-above=40M", "ls")
    assert "no process allocated while its RSS was above 40.0 MiB" in done.stderr
    assert not captures()


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def reopened_logs(log):
    """Each process of gunicorn opens its log anew at USR1, and the master then passes that on."""
    return log.read_text().count("Handling signal: usr1")


def has_taken_its_signals(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return "ShdPnd:\t0000000000000000" in status and "State:\tS" in status


@pytest.mark.parametrize("target", ["group", "master"])
def test_one_signal_toggles_each_gunicorn_worker_once(target):
    log = Path("log")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        server = subprocess.Popen(
            [tool("mprun"), "-qo", "c.bin", "--paused", "--toggle-signal=USR1", SYSTEM, "-B"]
            + ["-m", "gunicorn", "--preload", f"--bind=fd://{fd}", f"--error-logfile={log}"]
            + [f"--timeout={HANG_SECONDS}", f"--pythonpath={PROGRAMS}", "leaky_app"],
            pass_fds=[fd],
            start_new_session=True,
        )
    try:
        worker = request(port)
        [master] = [pid for pid in children_of(server.pid) if worker in children_of(pid)]
        for toggles in 1, 2:
            # So that the worker takes its first copy before the second is sent.
            os.kill(master, signal.SIGSTOP)
            os.kill(-server.pid if target == "group" else master, signal.SIGUSR1)
            wait_until(lambda: has_taken_its_signals(worker))
            os.kill(master, signal.SIGCONT)
            wait_until(lambda: reopened_logs(log) == toggles and has_taken_its_signals(master))
            wait_until(lambda: has_taken_its_signals(worker))
            for _ in range(20):
                request(port)
    finally:
        server.terminate()
        assert server.wait(HANG_SECONDS) == 0
    top = json.loads(run("mpreport", "leaks", "--format=json", *captures()).stdout)["rows"][0]
    assert (top["function"], top["blocks"]) == ("application", 20) and top["bytes"] > 20 * SIZE
