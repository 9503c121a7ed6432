"""Attaching does a process no harm, wherever it is and whatever becomes of mprun."""
import ctypes
import itertools
import os
import platform
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest
from attachees import ATTACHEE, BLOCKS, LEAK, PLUGIN, attached, built, children_of, running
from harness import HANG_SECONDS, program, run, state_of, tool, wait_until
from hosts import captures, count, endings, need_namespaces, needs_root
from test_build import plain_build_only

CALLS = "read recv poll select epoll_wait nanosleep sem_wait sigsuspend sigtimedwait".split()
CYCLES = int(os.environ.get("MP_ATTACH_CYCLES", 1000))
RESTART_SYSCALL = "219"
NO_TRACING = ["setpriv", "--bounding-set=-sys_ptrace"]


def refusal(pid, around=()):
    """What mprun says. The process is left without the library."""
    done = subprocess.run(
        [*around, tool("mprun"), "-o", "c.bin", "--duration=1ms", "-p", str(pid)],
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert done.returncode == 125 and captures() == [], done.stderr
    assert done.stderr.startswith(f"mprun: cannot attach to process {pid}: ")
    assert done.stderr.count("\n") == 1
    assert "libmpcapture" not in Path(f"/proc/{pid}/maps").read_text()
    return done.stderr


def has_ended(pid):
    try:
        return state_of(pid) == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("call", CALLS)
def test_a_blocking_call_goes_on_until_its_own_signal(call):
    with running(ATTACHEE, "block", call) as target:
        wait_until(lambda: state_of(target.pid) == "S")
        run("mprun", "-qo", "c.bin", "--duration=1ms", "--find-lost", "-p", target.pid)
        wait_until(lambda: state_of(target.pid) != "R")
        # The kernel still has the time at which the call is to end, so it will be no later either.
        if call in ("nanosleep", "poll") and platform.machine() == "x86_64":
            assert Path(f"/proc/{target.pid}/syscall").read_text().split()[0] == RESTART_SYSCALL
        target.process.send_signal(signal.SIGUSR1)
        assert target.finish() == (0, "-1 EINTR 1\n", "")


@plain_build_only
@pytest.mark.parametrize("call", ["read", "epoll_wait", "nanosleep", "sigsuspend"])
def test_a_signal_that_comes_while_the_thread_is_borrowed_still_ends_its_call(call):
    with running(ATTACHEE, "block", call) as target:
        wait_until(lambda: state_of(target.pid) == "S")
        command = [tool("mprun"), "-qo", "c.bin", "-p", str(target.pid)]
        variables = dict(os.environ, LD_PRELOAD=program("libattach_killer.so"), SIGNAL_TARGET="1")
        subprocess.run(command, env=variables, timeout=HANG_SECONDS, capture_output=True)
        assert target.finish() == (0, "-1 EINTR 1\n", "")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the sequence is in assembly")
def test_a_thread_is_not_borrowed_inside_a_restartable_sequence():
    with running(program("attach_sequence")) as target:
        for _ in range(4):
            run("mprun", "-qfo", "c.bin", "--duration=1ms", "--no-find-lost", "-p", target.pid)
        assert target.finish() == (0, "", "")


def need_breakpoints():
    kind, size, disabled_and_user_only, execute = 5, 72, 0x61, 4
    event = struct.pack(
        "IIQQQQQIIQQ", kind, size, 0, 1, 0, 0, disabled_and_user_only, 0, execute, 4096, 8
    )
    perf_event_open = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    fd = ctypes.CDLL(None).syscall(perf_event_open, event, 0, -1, -1, 0)
    if fd < 0:
        pytest.skip("perf cannot run here")
    os.close(fd)


@pytest.mark.parametrize("mode, threads", [("malloc", 3), ("dlopen", 3), ("dlopen", 1)])
def test_threads_that_never_rest_are_recorded(mode, threads):
    if threads == 1:
        need_breakpoints()
    with running(ATTACHEE, mode, threads) as target:
        with attached(target.pid, "--sample=1M" if mode == "malloc" else "--no-resident"):
            size = Path("c.bin").stat().st_size
            wait_until(lambda: Path("c.bin").stat().st_size > size + 4096)
        target.process.terminate()
        assert target.finish() == (0, "correct\n", "")
    run("mpcheck", "--strict", "--heap", "c.bin")
    assert mode == "malloc" or count(PLUGIN)


def kill_both_at(step, pid):
    """False once mprun needs fewer steps than that."""
    variables = dict(os.environ, LD_PRELOAD=program("libattach_killer.so"), KILL_AT=str(step))
    command = [tool("mprun"), "-qo", f"c{step}.bin", "--no-find-lost", "--duration=1ms"]
    done = subprocess.run([*command, "-p", str(pid)], env=variables, timeout=HANG_SECONDS)
    assert done.returncode in (0, -signal.SIGKILL)
    return done.returncode != 0


def finish_tails():
    for tail in Path().glob("*.tail"):
        run("mprepair", "-qfo", "repaired", tail.with_suffix(""), status=None)


@plain_build_only
@pytest.mark.parametrize("threads", [[], ["idler"]], ids=["alone", "threads"])
def test_it_outlives_a_kill_of_mprun_and_its_agent_at_every_step(threads):
    with running(ATTACHEE, "serve") as target:
        target.do(*threads)
        before = target.linkage()
        for step in itertools.count(1):
            if not kill_both_at(step, target.pid):
                break
            target.do("saved")
            wait_until(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 1 + len(threads))
        assert step > 30 and target.linkage() == before
        assert target.finish() == (0, "", "")
    finish_tails()


@plain_build_only
def test_with_no_tracer_left_a_thread_puts_its_own_vector_registers_back():
    has_avx2 = platform.machine() == "x86_64" and "avx2" in Path("/proc/cpuinfo").read_text()
    with running(built(*["-mavx2"] * has_avx2), "compute", 1) as target:
        for step in range(6, 18):
            assert kill_both_at(step, target.pid)
        run("mprun", "-qo", "c.bin", "--duration=1ms", "-p", target.pid)
        target.process.terminate()
        assert target.finish() == (0, "correct\n", "")
    finish_tails()


@pytest.mark.parametrize("with_agent", [False, True], ids=["mprun", "agent too"])
def test_recording_ends_when_mprun_is_killed(with_agent):
    with running(ATTACHEE, "serve") as target:
        before = target.linkage()
        command = [tool("mprun"), "-o", "c.bin", "-p", str(target.pid)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as mprun:
            assert "recording" in mprun.stderr.readline()
            target.do("leak")
            [agent] = children_of(mprun.pid)
            if with_agent:
                mprun.send_signal(signal.SIGSTOP)
                os.kill(agent, signal.SIGKILL)
            mprun.kill()
        wait_until(lambda: has_ended(agent))
        assert with_agent or target.linkage() == before
        while run("mpcheck", "c.bin", status=None).returncode:
            time.sleep(0.1)
            target.do("saved")
        target.do("leak")
        assert endings() == [("stop", 0)] and count(LEAK) == BLOCKS
        run("mprun", "-qo", "again.bin", "--duration=1ms", "-p", target.pid)
        assert target.linkage() == before


@pytest.mark.timeout(900)
def test_a_thousand_cycles_on_threads_that_allocate_fork_and_load_libraries():
    def size_of(pid):
        lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
        return len([line for line in lines if "host_plugin" not in line])

    with running(ATTACHEE, "stress") as target:
        sizes = []
        for cycle in range(CYCLES):
            # Most of a cycle's cost is in its names and its search, which only some have.
            cheap = ["--no-find-lost", "--no-resident", "--stacks=python"] * bool(cycle % 50)
            said = run("mprun", "-qo", "c.bin", "--duration=1ms", *cheap, "-p", target.pid).stderr
            assert said == ""
            if not cheap:
                run("mpcheck", "--strict", "--heap", *captures())
                sizes.append(size_of(target.pid))
            for name in captures():
                os.unlink(name)
        assert target.finish() == (0, "correct\n", "")
    assert os.listdir() == [] and sizes[-1] < sizes[len(sizes) // 2] + 50, sizes


def test_a_process_with_no_safe_moment_is_left_as_it_was():
    with running(ATTACHEE, "callback") as target:
        assert "no thread came to a safe point" in refusal(target.pid)
        assert target.finish() == (0, "", "")


@pytest.mark.parametrize(
    "how, cause", [(["-static", "-w"], "statically linked"), (["musl"], "uses musl")]
)
def test_a_program_without_glibcs_loader_is_refused(how, cause):
    source = '#include <stdio.h>\nint main() { puts("ready"); fflush(stdout); getchar(); }'
    compiler = ["musl-gcc"] if how == ["musl"] else ["cc", *how]
    subprocess.run([*compiler, "-xc", "-", "-o", "other"], input=source, text=True, check=True)
    with running("./other") as target:
        assert cause in refusal(target.pid) or os.geteuid() != 0 and "Yama" in refusal(target.pid)
        assert target.finish() == (0, "", "")


@needs_root
def test_a_seccomp_filter_is_refused_only_if_recording_could_set_it_off():
    if "Seccomp:\t0" not in Path("/proc/self/status").read_text():
        pytest.skip("needs no seccomp filter")
    with running(ATTACHEE, "serve") as target:
        target.do("kill-reboot", "kill-socket")
        assert "may kill it for calling socket" in refusal(target.pid)
        assert target.finish() == (0, "", "")
    with running(ATTACHEE, "serve") as target:
        target.do("kill-reboot")
        assert "CAP_SYS_ADMIN" in refusal(target.pid, ["setpriv", "--bounding-set=-sys_admin"])
        with attached(target.pid):
            target.do("leak")
    assert count(LEAK) == BLOCKS


@needs_root
def test_a_refusal_of_ptrace_names_what_is_missing():
    with running("setpriv", "--reuid=65534", ATTACHEE, "serve") as target:
        assert "another user's, and mprun lacks CAP_SYS_PTRACE" in refusal(target.pid, NO_TRACING)
    # A process with more capabilities than its tracer is refused, as Yama would refuse any.
    script = "cd /proc/sys && mount -t tmpfs none kernel && mkdir kernel/yama && cd - >/dev/null"
    script += ' && echo 2 >/proc/sys/kernel/yama/ptrace_scope && exec "$@"'
    with running(ATTACHEE, "serve") as target:
        around = [*need_namespaces("--mount"), "sh", "-c", script, "sh", *NO_TRACING]
        assert "kernel.yama.ptrace_scope is 2" in refusal(target.pid, around)


def test_a_child_whose_loader_was_left_locked_by_the_fork_is_not_made_to_wait_for_it():
    with running(ATTACHEE, "locked-child") as target:
        [child] = children_of(target.pid)
        assert "no thread came to a safe point" in refusal(child)
        assert target.finish() == (0, "correct\n", "")


def test_a_program_that_keeps_giving_way_to_another_is_never_given_the_wrong_addresses():
    with running(ATTACHEE, "exec", "first") as target:
        for _ in range(20):
            run("mprun", "-qfo", "c.bin", "--duration=1ms", "-p", target.pid)
        assert target.finish() == (0, "correct\n", "")
    finish_tails()


@pytest.mark.parametrize("parent, cycles, duration", [("idle", 20, "1ms"), ("busy", 1, "0.5s")])
def test_the_end_of_a_child_interrupts_no_other_thread(parent, cycles, duration):
    """The kernel drops an ignored signal only if the thread that it is meant for is not traced, and
    has not blocked it."""
    with running(ATTACHEE, "reap", parent) as target:
        for _ in range(cycles):
            options = ["--no-children", f"--duration={duration}"]
            run("mprun", "-qfo", "c.bin", *options, "-p", target.pid)
        assert target.finish() == (0, "correct\n", "")


def test_a_write_that_is_half_done_is_not_cut_short():
    with running(ATTACHEE, "write") as target:
        wait_until(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 2)
        wait_until(lambda: state_of(target.pid) == "S")
        run("mprun", "-qo", "c.bin", "--duration=1ms", "-p", target.pid)
        assert target.finish() == (0, "correct\n", "")


def test_a_second_mprun_is_refused_and_leaves_the_first_at_work():
    with running(ATTACHEE, "serve") as target, attached(target.pid):
        assert "being recorded already" in run("mprun", "-p", target.pid, status=125).stderr
        target.do("leak")
    assert count(LEAK) == BLOCKS and os.listdir() == ["c.bin"]


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        (["-p", "redis"], "must be a process's id"),
        (["-p", "999999999"], "there is no such process"),
        (["-p", "999999999", "true"], "either -p or a command"),
        (["-p", "999999999", "--paused"], "-p records from now on"),
    ],
)
def test_bad_arguments_are_refused(arguments, complaint):
    assert complaint in run("mprun", *arguments, status=125).stderr
