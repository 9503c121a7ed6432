"""mp_profiler.track and mark, in a process that was started plainly and under mprun."""
import json
import os
import shutil
import signal
import subprocess
import textwrap
from pathlib import Path

import pytest
from harness import HANG_SECONDS, PACKAGES, rows, run, tool, wait_until
from pythons import SYSTEM, each_python

MIB = 1 << 20
UNDER_MPRUN = [tool("mprun"), "-q", "-o", "outer.bin"]
each_start = pytest.mark.parametrize("start", [[], UNDER_MPRUN], ids=["plainly", "under mprun"])


def script(source, start=(), python=SYSTEM, status=0):
    """`take(N)` returns a block of N MiB."""
    head = "import os, sys, threading, time\nfrom mp_profiler import *\n"
    head += "def take(count): return bytearray(count << 20)\n"
    Path("user.py").write_text(head + textwrap.dedent(source))
    done = subprocess.run(
        [*start, python, "-B", "user.py"],
        env=dict(os.environ, PYTHONPATH=str(PACKAGES)),
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert done.returncode == status, done.stderr
    return done


def report(view, pattern, *options):
    files = sorted(Path().glob(pattern))
    return json.loads(run("mpreport", view, "--format=json", *options, *files).stdout)


def left(pattern, view="leaks", *options):
    """The sizes in MiB that each stack left, once the files have been checked."""
    run("mpcheck", "--strict", "--heap", *Path().glob(pattern))
    found = report(view, pattern, "--by=stack", *options)["rows"]
    large = [row for row in found if row["bytes"] >= MIB]
    assert {(row["function"], row["line"]) for row in large} <= {("take", 3)}
    return sorted(row["bytes"] // MIB for row in large)


@each_start
def test_a_mapping_that_replaces_a_larger_one_is_the_blocks(start):
    source = """
        import mmap
        def fill(size):
            mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
            mapping[::4096] = bytes(size // 4096)
            return mapping
        old = fill(50 << 20)
        with track("x.bin"):
            old.close()
            new = fill(40 << 20)
    """
    script(source, start)
    totals = report("leaks", "x.bin", "--memory=all")["totals"]
    assert totals["unseen_left_bytes"] == pytest.approx(40 * MIB, rel=0.1)


@each_python
def test_each_block_has_only_its_own_memory(python):
    source = """
        before = take(1)
        with track("first.bin", stacks="python"):
            a = take(2)
            del before
        between = take(3)
        with track("second.bin", stacks="python", python_objects="all"):
            b = take(4)
            small = [str(n) * 100 for n in range(100, 1000)]
        after = take(5)
    """
    script(source, python=python)
    assert (left("first*"), left("second*")) == ([2], [4])
    strings = [row for row in report("leaks", "second*")["rows"] if row["line"] == 12]
    assert 900 <= sum(row["blocks"] for row in strings) <= 910
    assert sorted(map(str, Path().iterdir())) == ["first.bin", "second.bin", "user.py"]


@each_start
def test_threads_forks_and_marks_are_followed(start):
    source = """
        before, kept, go = take(1), [], threading.Event()
        older = threading.Thread(target=lambda: go.wait() and kept.append(take(2)))
        older.start()
        mark("outside")
        with track("x.bin"):
            go.set()
            older.join()
            mark("h\\xe4lf")
            time.sleep(0.002)
            newer = threading.Thread(target=lambda: kept.append(take(3)))
            newer.start()
            newer.join()
            if not os.fork():
                kept.append(take(4))
                os._exit(0)
            os.wait()
            if not os.fork():
                kept.append(take(5))
                sys.exit()
            os.wait()
        after = take(6)
    """
    script(source, start)
    assert left("x*.bin") == [2, 3, 4, 5]
    assert left("x*.bin", "live", "--at=hälf") == [2]
    assert "outside" not in [row["function"] for row in rows("--events=mark", "x.bin")]
    assert "complete" in report("peak", "x*.bin")["capture"]
    if start:
        assert left("outer*.bin") == [1, 2, 3, 4, 5, 6]
        assert "complete" in report("peak", "outer*.bin")["capture"]


def test_blocks_nest_and_a_tracker_is_used_again():
    source = """
        inner = track("inner.%p.bin", force=True)
        with track("outer.bin"):
            a = take(1)
            with inner:
                b = take(2)
            c = take(3)
        os.rename(f"inner.{os.getpid()}.bin", "nested.bin")
        with inner:
            d = take(4)
        assert inner.path.name == f"inner.{os.getpid()}.bin", inner.path
    """
    script(source)
    assert (left("outer*"), left("nested*"), left("inner*")) == ([1, 2, 3], [2], [4])


def test_a_paused_run_lends_its_process():
    script("with track('x.bin'): a = take(2)\nb = take(3)", [*UNDER_MPRUN, "--paused"])
    assert left("x.bin") == [2] and not Path("outer.bin").exists()


def test_a_rotating_run_gives_the_whole_block():
    source = """
        with track("x.bin"):
            a = take(2)
            while len(os.listdir()) < 8:
                [bytes(600 + n) for n in range(1000)]
            b = take(3)
    """
    script(source, [*UNDER_MPRUN, "--rotate=100ms"])
    assert left("x.bin") == [2, 3]


def test_a_bounded_run_gets_marks_and_the_program_is_told():
    done = script("with track('x.bin'): a = take(2)", [*UNDER_MPRUN, "--keep=10M"])
    assert "x.bin was not written" in done.stderr
    start, end = [row["function"] for row in rows("--events=mark", "outer.bin")][:2]
    assert f"{start} and {end}" in done.stderr
    assert left("outer.bin", "leaks", f"--from={start}", f"--to={end}") == [2]


def test_options_are_mpruns_and_so_are_its_last_words():
    source = """
        with track("x.bin", sample="64K", resident=False, force=False, only=None):
            a = [bytes(1000) for _ in range(10000)]
        with track("y.bin", quiet=True, keep="10M"):
            b = take(2)
    """
    said = script(source).stderr
    assert "sampled" in report("peak", "x.bin")["capture"] and left("y.bin") == [2]
    assert said.endswith("mprun: next: mpreport x.bin\n") and "mprun: peak heap about" in said
    assert rows("--events=scan", "y.bin") and not rows("--events=scan", "x.bin")


def test_a_refusal_raises_and_leaves_everything_as_it_was():
    source = """
        open("taken.bin", "w").write("mine")
        descriptors = os.listdir("/proc/self/fd")
        for name, options in [("taken.bin", {}), ("none/x.bin", {}), ("x.bin", {"sample": "big"}),
                              ("x.bin", {"colour": 1}), ("x.bin", {"paused": True}),
                              ("x.bin", {"only": "other"})]:
            try:
                with track(name, **options):
                    print("entered")
            except ToolError as error:
                print(error)
        with track("good.bin"):
            a = take(2)
        assert os.listdir("/proc/self/fd") == descriptors
    """
    refusals = script(source).stdout.splitlines()
    causes = ["taken.bin", "none", '"big"', "--colour", "--paused", "--only"]
    assert [cause in line for cause, line in zip(causes, refusals)] == [True] * 6, refusals
    assert Path("taken.bin").read_text() == "mine" and left("good.bin") == [2]
    assert not Path("x.bin").exists()


def test_the_program_has_no_new_child_and_its_exception_passes():
    source = """
        environment = dict(os.environ)
        with track("x.bin", quiet=True):
            a = take(2)
            assert os.environ == environment
            os.wait()
    """
    assert "ChildProcessError" in script(source, status=1).stderr.splitlines()[-1]
    assert left("x.bin") == [2]


def test_a_kill_loses_nothing():
    script("with track('x.bin'): a = take(2); os.kill(os.getpid(), 9)", status=-signal.SIGKILL)
    wait_until(lambda: run("mpcheck", "x.bin", status=None).returncode == 0)
    assert report("leaks", "x.bin")["rows"][0]["bytes"] // MIB == 2


def test_the_blocks_own_descriptors_survive_if_it_closes_ours():
    source = """
        with track("x.bin"):
            os.closerange(3, 100)
            mine = [os.open("/dev/null", os.O_RDONLY) for _ in range(10)]
        [os.fstat(fd) for fd in mine]
    """
    assert "closed mprun's socket" in script(source).stderr
    wait_until(lambda: run("mpcheck", "x.bin", status=None).returncode == 0)


def test_a_child_that_outlives_the_block_is_not_waited_for():
    source = """
        ready, done = os.pipe(), os.pipe()
        with track("x.bin"):
            if not os.fork():
                a = take(2)
                os.write(ready[1], b".")
                os.read(done[0], 1)
                b = take(3)
                with track("own.bin"):
                    c = take(4)
                os._exit(0)
            os.read(ready[0], 1)
        os.write(done[1], b".")
        assert os.wait()[1] == 0
    """
    script(source)
    assert (left("x*.bin"), left("own*")) == ([2], [4])


def test_a_program_that_the_block_starts_is_named_as_missing():
    source = """
        import subprocess
        older = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        with track("x.bin"):
            newer = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
            time.sleep(1.5)
        print(older.pid, newer.pid)
        newer.communicate(), older.communicate()
    """
    done = script(source)
    older, newer = done.stdout.split()
    assert f"process {newer} is not recorded" in done.stderr and older not in done.stderr
    assert "partial" in report("peak", "x.bin")["capture"]


@pytest.mark.skipif(bool(os.environ.get("MP_SANITIZED")), reason="a sanitizer uses ptrace itself")
def test_it_needs_no_ptrace():
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    start = ["strace", "--seccomp-bpf", "-f", "-qq", "-e", "trace=ptrace,prctl", "-o", "calls"]
    script("with track('x.bin'): a = take(2)", start)
    calls = Path("calls").read_text()
    assert "mp-agent" in calls and "PR_SET_PTRACER" in calls
    assert "ptrace(" not in calls and left("x.bin") == [2]


def test_a_mark_outside_any_capture_loads_nothing():
    script("mark('a'); assert 'libmpcapture' not in open('/proc/self/maps').read()")
