"""The timeline is right, and the program unharmed, whatever it does to its clocks."""
import platform
import time

import pytest
from harness import program, run
from hosts import (
    CAPTURE,
    FIRST,
    SECOND,
    assert_whole,
    both_ways,
    captures,
    count,
    endings,
    events,
    execute,
    need_namespaces,
    only_size,
    recorded,
    tails,
    unharmed,
)

HOST = program("host_clocks")


def times(size):
    return [event["time"] for event in events("alloc", *only_size(size))]


def record_in_real_time(command):
    """Checks that all events come in order, within the time that the command took."""
    start = time.monotonic()
    done = execute(command)
    took = time.monotonic() - start
    assert (done.returncode, done.stderr, tails()) == (0, "", [])
    moments = [*times(FIRST), *times(SECOND), max(event["time"] for event in events("end"))]
    assert moments == sorted(moments) and 0 <= moments[0] and moments[-1] <= took + 0.01


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs PR_SET_TSC")
@both_ways
@pytest.mark.parametrize("settings", [{}, {"min_lifetime": "1ns", "duration": "1h"}])
def test_a_thread_may_forbid_itself_the_cycle_counter(way, settings):
    if settings:
        unharmed(way, [HOST, "without_counter"], **settings)
    else:
        record_in_real_time(recorded(way, [HOST, "without_counter"]))
        before, after = times(FIRST)
        assert after - before >= 0.29 and count(100) == 120000
    assert_whole(files=2)


def test_recording_ends_before_strict_seccomp():
    if execute([HOST, "strict"]).returncode == 77:
        pytest.skip("needs a process with no seccomp filter")
    assert "strict mode" in unharmed("mprun", [HOST, "strict"], complains=True)
    run("mpcheck", CAPTURE)
    assert (count(FIRST), count(SECOND), len(events("note"))) == (1, 0, 1)


@both_ways
@pytest.mark.parametrize("offset", ["-20", "100000"])
@pytest.mark.parametrize("scenario, files", [("by_fork", 2), ("by_exec", 1), ("by_setns", 1)])
def test_a_time_namespace_moves_neither_events_nor_deadlines(way, scenario, files, offset):
    allowed = need_namespaces("--time")[:-1]
    record_in_real_time([*allowed, *recorded(way, [HOST, scenario, offset], duration="1h")])
    assert_whole(files)
    assert (count(FIRST), count(SECOND), endings()[-1]) == (1, 1, ("exit", 0))
    assert times(SECOND)[0] - times(FIRST)[0] >= 0.045


def test_the_whole_run_may_be_in_one():
    around = need_namespaces("--time", "--fork", "--monotonic=5000")
    record_in_real_time([*around, *recorded("mprun", [HOST, "by_fork", "100000"])])


def test_a_delay_is_not_cut_short_by_one():
    allowed = need_namespaces("--time")[:-1]
    done = execute([*allowed, *recorded("mprun", [HOST, "by_fork", "100000"], delay="1h")])
    assert done.returncode == 0 and not captures()


def test_a_faked_clock_gettime_is_not_ours():
    script = f'LD_PRELOAD="{program("libfake_clock.so")} $LD_PRELOAD" exec {HOST} plain'
    record_in_real_time(recorded("mprun", ["sh", "-c", script]))
    assert count(SECOND) == 1
