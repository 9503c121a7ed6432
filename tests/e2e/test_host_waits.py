"""No thread waits in a hook for another that cannot run."""
import pytest
from harness import program, run
from hosts import (
    FIRST,
    SECOND,
    THIRD,
    assert_whole,
    both_ways,
    captures,
    count,
    events,
    execute,
    only_size,
    recorded,
    stacks,
    totals,
    unharmed,
)

HOST = program("host_waits")


def finish(way, command, **settings):
    done = execute(recorded(way, command, **settings))
    assert done.returncode == 0, done.stderr


def lost_events():
    return sum(gap["lost"] for gap in events("gap"))


@both_ways
def test_threads_that_hold_every_lane_cost_no_event(way):
    unharmed(way, [HOST, "held_in_calls"])
    assert_whole(files=2)
    assert (count(SECOND), count(THIRD)) == (600, 1)
    assert ["held_in_calls" in stack for stack in stacks(FIRST)] == [True] * 100
    assert len(events("map", *only_size(FIRST))) == 1


def test_rotation_waits_for_them_without_holding_up_the_others():
    unharmed("mprun", [HOST, "held_in_calls"], rotate="16K", no_children=True)
    assert len(captures()) > 1
    assert_whole(files=len(captures()))
    assert (count(FIRST), count(SECOND)) == (100, 600)


@pytest.mark.parametrize("settings", [{"sample": 1}, {"min_lifetime": "1h"}])
def test_suspended_threads_hold_up_neither_sampling_nor_culling(settings):
    unharmed("mprun", [HOST, "suspended"], **settings)
    assert_whole()
    assert count(FIRST) == 100


@pytest.mark.parametrize("settings", [{"sample": 1}, {"min_lifetime": "20ms"}])
def test_their_tables_stay_exact_without_locks(settings):
    finish("mprun", [program("traded_blocks")], **settings)
    assert_whole()
    found = totals()
    # The rest are the C library's, one for each thread.
    assert found["leaked_blocks"] == 0 and 0 <= found["allocated_blocks"] - 800000 <= 4


@pytest.mark.parametrize("scenario", ["stopped_writing", "stopped_defining"])
def test_a_thread_that_a_debugger_stopped_costs_no_event(scenario):
    finish("mprun", [HOST, scenario], no_children=True)
    assert_whole()
    assert count(FIRST) == 100


@pytest.mark.parametrize(
    "way, scenario, settings",
    [("preload", "stopped_writing", {}), ("mprun", "stopped_rotating", {"rotate": "16K"})],
)
def test_events_that_have_nowhere_to_go_meanwhile_are_counted(way, scenario, settings):
    finish(way, [HOST, scenario], no_children=True, **settings)
    assert count(FIRST) == 0 and 100 < lost_events() < 2 * 200000 + 200
    run("mpcheck", *captures())
    run("mpcheck", "--strict", *captures(), status=1)


def test_a_real_time_thread_lends_its_priority():
    if execute(["chrt", "--fifo", "3", "true"]).returncode:
        pytest.skip("needs real-time priorities")
    unharmed("mprun", [HOST, "inverted"])
    assert_whole()
    assert [event.get("name") for event in events("thread")].count("urgent") == 100
