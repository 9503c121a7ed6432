"""What mprun does once the program has ended: waiting, detaching, and taking signals."""
import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import HANG_SECONDS, program, run, tool, wait_until
from hosts import dialogue, need_namespaces
from puppets import Puppet, captures, events, sizes, verdict

INTERRUPTIONS = [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM]

# Leaves a puppet behind that takes its commands from the pipe `in`.
LEAVER = f"""
    '{program('puppet')}' <in >out 2>&1 &
    until [ -s out ]; do :; done; echo left; read line; exit 3"""


def status_field(pid, name):
    return Path(f"/proc/{pid}/status").read_text().split(f"\n{name}:")[1].split()[0]


@contextmanager
def outlived(*command, **options):
    """Gives mprun with its program still there, and a way to command the program's child."""
    os.mkfifo("in")
    with open(os.open("in", os.O_RDWR), "w", buffering=1) as child:
        child.write("pid\n")
        with dialogue([*command, "sh", "-c", LEAVER], **options) as talk:
            talk.reach("left")
            yield talk, child


def await_waiting(talk):
    talk.resume()
    assert "waiting for process" in talk.process.stderr.readline()


def childs_capture():
    return f"c.{Path('out').read_text().split()[0]}.bin"


def test_wait_returns_with_every_file_finished_and_the_programs_status():
    with outlived(tool("mprun"), "--wait", "-o", "c.bin") as (talk, child):
        await_waiting(talk)
        for harmless in (signal.SIGUSR1, signal.SIGALRM, signal.SIGPIPE):
            talk.process.send_signal(harmless)
        talk.process.send_signal(signal.SIGCONT)
        child.write("leak 4 55\nraise 9\n")
        status, _, said = talk.finish()
    assert status == 3 and "still running" not in said and "and 1 more" in said
    run("mpcheck", "--strict", *captures())
    assert sizes(*captures()) == [55] * 4


def test_wait_covers_the_resource_tracker_of_multiprocessing():
    script = "from multiprocessing import resource_tracker as r; r.ensure_running()"
    command = [tool("mprun"), "-q", "--wait", "-o", "c.bin", sys.executable, "-c", script]
    # With no pipe to read to its end, only mprun is waited for.
    subprocess.run(command, check=True, timeout=HANG_SECONDS)
    assert not list(Path().glob("*.tail")) and len(captures()) == 2
    run("mpcheck", "--strict", *captures())


def test_as_a_containers_first_process_it_waits_instead_of_killing():
    container = need_namespaces("--pid", "--fork", "--kill-child", "--mount-proc")
    with outlived(*container, tool("mprun"), "--wait", "-o", "c.bin") as (talk, child):
        await_waiting(talk)
        child.write("leak 4 55\nexit 7\n")
        assert talk.finish()[0] == 3
    assert events(childs_capture(), kinds="end")[-1]["code"] == 7


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_ends_the_wait_and_nothing_else(number):
    with outlived(tool("mprun"), "--wait", "-o", "c.bin") as (talk, child):
        await_waiting(talk)
        talk.process.send_signal(number)
        status, _, said = talk.finish()
        assert status == 3 and "stopped waiting" in said and "next: mpreport" in said
        child.write("leak 4 55\nraise 9\n")
        wait_until(lambda: verdict(childs_capture())["verdict"] == "valid")
    assert sizes(childs_capture()) == [55] * 4


def test_the_wait_can_be_suspended_and_outlasts_a_hangup_under_nohup():
    command = ["nohup", tool("mprun"), "--wait", "-o", "c.bin"]
    with outlived(*command, process_group=0) as (talk, child):
        await_waiting(talk)
        talk.process.send_signal(signal.SIGHUP)
        talk.process.send_signal(signal.SIGTSTP)
        wait_until(lambda: status_field(talk.process.pid, "State") == "T")
        talk.process.send_signal(signal.SIGCONT)
        child.write("exit 0\n")
        status, _, said = talk.finish()
    assert status == 3 and "stopped waiting" not in said


@contextmanager
def stuck_in_its_summary(last_words):
    """mprun cannot finish its summary, since its standard error is a full pipe."""
    reader, writer = os.pipe()
    while select.select([], [writer], [], 0)[1]:
        os.write(writer, bytes(4096))
    command = [tool("mprun"), "-o", "c.bin", "sh", "-c", last_words]
    with subprocess.Popen(command, stderr=writer) as process, open(reader, "rb") as said:
        os.close(writer)
        # The only call that blocks with descriptor 2 as its first argument is that write.
        call = Path(f"/proc/{process.pid}/syscall")
        wait_until(lambda: call.read_text().split()[1:2] == ["0x2"])
        yield process, said


@pytest.mark.parametrize("number", INTERRUPTIONS)
def test_an_interruption_cuts_the_summary_short_and_leaves_the_status(number):
    with stuck_in_its_summary("exit 0") as (process, said):
        process.send_signal(number)
        wait_until(lambda: not int(status_field(process.pid, "ShdPnd"), 16) >> number - 1 & 1)
        text = said.read()
    assert process.returncode == 0 and b"cut short" in text and b"next:" not in text
    run("mpcheck", "--strict", "c.bin")


def test_a_second_interruption_needs_no_standard_error():
    with stuck_in_its_summary("kill -USR2 $$") as (process, _):
        wait_until(lambda: process.terminate() or process.poll() is not None)
    assert process.returncode == -signal.SIGUSR2


def test_other_signals_leave_the_summary_alone():
    with stuck_in_its_summary("exit 5") as (process, said):
        for number in (signal.SIGUSR1, signal.SIGALRM, signal.SIGXCPU, signal.SIGRTMIN):
            process.send_signal(number)
        assert b"next: mpreport" in said.read()
    assert process.returncode == 5


def test_a_stalled_reader_does_not_hold_mprun_against_the_users_will():
    reader, writer = os.pipe()
    puppet = Puppet(output_fd=writer, compress="none", popen={"pass_fds": [writer]})
    puppet("churn 50000 4000")
    wait_until(lambda: not select.select([], [writer], [], 0)[1])
    puppet.send("raise 9")
    wait_until(lambda: status_field(puppet.pid, "State") == "Z")
    wait_until(lambda: puppet.process.terminate() or puppet.process.poll() is not None)
    assert "its reader has stalled" in puppet.end(-signal.SIGKILL)
    os.close(reader)
    os.close(writer)


def unable_to_detach():
    return ["env", f"LD_PRELOAD={program('libtwo_forks.so')}", tool("mprun")]


def test_without_a_keeper_the_remaining_processes_finish_their_own_files():
    with outlived(*unable_to_detach(), "-qo", "c.bin") as (talk, child):
        talk.resume()
        status, _, said = talk.finish()
        assert status == 3 and "cannot start a keeper: Resource temporarily" in said
        child.write("leak 4 55\nexit 0\n")
        wait_until(lambda: verdict(childs_capture())["verdict"] == "valid")
    assert sizes(childs_capture()) == [55] * 4


@pytest.mark.parametrize("interrupted", [False, True])
def test_without_a_keeper_mprun_stays_for_a_stream(interrupted):
    with open("c.bin", "wb") as stream:
        command = [*unable_to_detach(), "-q", f"--output-fd={stream.fileno()}"]
        with outlived(*command, pass_fds=[stream.fileno()]) as (talk, child):
            talk.resume()
            assert "cannot start a keeper" in talk.process.stderr.readline()
            child.write("leak 4 55\n")
            wait_until(lambda: len(Path("out").read_text().split()) == 2)
            talk.process.terminate() if interrupted else child.write("exit 0\n")
            assert talk.finish()[0] == 3
    assert sizes("c.bin") == [55] * 4
    run("mpcheck", "c.bin")
    run("mpcheck", "--strict", "c.bin", status=int(interrupted))
