"""A tail takes space only while its process is busy, and does without when there is none."""
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import program, run, wait_until
from hosts import (
    CAPTURE,
    FIRST,
    assert_whole,
    both_ways,
    count,
    dialogue,
    events,
    execute,
    need_namespaces,
    only_size,
    recorded,
    totals,
)
from puppets import Puppet
from specimens import hidden_tail

QUIET = 512 << 10


@pytest.fixture(params=["disk", "tmpfs"])
def anywhere(request, monkeypatch):
    if request.param == "disk":
        yield
        return
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        monkeypatch.chdir(directory)
        yield


def space():
    files = Path(f"{CAPTURE}.tail"), hidden_tail(CAPTURE)
    return sum(512 * file.stat().st_blocks for file in files)


def repaired_blocks():
    wait_until(lambda: "running" not in run("mprepair", CAPTURE, "-fo", "fixed").stdout)
    run("mpcheck", "--strict", "--heap", "fixed")
    return count(777, ["fixed"])


def be_busy(puppet):
    while space() < 4 * QUIET:
        puppet("churn 200000 100")


@both_ways
def test_a_process_that_was_never_busy_takes_little(way, anywhere):
    puppet = Puppet(way == "mprun")
    puppet("churn 50000 100", "leak 1000 777")
    assert space() <= QUIET
    puppet.end()
    assert count(777) == 1000


def test_a_few_parked_blocks_take_little(anywhere):
    puppet = Puppet(min_lifetime="1h")
    puppet("leak 300 777")
    assert space() <= QUIET
    puppet.end()
    assert count(777) == 300


@both_ways
def test_an_idle_python_takes_little(way):
    script = "import asyncio, json, unittest; print('idle', flush=True); input()"
    with dialogue(recorded(way, [sys.executable, "-c", script])) as talk:
        talk.reach("idle")
        wait_until(lambda: space() <= QUIET)
        talk.resume()
        assert talk.finish() == (0, "", "")
    assert_whole()


@both_ways
def test_a_process_that_falls_quiet_gives_the_space_back(way, anywhere):
    def has_shrunk():
        if way == "preload":  # timed work needs an event
            puppet("churn 1 100")
        return space() <= QUIET

    puppet = Puppet(way == "mprun")
    for _ in range(2):
        be_busy(puppet)
        puppet("leak 300 777")
        wait_until(has_shrunk)
    puppet("leak 3000 777")
    puppet.process.kill()
    if way == "mprun":
        os.kill(puppet.pid, signal.SIGKILL)
    puppet.end(-signal.SIGKILL)
    assert repaired_blocks() == 3600


@both_ways
def test_sixty_idle_workers_leave_a_small_volume_to_the_program(way):
    script = 'mount -t tmpfs -o size=500m none disk && cd disk && "$@" && cp * ..'
    os.mkdir("disk")
    command = recorded(way, [program("host_space"), "idle_workers"])
    done = execute([*need_namespaces("--mount"), "sh", "-c", script, "sh", *command])
    assert (done.returncode, done.stderr) == (0, "") and count(FIRST) == 60


def on_full_volume(way, command, **settings):
    """Records with the tail in a /dev/shm that fills up at the command's first line of output.
    The capture's own volume is too small for a tail, and large enough for the capture."""
    script = """
        mount -t tmpfs -o size=40m none disk && mount -t tmpfs -o size=80m none /dev/shm || exit
        "$@"; ended=$?; cp disk/*.bin .; exit $ended"""
    os.mkdir("disk")
    around = [*need_namespaces("--mount"), "sh", "-c", script, "sh"]
    with dialogue([*around, *recorded(way, command, f"disk/{CAPTURE}", **settings)]) as talk:
        talk.reach("ready")
        shm = Path(f"/proc/{talk.process.pid}/root/dev/shm")
        assert len(list(shm.glob(".*.tail"))) == 1
        subprocess.run(["sh", "-c", "cat /dev/zero >filler 2>&-"], cwd=shm)
        assert shutil.disk_usage(shm).free == 0
        talk.resume()
        assert talk.finish() == (0, "", "")


@both_ways
@pytest.mark.parametrize("settings", [{}, {"min_lifetime": "10s"}], ids=["plain", "culled"])
def test_a_tail_that_cannot_grow_loses_nothing(way, settings):
    on_full_volume(way, [program("host_space"), "gets_busy"], **settings)
    assert_whole()
    assert totals()["allocated_blocks"] == 300_000 + 2**14
    blocks = events("alloc", *only_size(FIRST))
    assert len({block["stack"] for block in blocks}) == len(blocks) == 2**14


@both_ways
def test_a_kill_loses_nothing_on_file_systems_without_fallocate(way):
    command = [program("host_output"), "without", "fallocate", *recorded(way, [program("puppet")])]
    with dialogue(command, start_new_session=True) as talk:
        talk.process.stdin.write("leak 1000 777\n")
        talk.process.stdin.flush()
        talk.reach("0")
        os.killpg(talk.process.pid, signal.SIGKILL)
        talk.finish()
    assert repaired_blocks() == 1000
