"""Every process is recorded, however short of resources or far from mprun, or else is counted."""
import fcntl
import os
import shlex
import signal
from pathlib import Path

import pytest
from harness import program, run, tool, wait_until
from hosts import (
    CAPTURE,
    FIRST,
    assert_whole,
    captures,
    count,
    dialogue,
    endings,
    execute,
    need_namespaces,
    needs_root,
    tails,
)

CROWD = program("crowd")

# Root is exempt from the limit on descriptors that are on their way to another process.
AS_A_USER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []

both_outputs = pytest.mark.parametrize("streamed", [False, True], ids=["files", "stream"])


def mprun(streamed, *command):
    if streamed:
        return [
            "sh",
            "-c",
            f'exec "$@" 3>{CAPTURE}',
            "sh",
            tool("mprun"),
            "-q",
            "--output-fd=3",
        ] + [*command]
    return [tool("mprun"), "-qo", CAPTURE, *command]


def said_by(*command):
    done = execute(command)
    assert done.returncode == 0, done.stderr
    return done.stderr


@both_outputs
@pytest.mark.parametrize(
    "limit", ["--nofile=32", f"--as={80 << 20}", f"--as={80 << 20} --nofile=32"]
)
def test_more_workers_than_the_hard_limits_seem_to_allow(streamed, limit):
    if "--as" in limit and execute(["prlimit", *limit.split(), tool("mprun"), "-V"]).returncode:
        pytest.skip("a build with a sanitizer needs more address space")
    assert not said_by(*AS_A_USER, "prlimit", *limit.split(), *mprun(streamed, CROWD, "80"))
    assert_whole(files=1 if streamed else 81)
    assert (count(FIRST), endings(), tails()) == (80, [("exit", 0)] * 81, [])


@needs_root
def test_the_summary_reads_more_files_of_other_users_than_it_may_have_open():
    said = said_by("prlimit", "--nofile=32", tool("mprun"), "-o", CAPTURE, CROWD, "40", "nobody")
    assert ", 40 allocations\n" in said and "and 40 more" in said


def test_the_keeper_raises_its_own_soft_limits_only():
    limits = ["prlimit", "--nofile=32:64", f"--as={1 << 46}:{1 << 47}"]
    with dialogue([*limits, *mprun(False, "sh", "-c", "ulimit -n; ulimit -v; read line")]) as talk:
        talk.reach("32")
        talk.reach(str(1 << 36))
        own = Path(f"/proc/{talk.process.pid}/limits")
        wait_until(lambda: own.read_text().count(str(1 << 47)) == 2)
        assert own.read_text().split("Max open files")[1].split()[:2] == ["64", "64"]


def test_killed_workers_are_finished_with_no_descriptor_held_for_them():
    assert not said_by("prlimit", "--nofile=24", *mprun(False, CROWD, "12", "killed"))
    assert_whole(files=13)
    assert (count(FIRST), tails()) == (12, [])


@both_outputs
@pytest.mark.parametrize("namespaces", ["--net", "--net --map-root-user --pid --fork --mount-proc"])
def test_a_child_in_another_network_namespace(streamed, namespaces):
    sandbox = need_namespaces(*namespaces.split())
    script = f"{shlex.join([*sandbox, CROWD, '3'])}; true"
    assert not said_by(*mprun(streamed, "sh", "-c", script))
    run("mpcheck", "--strict", *captures())
    assert count(FIRST) == 3


@both_outputs
def test_processes_that_cannot_open_a_descriptor_are_counted(streamed):
    said = said_by(*mprun(streamed, CROWD, "5", "starved"))
    assert "5 processes could not be recorded: Too many open files" in said


@pytest.mark.parametrize("how", ["sandboxed", "confined"])
def test_a_program_in_a_sandbox_that_hides_both_sockets_is_counted(how):
    said = said_by(*need_namespaces("--net", "--mount"), *mprun(True, CROWD, "1", how))
    assert "could not be recorded" in said and count(FIRST) == 0


@pytest.mark.parametrize("how", ["sandboxed", "confined"])
def test_with_files_such_a_program_is_recorded_and_the_summary_owns_up(how):
    sandbox = need_namespaces("--net", "--mount")
    said = said_by(*sandbox, tool("mprun"), "-o", CAPTURE, CROWD, "2", how)
    assert "these figures leave them out" in said and said.endswith("next: mpreport c*.bin\n")
    assert count(FIRST) == 2


def test_workers_wait_their_turn_when_too_many_descriptors_are_on_their_way():
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    command = ["prlimit", "--nofile=32", tool("mprun"), "-q", f"--output-fd={writer}", CROWD, "80"]
    with dialogue([*AS_A_USER, *command], pass_fds=[writer]) as talk:
        os.close(writer)

        def children(pid):
            return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()

        # Until someone reads, the keeper takes no calls.
        wait_until(lambda: sum(len(children(pid)) for pid in children(talk.process.pid)) == 80)
        with open(reader, "rb") as stream:
            Path(CAPTURE).write_bytes(stream.read())
        assert talk.finish() == (0, "", "")
    assert count(FIRST) == 80


def test_a_process_with_no_tail_to_stream_from_is_counted_once():
    said = said_by(*mprun(True, "prlimit", "--fsize=1000", CROWD, "2"))
    assert "3 processes could not be recorded: File too large" in said


def test_the_named_socket_goes_with_the_run_even_if_mprun_is_killed():
    for killed in (False, True):
        command = mprun(False, "-f", "sh", "-c", 'echo "$MP_RUN"; read line; exec true')
        with dialogue(command) as talk:
            name = Path("/dev/shm/mprun-" + talk.process.stdout.readline().split(":")[-5])
            assert name.is_socket()
            if killed:
                talk.process.send_signal(signal.SIGKILL)
                talk.process.wait()
            talk.finish()
        assert not name.exists()
