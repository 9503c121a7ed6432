"""Scans at peaks and samples from outside harm neither the program nor the keeper."""
import json
import os
import re
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import program, run, wait_until
from hosts import (
    assert_whole,
    await_sealed,
    both_ways,
    captures,
    dialogue,
    events,
    execute,
    need_namespaces,
    recorded,
    unharmed,
)
from pythons import SYSTEM, each_python

HOST = program("host_sampling")
TOUCHER = program("libtoucher.so")


def record(way, *command, around=()):
    done = execute([*around, *recorded(way, command)])
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_keeper_goes_on_scanning_when_the_thread_that_it_read_has_ended():
    """Only the keeper's scans have no thread id."""
    record("mprun", HOST, "succession")
    assert [event["tid"] for event in events("scan") if event["kind"] == "end"][-1] == 0


@both_ways
def test_a_purge_does_not_wait_for_a_fork_that_waits_for_the_allocator(way):
    unharmed(way, [HOST, "purge_during_fork"])


def test_purges_do_not_keep_restarting_a_slow_scan():
    record("preload", HOST, "purge_with_slow_scans")
    assert len(events("scan")) < 10


def test_a_signal_handler_is_recorded_while_its_thread_waits_to_purge():
    record("mprun", HOST, "signal_in_held_purge")
    assert_whole()


def samples_so_far():
    options = ["--format=jsonl", "--events=running", "--stacks"]
    text = run("mpcat", *options, *captures(), status=None).stdout
    return [event for event in map(json.loads, text.splitlines()) if event.get("frames")]


def await_sample_in(function):
    wait_until(lambda: any(e["frames"][0].get("function") == function for e in samples_so_far()))


@contextmanager
def touching(*scenario, around=()):
    """The program goes on to its second part once there is a file "next"."""
    if execute([*around, HOST, "can_sample_faults"]).returncode:
        pytest.skip("perf cannot run here")
    with dialogue([*around, *recorded("mprun", [HOST, *scenario])]) as host:
        try:
            yield host.process
        finally:
            Path("next").touch()
            Path("done").touch()
        assert host.finish()[0] == 0


def test_a_detached_keeper_goes_on_sampling_faults():
    with touching("outlive_mprun"):
        await_sample_in("touch_before")
        Path("next").touch()
        await_sample_in("touch_after")
    await_sealed()


def test_faults_are_named_after_the_main_thread_has_ended():
    with touching("outlive_main_thread", TOUCHER):
        await_sample_in("touch_before")
        Path("next").touch()
        await_sample_in("touch_after")
    assert all("module" in event["frames"][0] for event in samples_so_far())


def test_a_library_that_was_replaced_on_disk_does_not_lend_its_names():
    def innermost_of_second_part():
        frames = (event["frames"][0] for event in samples_so_far())
        return [f for f in frames if "module" not in f or f["module"].endswith("used.so")]

    shutil.copy(TOUCHER, "used.so")
    with touching("use_library_late", "./used.so"):
        await_sample_in("touch_before")
        os.rename(shutil.copy(program("libhost_plugin.so"), "new.so"), "used.so")
        Path("next").touch()
        wait_until(innermost_of_second_part)
    assert not [frame for frame in innermost_of_second_part() if "module" in frame]


def test_rings_leave_most_of_the_users_locked_memory_to_the_program():
    limit = 2 * 2**20
    as_user = need_namespaces("--map-user=1000") if os.geteuid() == 0 else []
    with touching("four_touchers", around=[*as_user, "prlimit", f"--memlock={limit}"]) as mprun:
        wait_until(lambda: len({event["tid"] for event in samples_so_far()}) == 4)
        maps = Path(f"/proc/{mprun.pid}/maps").read_text()
    rings = re.findall(r"^(\w+)-(\w+) .*perf_event", maps, re.M)
    assert 0 < sum(int(end, 16) - int(start, 16) for start, end in rings) <= limit / 4


def test_a_filtered_keeper_makes_no_unusual_call_for_a_process_that_it_may_not_read():
    source = """if True:
        import ctypes, os, sys, time
        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
        if os.fork():
            sys.exit(os.wait()[1])
        kept = []
        while not os.path.exists("done"):
            kept = kept + [b"x" * 200000] if len(kept) < 50 else []
            time.sleep(0.002)"""

    def polled_processes():
        text = run("mpcat", "--format=jsonl", "--events=running", *captures(), status=None).stdout
        return {json.loads(line)["pid"] for line in text.splitlines()}

    powerless = ["setpriv", "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
    command = [*powerless, HOST, "forbid_reading", *recorded("mprun", [SYSTEM, "-c", source])]
    with dialogue(command) as host:
        try:
            wait_until(lambda: host.process.poll() is not None or len(polled_processes()) == 2)
        finally:
            Path("done").touch()
        assert host.finish()[0] == 0


def test_threads_in_another_pid_namespace_are_not_each_searched_for():
    """One pass over /proc for each thread would take the keeper 160,000 reads at once."""
    source = """if True:
        import os, threading, time
        def grow():
            kept = []
            while not os.path.exists("done"):
                kept = kept + [b"x" * 200000] if len(kept) < 50 else []
                time.sleep(0.002)
                sum(range(100000))
        print("ready", flush=True)
        input()
        threading.stack_size(1 << 17)
        for _ in range(400):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        print("started", flush=True)
        grow()"""

    def reads():
        return int(re.search(r"syscr: (\d+)", Path(f"/proc/{mprun.pid}/io").read_text())[1])

    command = [*need_namespaces("--pid", "--fork"), SYSTEM, "-c", source]
    with dialogue(recorded("mprun", command)) as host:
        mprun = host.process
        try:
            host.reach("ready")
            mprun.send_signal(signal.SIGSTOP)
            host.resume()
            host.reach("started")
            before = reads()
            mprun.send_signal(signal.SIGCONT)
            await_sample_in("grow")
            made = reads() - before
        finally:
            Path("done").touch()
        assert host.finish()[0] == 0
    assert made < 2500 * len(events("running")) + 10000


@each_python
def test_reading_a_threads_name_runs_none_of_the_programs_code(python):
    source = """if True:
        import threading
        asked = []
        class Watched(threading.Thread):
            def __getattribute__(self, name):
                asked.append(name)
                return super().__getattribute__(name)
        thread = Watched(name="a name too long for the kernel")
        thread.start()
        thread.join()
        print(asked.count("_name"))"""
    unharmed("mprun", [python, "-c", source])
    assert "a name too long for the kernel" in [event.get("name") for event in events("thread")]
