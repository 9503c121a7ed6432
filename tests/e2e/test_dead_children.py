"""A dead child's capture is finished and its tail removed, with or without mprun."""
import os
import signal
import sys

import pytest
from harness import program, wait_until
from hosts import (
    SECOND,
    THIRD,
    assert_whole,
    await_sealed,
    both_ways,
    count,
    dialogue,
    endings,
    execute,
    recorded,
    tails,
)
from specimens import hidden_tail, killed

# The parent and one child that lives on have a tail and a pointer each.
LIVING = 4


def assert_nothing_lost(talk):
    assert talk.finish() == (0, "", "")
    await_sealed()
    wait_until(lambda: not tails())
    assert_whole(files=5)
    assert (count(SECOND), count(THIRD)) == (30, 2)
    assert endings().count(("signal", signal.SIGKILL)) == 3


@pytest.mark.parametrize("call", ["wait", "waitpid", "wait3", "wait4", "waitid"])
def test_without_mprun_it_is_done_by_the_time_the_parent_has_waited(call):
    with dialogue(recorded("preload", [program("host_children"), call])) as talk:
        talk.reach("killed")
        assert len(tails()) == LIVING
        assert_nothing_lost(talk)


@both_ways
def test_a_zombie_that_nobody_reaps(way):
    with dialogue(recorded(way, [program("host_children"), "never"])) as talk:
        talk.reach("killed")
        wait_until(lambda: len(os.listdir()) == 5 + LIVING and len(tails()) == LIVING)
        assert_nothing_lost(talk)


def test_a_child_that_only_the_c_library_waits_for():
    script = "import os; assert os.system('kill -9 $$') == 9"
    assert execute(recorded("preload", [sys.executable, "-c", script])).returncode == 0
    assert not tails()
    assert_whole(files=2)


def test_the_tail_of_another_run_is_left_for_mprepair():
    tail = hidden_tail(killed("a.bin", 1))
    with dialogue(recorded("preload", [program("host_children"), "wait"])) as talk:
        assert talk.finish()[0] == 0
    assert tail.exists()
