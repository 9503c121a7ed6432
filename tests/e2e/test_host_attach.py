"""mprun -p records a running process as a window does, and leaves it as it was."""
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from attachees import (
    ATTACHEE,
    BLOCKS,
    CHURN,
    LEAK,
    LOST,
    PLUGIN,
    SAVED,
    allocations,
    attached,
    built,
    children_of,
    innermost,
    running,
)
from harness import HANG_SECONDS, run, state_of, tool, wait_until
from hosts import (
    assert_whole,
    captures,
    count,
    dialogue,
    endings,
    events,
    need_namespaces,
    needs_root,
    tails,
)
from pythons import PROGRAMS, SYSTEM, each_python
from tables import assert_planted_first
from test_build import shell

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def check_a_window(target, *options):
    """Only what it does while attached to is recorded, and nothing that it frees is a leak."""
    before, descriptors = target.linkage(), os.listdir(f"/proc/{target.pid}/fd")
    target.do("leak")
    with attached(target.pid, *options) as mprun:
        target.do("leak", "thread", "saved", "one")
    target.do("leak")
    assert target.linkage() == before
    assert os.listdir(f"/proc/{target.pid}/fd") == descriptors
    assert target.finish() == (0, "", "")
    assert mprun.said.endswith("next: mpreport growth c.bin\n") and tails() == []
    assert_whole()
    assert innermost(LEAK) == ["leak_blocks"] * 2 * BLOCKS
    assert innermost(PLUGIN) == ["plugin_one"]
    assert (count(CHURN), count(SAVED)) == (2 * BLOCKS, BLOCKS)
    live = run("mpreport", "leaks", "--format=folded", "c.bin").stdout
    own = [
        line for line in live.splitlines() if re.search(r"(_blocks|_pointers|obey|main) \d", line)
    ]
    assert sum(int(line.split()[-1]) for line in own) == 2 * BLOCKS * LEAK, live
    assert events("note") == []


@pytest.mark.parametrize("threads", [[], ["idler"]], ids=["alone", "threads"])
def test_a_window_has_what_happened_in_it(threads):
    with running(ATTACHEE, "serve") as target:
        target.do(*threads)
        check_a_window(target)


@pytest.mark.parametrize(
    "flags",
    ["-Wl,-z,relro,-z,now -fno-plt", "-no-pie -fno-pie -Wl,-z,lazy,--hash-style=sysv"],
    ids=["full RELRO", "lazy and fixed"],
)
def test_any_way_of_linking_will_do(flags):
    with running(built("-g", *flags.split()), "serve") as target:
        check_a_window(target)


@pytest.mark.parametrize("library", ["libjemalloc.so.2", "libtcmalloc.so.4", "libmimalloc.so.2"])
def test_calls_go_on_to_the_allocator_that_the_program_has(library):
    with running(ATTACHEE, "serve", LD_PRELOAD=library) as target:
        assert library in Path(f"/proc/{target.pid}/maps").read_text()
        check_a_window(target)


@needs_root
def test_another_users_process_needs_no_right_to_the_library_or_the_directory(tmp_path):
    tmp_path.chmod(0o700)
    with running(*NOBODY, ATTACHEE, "serve") as target:
        with attached(target.pid):
            target.do("leak", "fork")
        assert target.finish() == (0, "", "")
    assert_whole(files=2)
    assert innermost(LEAK) == ["leak_blocks"] * 2 * BLOCKS


@pytest.mark.parametrize(
    "user", [[], pytest.param(NOBODY, marks=needs_root)], ids=["same", "other"]
)
def test_a_container_needs_no_copy_of_the_library_and_its_own_program_gets_names(user):
    unshare = need_namespaces("--mount", "--net", "--pid", "--fork", "--mount-proc")
    hidden = [Path(tool("mprun")).parents[1] / "lib", os.getcwd(), "/dev/shm"]
    script = "".join(f"mount -t tmpfs none '{place}' && " for place in hidden)
    script += 'cp "$0" /dev/shm/inside && exec "$@" /dev/shm/inside serve'
    with running(*unshare, "--kill-child", "sh", "-c", script, ATTACHEE, *user) as outside:
        [pid] = children_of(outside.pid)
        with attached(pid, "--find-lost", output="c1.bin"):
            outside.do("leak", "fork", "lose")
        assert os.listdir(f"/proc/{pid}/root{os.getcwd()}") == []
        with attached(pid, output="c2.bin") as mprun:
            outside.do("leak", "fork")
            assert outside.finish() == (0, "", "")
            mprun.wait(HANG_SECONDS)
    assert len(captures()) == 4 and tails() == []
    run("mpcheck", "--strict", *captures())
    assert innermost(LEAK) == ["leak_blocks"] * 4 * BLOCKS
    assert len(events("unreached", files=["c1.bin"])) >= BLOCKS - 2


def test_a_program_whose_files_have_been_replaced_since_it_started():
    shutil.copy(ATTACHEE, "attachee")
    shutil.copy(shell("cc", "-print-file-name=libc.so.6").stdout.strip(), "libc.so.6")
    with running("./attachee", "serve", LD_LIBRARY_PATH=os.getcwd()) as target:
        os.unlink("attachee")
        os.unlink("libc.so.6")
        target.do("idler")
        with attached(target.pid):
            target.do("leak")
        assert target.finish() == (0, "", "")
    assert count(LEAK) == BLOCKS


def test_a_process_with_one_thread_is_never_given_a_second():
    """The C library would lock in each malloc from then on."""
    with running(ATTACHEE, "serve") as target:
        with attached(target.pid):
            target.do("leak")
        target.do("alone")


def test_each_attachment_has_its_own_settings():
    with running(ATTACHEE, "serve") as target:
        with attached(target.pid, "--sample=1G", output="sampled.bin"):
            target.do("leak")
        with attached(target.pid, "--min-lifetime=1min", output="young.bin"):
            target.do("leak")
        with attached(target.pid):
            target.do("leak")
    assert count(LEAK, ["sampled.bin"]) < 3
    assert (count(LEAK, ["young.bin"]), count(CHURN, ["young.bin"])) == (BLOCKS, 0)
    assert (count(LEAK), count(CHURN)) == (BLOCKS, BLOCKS)
    assert events("region") and events("gauge")


def test_a_duration_ends_it_and_the_default_name_is_the_programs():
    with running(ATTACHEE, "serve") as target:
        said = run("mprun", "--duration=20ms", "--attach", target.pid).stderr
        name = f"mp-attachee-{target.pid}.bin"
        assert f"next: mpreport growth {name}" in said
        assert "already exists" in run("mprun", "-p", target.pid, status=125).stderr
        run("mprun", "-qf", "--duration=20ms", "-p", target.pid)
        assert os.listdir() == [name] and endings([name]) == [("stop", 0)]


@pytest.mark.parametrize("ending", [("exit", 0), ("signal", signal.SIGKILL)], ids=["exit", "kill"])
def test_the_end_of_the_process_ends_it(ending):
    with running(ATTACHEE, "serve") as target, attached(target.pid) as mprun:
        target.do("leak")
        if ending[0] == "exit":
            target.process.stdin.close()
        else:
            target.process.kill()
        mprun.wait(HANG_SECONDS)
    assert endings() == [ending] and count(LEAK) == BLOCKS and tails() == []


def test_a_capture_can_be_streamed():
    with running(ATTACHEE, "serve") as target:
        os.mkfifo("pipe")
        with subprocess.Popen("exec cat pipe >c.bin", shell=True):
            with attached(target.pid, output="pipe"):
                target.do("leak", "fork")
    run("mpcheck", "--strict", "c.bin")
    assert count(LEAK) == 2 * BLOCKS


def test_the_flight_recorder_keeps_one_file_for_all():
    with running(ATTACHEE, "serve") as target:
        for _ in range(2):
            with attached(target.pid, "--keep=4M", "-f"):
                target.do("leak", "fork")
    run("mpcheck", "--strict", "c.bin")
    assert os.listdir() == ["c.bin"] and count(LEAK) == 2 * BLOCKS


def test_with_a_threshold_the_process_is_left_alone_until_it_passes_that():
    with running(SYSTEM, PROGRAMS / "attachee.py") as target:
        command = [tool("mprun"), "-o", "c.bin", "--start-above=40M", "--duration=1ms"]
        with dialogue([*command, "-p", str(target.pid)]) as mprun:
            assert "waiting for the RSS" in mprun.process.stderr.readline()
            assert "libmpcapture" not in Path(f"/proc/{target.pid}/maps").read_text()
            target.do("main", "main")
            assert mprun.finish()[0] == 0
    assert min(gauge["size"] for gauge in events("gauge") if gauge["kind"] == "rss") > 35 << 20


def test_a_program_that_it_goes_on_to_is_recorded_too():
    with running(ATTACHEE, "serve") as target, attached(target.pid):
        target.do("leak")
        assert target.ask("exec") == "ready\n"
        wait_until(lambda: len(captures()) == 2)
        target.do("leak")
    assert sorted(endings()) == [("exec", 0), ("stop", 0)] and count(LEAK) == 2 * BLOCKS


def test_the_window_ends_with_a_search_among_the_blocks_that_it_saw():
    with running(ATTACHEE, "serve") as target:
        target.do("lose")
        with attached(target.pid, "--find-lost"):
            target.do("lose", "leak")
        assert target.finish() == (0, "", "")
    lost = {event["address"] for event in events("unreached")}
    # A register or a dead part of the stack may still hold the last.
    assert lost <= {event["address"] for event in allocations(LOST)} and len(lost) >= BLOCKS - 2


def test_a_process_that_is_paused_under_mprun_goes_back_to_that_run():
    paused = [tool("mprun"), "-qo", "first.bin", "--paused", "--toggle-signal=USR1"]
    with running(*paused, ATTACHEE, "serve") as first:
        [pid] = [pid for pid in children_of(first.pid) if is_attachee(pid)]
        with attached(pid):
            first.do("leak")
        first.do("leak")
        os.kill(pid, signal.SIGUSR1)
        first.do("leak", "leak")
        assert "being recorded already" in run("mprun", "-p", pid, status=125).stderr
        assert first.finish() == (0, "", "")
    assert (count(LEAK), count(LEAK, ["first.bin"])) == (BLOCKS, 2 * BLOCKS)


def is_attachee(pid):
    return Path(f"/proc/{pid}/comm").read_text() == "attachee\n"


def test_a_stopped_process_stays_stopped():
    with running(ATTACHEE, "serve") as target:
        target.do("idler")
        wait_until(lambda: state_of(target.pid) == "S")
        os.kill(target.pid, signal.SIGSTOP)
        wait_until(lambda: state_of(target.pid) == "T")
        run("mprun", "-qo", "stopped.bin", "--duration=1ms", "-p", target.pid)
        with attached(target.pid):
            wait_until(lambda: state_of(target.pid) == "T")
            os.kill(target.pid, signal.SIGCONT)
            target.do("leak")
        assert target.finish() == (0, "", "")
    assert count(LEAK) == BLOCKS


@each_python
def test_a_python_line_that_keeps_objects_comes_first(python):
    source = PROGRAMS / "attachee.py"
    with running(python, source) as target:
        target.do("before")
        run("mprun", "-qo", "earlier.bin", "--duration=1ms", "-p", target.pid)
        with attached(target.pid):
            target.do("main", "thread")
        target.do("after")
        assert target.finish() == (0, "", "")
    each = subprocess.check_output([python, "-c", "print(('0' * 60).__sizeof__())"])
    assert_planted_first(["c.bin"], source, 400_000 * int(each))
