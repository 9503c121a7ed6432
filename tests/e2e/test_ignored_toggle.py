"""A program that ignores the toggle signal hands that on to those that it starts."""
import os
import signal
from pathlib import Path

import pytest
from harness import program, wait_until
from hosts import FIRST, SECOND, count, dialogue, execute, recorded, unharmed

HOST = program("host_hangups")
WAYS = ["exec", "fork", "vfork", "spawn", "system", "popen", "wordexp", "threads"]
TOGGLED = {"paused": True, "toggle_signal": "HUP"}


@pytest.mark.parametrize("shell", [[], ["unrecorded"]])
@pytest.mark.parametrize("way", WAYS)
def test_a_shell_under_nohup_outlives_a_hangup(way, shell):
    command = [HOST, f"by_{way}", *shell]
    alone = execute(["nohup", *command])
    watched = execute(["nohup", *recorded("mprun", command, **TOGGLED)])
    assert "alive" in alone.stdout
    assert (watched.returncode, sorted(watched.stdout)) == (0, sorted(alone.stdout))
    if way != "exec":
        assert (count(FIRST), count(SECOND)) == (0, 1)


def test_the_signal_still_toggles_after_an_exec_has_failed():
    unharmed("mprun", [HOST, "after_failure"], around=["nohup"], **TOGGLED)
    assert (count(FIRST), count(SECOND)) == (0, 1)


def catches_hangups(pid):
    caught = Path(f"/proc/{pid}/status").read_text().split("SigCgt:")[1].split()[0]
    return int(caught, 16) >> (signal.SIGHUP - 1) & 1


def test_and_while_system_waits():
    with dialogue(["nohup", *recorded("preload", [HOST, "during_system"], **TOGGLED)]) as host:
        host.reach("started")
        wait_until(lambda: catches_hangups(host.process.pid))
        os.kill(host.process.pid, signal.SIGHUP)
        assert host.finish()[0] == 0
    assert (count(FIRST), count(SECOND)) == (1, 0)


def test_without_nohup_the_shell_dies_as_it_would():
    done = execute(recorded("mprun", [HOST, "by_spawn", "unrecorded"], **TOGGLED))
    assert done.stdout == f"{signal.SIGHUP:d}\n"
