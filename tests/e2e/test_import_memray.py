"""An import agrees with memray, on captures that each memray to be found makes here."""
import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import HANG_SECONDS, environment, run
from imports import assert_sound, events, imported, report

NAMED = [path for path in os.environ.get("MP_TEST_MEMRAYS", "").split(":") if path]


@pytest.fixture(params=["memray-1.15", "memray-1.19", *NAMED])
def memray(request):
    named = request.param in NAMED
    return request.param if named else str(environment(request.param) / "bin" / "memray")


WORKLOAD = """\
import ctypes, mmap, os, signal, sys, threading, time
libc = ctypes.CDLL(None)
def grow(count):
    return [bytearray(2000 + n) for n in range(count)]
def work():
    libc.prctl(15, b"worker")
    grow(150)
@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(a, b):
    return len(bytearray(54321)) * 0
kept = grow(300)
with mmap.mmap(-1, 1 << 22):
    thread = threading.Thread(target=work, name="worker")
    thread.start()
    thread.join()
libc.qsort(ctypes.create_string_buffer(2), 2, 1, compare)
time.sleep(0.03)
if "fork" in sys.argv:
    if not os.fork():
        bytearray(12345)
        sys.exit()
    os.wait()
if "worker" in sys.argv:
    if not os.fork():
        kept = grow(450)
        os._exit(0)
    os.wait()
if "die" in sys.argv:
    os.kill(os.getpid(), signal.SIGKILL)
"""


def capture(memray, *flags, arguments=()):
    Path("app.py").write_text(WORKLOAD)
    command = [memray, "run", "-q", "-o", "in", *flags, "app.py", *arguments]
    status = subprocess.run(command, timeout=HANG_SECONDS).returncode
    assert status == (-9 if "die" in arguments else 0)


def peak_of_heap_and_mappings(calls):
    live, now, peak = {}, 0, 0
    for call in calls:
        now -= live.pop(call["address"], 0)
        if call["event"] in ("alloc", "map"):
            live[call["address"]] = call["size"]
            now += call["size"]
        peak = max(peak, now)
    return peak


def location_of(call):
    if not call.get("file", "").endswith((".py", ">")):
        return "<stack trace unavailable>"
    return f"{call['function']}:{call['file']}:{call.get('line') or 0}"


def assert_agrees_with_stats(memray):
    command = [memray, "stats", "--json", "-n", "100000", "-o", "stats.json", "in"]
    subprocess.run(command, check=True, capture_output=True, timeout=HANG_SECONDS)
    stats = json.loads(Path("stats.json").read_text())
    calls = events("out.bin", kinds="alloc,free,map,unmap")
    made = [call for call in calls if call["event"] in ("alloc", "map")]
    kinds = Counter(call["kind"].replace("py_", "pymalloc_").upper() for call in made)
    assert kinds == stats["allocator_type_distribution"]
    assert sum(call["size"] for call in made) == stats["total_bytes_allocated"]
    assert peak_of_heap_and_mappings(calls) == stats["metadata"]["peak_memory"]
    totals = report("out.bin")["totals"]
    assert totals["allocated_blocks"] + kinds["MMAP"] == stats["total_num_allocations"]
    assert totals["anonymous_peak_bytes"] >= 1 << 22 and totals["peak_rss"] > 1 << 20

    for measure in "size", "count":
        ours, theirs = Counter(), Counter()
        for call in made:
            ours[location_of(call)] += call["size"] if measure == "size" else 1
        for row in stats[f"top_allocations_by_{measure}"]:
            theirs[row["location"]] += row[measure]
        assert ours == theirs
        assert ours["grow:app.py:4"] + ours["<listcomp>:app.py:4"] >= 450


def test_python_allocators_and_thread_names_agree(memray):
    capture(memray, "--trace-python-allocators", "--no-compress")
    assert run("mpimport", "in", "-o", "out.bin").stderr == ""
    assert_sound()
    assert_agrees_with_stats(memray)
    assert "worker" in [e["name"] for e in events("out.bin", kinds="thread")]


def test_native_frames_stand_between_pythons_and_workers_merge(memray):
    capture(memray, "--native", "--follow-fork", arguments=["fork"])
    assert run("mpimport", "in", "-o", "out.bin").stderr == ""
    assert_sound()
    assert_agrees_with_stats(memray)
    (event,) = events("--stacks", "--min-size=54321", "--max-size=54322", "out.bin", kinds="alloc")
    names = [frame["function"] for frame in event["frames"]]
    sort = next(at for at, name in enumerate(names) if "qsort" in name)
    assert names.index("compare") < sort < names.index("<module>")

    (child,) = Path().glob("in.*")
    run("mpimport", child, "-o", "child.bin")
    run("mpmerge", "child.bin", "out.bin", "-o", "all.bin")
    (early,) = events("--min-size=54321", "--max-size=54322", "all.bin", kinds="alloc")
    (late,) = events("--min-size=12346", "--max-size=12346", "all.bin", kinds="alloc")
    assert late["pid"] == int(child.suffix[1:]) and round(late["time"] - early["time"], 6) >= 0.03


def test_a_worker_that_leaves_by_os_exit_is_whole_unless_its_copy_is_cut(memray):
    capture(memray, "--follow-fork", arguments=["worker"])
    (worker,) = Path().glob("in.*")
    content = worker.read_bytes()
    assert "never closed it" in imported(content, "--strict")
    assert_sound()
    assert report("--strict", "out.bin")["capture"] == ["complete"]
    assert len(events("--min-size=2001", "--max-size=2450", "out.bin", kinds="alloc")) >= 450
    assert "cut at offset" in imported(content.rstrip(bytes(1))[:-50], "--strict", status=1)


def test_a_killed_run_is_cut_and_agrees(memray):
    capture(memray, arguments=["die"])
    assert "cut at offset" in run("mpimport", "in", "-o", "out.bin").stderr
    assert_sound(complete=False)
    assert_agrees_with_stats(memray)


def test_an_aggregated_file_is_refused(memray):
    capture(memray, "--aggregate")
    assert "aggregated" in run("mpimport", "in", "-o", "out.bin", status=4).stderr
