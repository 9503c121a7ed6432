"""However a program starts, replaces and ends its processes, it does so as without us."""
import os
import signal
from pathlib import Path

import pytest
from harness import program, run, tool, wait_until
from hosts import (
    CAPTURE,
    FIRST,
    SECOND,
    THIRD,
    assert_whole,
    await_sealed,
    both_ways,
    captures,
    count,
    endings,
    events,
    execute,
    need_namespaces,
    needs_root,
    recorded,
    tails,
    unharmed,
)

HOST = program("host_processes")


@both_ways
def test_a_thousand_forks_while_eight_threads_allocate(way):
    unharmed(way, [HOST, "many_forks"])
    assert_whole(files=1001)
    assert [count(size, ["merged.all"]) for size in (FIRST, SECOND, THIRD)] == [1000, 1000, 8]
    assert set(endings(["merged.all"])) == {("exit", 0)}
    assert not tails()


@both_ways
@pytest.mark.parametrize("how", ["fork", "vfork", "bare_fork", "clone", "spawn"])
def test_a_child_has_its_own_file_however_it_was_made(way, how):
    unharmed(way, [HOST, f"by_{how}"])
    assert_whole(files=2)
    assert (count(FIRST, [CAPTURE]), count(SECOND, [CAPTURE]), count(SECOND)) == (2, 0, 1)
    assert endings() == [("exit", 0)] * 2
    assert not tails()


@both_ways
def test_system_is_followed_through_the_shell(way):
    unharmed(way, [HOST, "by_system"])
    assert_whole(files=len(captures()))
    assert (count(FIRST, [CAPTURE]), count(SECOND, [CAPTURE]), count(SECOND)) == (2, 0, 1)


@both_ways
def test_a_failed_exec_goes_on_and_a_good_one_stays_in_the_file(way):
    unharmed(way, [HOST, "failed_exec"])
    assert_whole()
    order = [event["event"] for event in events("exec,exec-failed")]
    assert order == ["exec", "exec-failed", "exec", "exec-failed", "exec"]
    assert (count(FIRST), count(SECOND), endings()) == (2, 1, [("exec", 0), ("exit", 0)])


@both_ways
def test_an_exec_may_cut_other_threads_short(way):
    unharmed(way, [HOST, "exec_among_threads"])
    assert_whole()
    assert (count(FIRST), count(SECOND), endings()) == (1, 1, [("exec", 0), ("exit", 0)])


@both_ways
def test_an_exec_that_leaves_us_behind_ends_the_file(way):
    said = unharmed(way, [HOST, "exec_unrecorded"], complains=True)
    assert_whole()
    assert (count(FIRST), count(SECOND), endings(), tails()) == (1, 0, [("exec", 0)], [])
    assert said.count("not recorded") == (way == "mprun")


@pytest.mark.parametrize("attempt", range(5))
def test_other_threads_open_no_file_for_an_exec_to_cut_short(attempt):
    unharmed("preload", [HOST, "exec_unrecorded_among_threads"])
    assert_whole()
    assert (endings(), tails()) == ([("exec", 0)], [])


def wrapper(last_line):
    script = Path("wrapper")
    script.write_text(f"#!/bin/sh\nmkdir -p sub && cd sub || exit\n{last_line}\n")
    script.chmod(0o755)
    return ["./wrapper"]


@both_ways
def test_a_wrapper_script_and_its_program_share_a_file(way):
    unharmed(way, wrapper(f"exec '{HOST}' helper"))
    assert_whole(files=len(captures()))
    assert count(SECOND, [CAPTURE]) == 1
    assert not os.listdir("sub")


@both_ways
def test_only_leaves_out_other_programs(way):
    unharmed(way, wrapper(f"'{HOST}' helper; ls; exit 3"), status=3, only="host_processes")
    assert_whole()
    assert [event["path"] for event in events("start")] == [os.path.realpath(HOST)]


@both_ways
@pytest.mark.parametrize("how", ["fork", "clone", "spawn"])
def test_no_children_leaves_out_children(way, how):
    unharmed(way, [HOST, f"by_{how}"], no_children=True)
    assert_whole()
    assert (count(FIRST), count(SECOND)) == (2, 0)


@both_ways
def test_helpers_that_never_allocate_leave_no_file(way):
    unharmed(way, [HOST, "silent_helpers"])
    assert os.listdir() == [CAPTURE]


@needs_root
@both_ways
def test_a_daemon_is_recorded_after_it_leaves_everything_behind(way):
    unharmed(way, [HOST, "daemonise"])
    await_sealed()
    assert_whole(files=2)
    assert (count(FIRST), count(SECOND), endings()) == (1, 1, [("exit", 0)] * 2)
    if way == "mprun":
        wait_until(lambda: not tails())


@needs_root
@both_ways
@pytest.mark.parametrize("scenario", ["unprivileged_child", "confined_child"])
def test_a_child_may_give_up_its_rights_before_its_first_event(way, scenario):
    unharmed(way, [HOST, scenario])
    assert_whole(files=2)
    assert (count(FIRST), count(SECOND)) == (2, 1)


@needs_root
def test_a_child_may_give_up_its_rights_where_mprun_cannot_be_reached():
    unharmed("mprun", [*need_namespaces("--net"), HOST, "unprivileged_child"])
    assert_whole(files=2)
    assert (count(FIRST), count(SECOND)) == (2, 1)


@needs_root
@both_ways
@pytest.mark.parametrize("scenario", ["unprivileged_parent", "quietly_unprivileged"])
def test_a_child_forked_with_no_rights_left_is_recorded_or_said_not_to_be(way, scenario):
    unharmed(way, [HOST, scenario])
    assert_whole(files=2 if way == "mprun" else 1)
    warned = "no longer create files" in run("mpreport", *captures()).stdout
    assert (count(SECOND), warned) == ((1, False) if way == "mprun" else (0, True))


@needs_root
@both_ways
def test_a_process_that_can_get_no_further_file_stays_in_the_one_it_has(way):
    unharmed(way, [HOST, "unprivileged_parent"], rotate="16K", no_children=True)
    assert_whole(files=len(captures()))
    assert count(FIRST) == 3 and (len(captures()) > 1) == (way == "mprun")


@both_ways
def test_a_reused_pid_gets_a_new_file(way):
    around = need_namespaces("--pid", "--fork", "--mount-proc")
    unharmed(way, [HOST, "pid_reuse"], around=around)
    children = [name for name in captures() if name != CAPTURE]
    assert_whole(files=6)
    for name in children:
        assert name.startswith("c.500")
        assert (count(FIRST, [name]), count(SECOND, [name])) == (1, 1)
        assert endings([name]) == [("exec", 0), ("exit", 0)]


@both_ways
@pytest.mark.parametrize("how, status", [("_exit", 7), ("quick_exit", 7), ("pthread_exit", 0)])
def test_every_kind_of_exit_seals_the_file(way, how, status):
    unharmed(way, [HOST, "ends", how], status=status)
    assert_whole()
    assert (count(FIRST), endings(), tails()) == (3, [("exit", status)], [])


@both_ways
def test_abort_loses_nothing(way):
    unharmed(way, [HOST, "ends", "abort"], status=-signal.SIGABRT)
    if way == "mprun":
        assert_whole()
        assert endings() == [("signal", signal.SIGABRT)]
    run("mprepair", CAPTURE, "-o", "repaired")
    assert count(FIRST, ["repaired"]) == 3


@both_ways
def test_a_user_namespace_can_be_unshared(way):
    if not execute([HOST, "user_namespace"]).stdout.startswith("0\n"):
        pytest.skip("needs user namespaces")
    unharmed(way, [HOST, "user_namespace"])
    assert_whole(files=2)
    assert (count(FIRST), count(SECOND)) == (3, 1)


@both_ways
def test_a_signal_handler_may_fork_in_mid_event(way):
    unharmed(way, [HOST, "forks_in_handler"])
    assert_whole(files=51)
    assert count(FIRST) == 51


@both_ways
def test_a_signal_handler_may_exit_in_mid_event(way):
    unharmed(way, [HOST, "exits_in_handler"])
    assert_whole(files=31)
    assert (count(FIRST), set(endings())) == (30, {("exit", 0)})


def test_our_tools_leave_captures_alone_while_the_variables_are_exported():
    unharmed("preload", [HOST, "helper"])
    before = Path(CAPTURE).read_bytes()
    for name, *rest in ["mpcheck"], ["mpcat"], ["mpreport"], ["mpmerge", "-o", "/dev/null"]:
        done = execute(recorded("preload", [tool(name), CAPTURE, *rest]))
        assert done.returncode == 0, done.stderr
    assert execute(recorded("preload", [tool("mprun"), "true"])).returncode == 125
    assert os.listdir() == [CAPTURE]
    # Nor does any other program.
    execute(recorded("preload", [HOST, "helper"]))
    assert len(captures()) == 2 and Path(CAPTURE).read_bytes() == before
