"""A rotating capture goes on after a full disk or a deleted file, with a gap that readers see."""
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from harness import run, wait_until
from hosts import dialogue, need_namespaces, needs_root, recorded
from puppets import Puppet, captures, events, sizes, verdict

with_and_without_mprun = pytest.mark.parametrize("keeper", [True, False], ids=["mprun", "preload"])


def churn_until(puppet, condition):
    wait_until(lambda: puppet("churn 2000 100") == 0 and condition())


def gaps():
    return events(*captures(), kinds="gap")


def assert_one_history_with_a_gap():
    (gap,) = gaps()
    assert gap["kind"] == "dropped" and not gap.get("value")
    run("mpcheck", *captures())
    assert not list(Path().glob("*.tail")) and not list(Path().glob(".*"))
    report = run("mpreport", "--strict", "--max-peak=1G", *captures(), status=1)
    assert "an unknown number of events" in report.stdout
    assert "Nothing of process" not in report.stdout


@pytest.fixture
def small_disk(monkeypatch):
    """Works on a file system of 1 MiB, which a process in a namespace of its own keeps mounted."""
    os.mkdir("disk")
    script = "mount -t tmpfs -o size=1m none disk && cd disk && echo $$ && read line"
    with dialogue([*need_namespaces("--mount"), "sh", "-c", script]) as holder:
        pid = holder.process.stdout.readline().strip()
        monkeypatch.chdir(f"/proc/{pid}/cwd")
        yield f"/proc/{pid}/cwd/c.bin"


def fill_disk():
    with open("filler", "wb", buffering=0) as filler, pytest.raises(OSError):
        while True:
            filler.write(bytes(4096))


def has_write_error():
    ends = run("mpcat", "--events=end", *captures(), status=None).stdout
    return "write error" in ends


@with_and_without_mprun
def test_it_resumes_after_a_full_disk(small_disk, keeper):
    puppet = Puppet(keeper, rotate="1h", output=small_disk)
    puppet("leak 3 1001", "mark before")
    churn_until(puppet, lambda: sizes("c.bin") == [1001] * 3)
    fill_disk()
    churn_until(puppet, has_write_error)
    puppet("leak 1 1002", "churn 50000 100", "free 1")
    assert captures() == ["c.bin"]
    os.unlink("filler")
    churn_until(puppet, lambda: len(captures()) == 2)
    puppet("free 1", "leak 2 1003")
    said = puppet.end()
    assert ("No space left" in said and "after a gap" in said) == keeper
    assert "could not be recorded" not in said
    assert_one_history_with_a_gap()
    assert sizes(*captures()) == [1001] * 3 + [1003] * 2
    # The block from before the gap is known to be freed after it.
    totals = json.loads(run("mpreport", "--format=json", *captures()).stdout)["totals"]
    assert 2 * 1001 + 2 * 1003 <= totals["leaked_bytes"] < 3 * 1001 + 2 * 1003
    (gap,), (first_end, _) = gaps(), events(*captures(), kinds="end")
    assert gap["time"] == first_end["time"] and gap["span"] > 0


@pytest.mark.parametrize("recovers", [True, False])
def test_a_disk_that_is_full_from_the_start(small_disk, recovers):
    fill_disk()
    puppet = Puppet(rotate="1h", output=small_disk)
    puppet("churn 1000 100")
    if recovers:
        os.unlink("filler")
        churn_until(puppet, lambda: captures() and os.path.getsize("c.bin"))
    assert ("1 process could not be recorded" in puppet.end()) != recovers
    assert captures() == ["c.bin"] * recovers
    assert not recovers or len(gaps()) == 1


@with_and_without_mprun
@pytest.mark.parametrize("last", ["churn", "exit 0", "exec"])
def test_it_resumes_after_its_file_is_deleted(keeper, last):
    puppet = Puppet(keeper, rotate="1h")
    os.unlink("c.bin")
    puppet("leak 1 1001")
    if last == "churn":
        churn_until(puppet, captures)
        puppet("leak 2 1003")
    else:
        puppet.send(last)
    assert ("was deleted" in puppet.end()) == keeper
    assert captures() == [f"c.{puppet.pid}-2.bin"]
    assert_one_history_with_a_gap()
    assert sizes(*captures()).count(1003) == (2 if last == "churn" else 0)


def test_it_resumes_after_its_directory_is_made_anew():
    os.mkdir("out")
    puppet = Puppet(rotate="16K", output="out/c.bin")
    shutil.rmtree("out")
    puppet("churn 100000 100", "fork", "leak 1 8", "exit 0")
    os.mkdir("out")
    os.chdir("out")
    churn_until(puppet, captures)
    puppet("leak 2 1003")
    assert "1 process could not be recorded" in puppet.end()
    assert len(gaps()) == 1 and sizes(*captures()) == [1003] * 2


def test_a_stop_during_the_outage_holds():
    os.mkdir("out")
    puppet = Puppet(rotate="16K", output="out/c.bin", toggle_signal="USR1")
    shutil.rmtree("out")
    puppet("churn 100000 100")
    os.kill(puppet.pid, signal.SIGUSR1)
    puppet("pid")
    os.mkdir("out")
    puppet("churn 100000 100")
    puppet.end()
    assert not os.listdir("out")


@with_and_without_mprun
@pytest.mark.parametrize("windows", [False, True], ids=["rotation", "windows"])
def test_an_exec_after_pruning_leaves_the_last_file_sealed(keeper, windows):
    puppet = Puppet(keeper, **({} if windows else {"rotate": "16K"}))
    while len(captures()) < 5:
        puppet(*(["stop", "start", "leak 1 8"] if windows else ["churn 2000 100"]))
    puppet("leak 1 8")
    *old, last = captures()
    for name in old:
        os.unlink(name)
    puppet("leak 1 1001", "exec", "leak 1 1002")
    puppet.end()
    assert {verdict(name)["verdict"] for name in captures()} == {"valid"}
    assert sizes(*captures())[-2:] == [1001, 1002] and not list(Path().glob("*.tail"))
    assert windows or captures()[0] == last


@needs_root
def test_files_that_mprun_creates_for_a_process_never_take_a_pruned_name():
    script = """if True:
        import os, sys
        os.setuid(65534)
        while print("more?", flush=True) or sys.stdin.readline():
            for size in range(2000):
                bytes(1000 + size * 7919 % 5003)"""
    with dialogue(recorded("mprun", [sys.executable, "-c", script], rotate="16K")) as talk:

        def write_files(count):
            while talk.reach("more?") or len(captures()) < count:
                talk.resume()
            talk.resume()

        write_files(3)
        pruned = captures()[:2]
        for name in pruned:
            os.unlink(name)
        write_files(len(captures()) + 2)
        talk.finish()
    assert not set(pruned) & set(captures())


def test_an_exec_after_a_rename_leaves_that_file_sealed():
    puppet = Puppet(keeper=False)
    puppet("leak 1 1001")
    os.rename("c.bin", "moved.bin")
    puppet("exec")
    puppet.end()
    assert verdict("moved.bin")["verdict"] == "valid" and sizes("moved.bin") == [1001]
