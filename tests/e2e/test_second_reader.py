"""The tools and the reader in spec/reader agree on real captures and on random damage."""
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from agreement import assert_mpcat_agrees, assert_mpcheck_agrees, assert_mprepair_agrees
from agreement import assert_holds_just, mutants
from harness import program, run, tool

MUTANTS = int(os.environ.get("MP_MUTANTS", 300))
ROWS = """
CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)
INSERT INTO t SELECT i, printf('user-%d', i * 7919 % 1003) FROM n;
SELECT count(DISTINCT upper(name)) FROM t;
"""


def assert_all_agree(*paths):
    for path in paths:
        assert assert_mpcheck_agrees(path).verdict == "valid"
    events = assert_mpcat_agrees(*paths)
    run("mpmerge", *paths, "-o", "merged.bin", "--compress=zlib")
    assert_holds_just("merged.bin", *paths)
    return events


def allocations(events):
    return [event for event in events if event["event"] == "alloc"]


def frames(events):
    return (frame for event in events for frame in event.get("frames", []))


def test_both_readers_agree_on_sqlite():
    run("mprun", "-o", "a.bin", "sqlite3", ":memory:", input=ROWS)
    events = assert_all_agree("a.bin")
    assert len(allocations(events)) > 500
    names = {it.get("function") for frame in frames(events) for it in frame.get("sources", [])}
    assert "sqlite3_step" in names


def test_both_readers_agree_on_threads():
    run("mprun", "-o", "a.bin", "--tick=1us", program("churn"), 4, 500, 2)
    assert len({event["thread"] for event in allocations(assert_all_agree("a.bin"))}) >= 4


def test_both_readers_agree_on_forks_and_execs():
    run("mprun", "-o", "a.bin", "sh", "-c", "ls / | sort | uniq; exec sort /dev/null")
    paths = sorted(Path().glob("a*.bin"))
    events = assert_all_agree(*paths)
    assert len(paths) >= 4 and {"fork", "exec"} <= {event["event"] for event in events}


def test_both_readers_agree_on_a_sampled_python():
    script = "kept = [bytes(5000) for _ in range(1000)]"
    run("mprun", "-o", "a.bin", "--sample=64K", sys.executable, "-S", "-c", script)
    assert any(event.get("weight") for event in allocations(assert_all_agree("a.bin")))


def test_both_readers_agree_on_a_killed_process():
    command = [tool("mprun"), "-q", "-o", "a.bin", program("waiter"), "1000"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mprun:
        os.kill(int(mprun.stdout.readline()), signal.SIGKILL)
    assert [event.get("size") for event in assert_all_agree("a.bin")].count(777) == 1000


def test_the_capture_that_is_mutated_is_valid():
    Path("original.bin").write_bytes(mutants.original())
    assert assert_mpcheck_agrees("original.bin").verdict == "valid"
    assert assert_mpcat_agrees("original.bin")


@pytest.mark.parametrize("seed", range(MUTANTS))
def test_both_readers_make_the_same_of_a_mutant(seed):
    Path("mutant.bin").write_bytes(mutants.mutant(seed))
    assert_mpcheck_agrees("mutant.bin")
    assert_mpcat_agrees("mutant.bin")
    assert_mprepair_agrees("mutant.bin")


@pytest.mark.parametrize("seed", range(MUTANTS // 5))
def test_both_readers_make_the_same_of_two_damaged_copies(seed):
    copies = [Path("a.bin"), Path("b.bin")]
    for number, path in enumerate(copies):
        path.write_bytes(mutants.mutant(f"{seed}.{number}", forgeries=False))
    Path("original.bin").write_bytes(mutants.original())
    done = run("mpmerge", *copies, "-o", "merged.bin", status=None)
    healed = [
        Path("original.bin") if re.search(f"{path}: healed .* another copy", done.stderr) else path
        for path in copies
    ]
    if assert_mpcat_agrees(*copies, healed_to=healed) or done.returncode == 0:
        assert_holds_just("merged.bin", *healed)
