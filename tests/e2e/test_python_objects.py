"""--python-objects counts each of Python's blocks once."""
import csv
import io

import pytest
from harness import rows, run
from pythons import PROGRAMS, SYSTEM, each_python, events, record

SMALL, LARGE, COUNT = 333, 3333, 20_000


def trace(directory, python, *options, flags=(), arguments=()):
    command = [python, *flags, PROGRAMS / "objects.py", *arguments]
    return record(directory, *command, options=["--python-objects", *options])[1]


def bytes_by_function(view, captures, *options):
    text = run("mpreport", view, "--by=function", "--format=csv", *options, *captures).stdout
    return {row["function"]: int(row["bytes"]) for row in csv.DictReader(io.StringIO(text))}


def assert_exact(captures):
    leaks = bytes_by_function("leaks", captures)
    # Up to 3.10, a function that runs often also gets a cache of a few dozen bytes.
    assert 0 <= leaks["small"] - SMALL * COUNT < 100 and 0 <= leaks["large"] - LARGE * COUNT < 100
    assert leaks.get("brief", 0) < SMALL


@each_python
@pytest.mark.parametrize("flags", [[], ["-X", "dev"]], ids=["plain", "dev"])
def test_objects_count_once_and_arenas_not_at_all(tmp_path, python, flags):
    captures = trace(tmp_path, python, flags=flags)
    assert_exact(captures)
    assert sum(event["size"] for event in events(captures, "--events=map")) < 256 << 10
    run("mpcheck", "--strict", "--heap", *captures)


@each_python
def test_raw_memory_counts_once_whichever_allocator_serves_it(tmp_path, python):
    source = "import ctypes\ndef raw(): ctypes.pythonapi.PyMem_RawMalloc(7654321)\nraw()"
    _, captures = record(tmp_path, python, "-c", source, options=["--python-objects"])
    [block] = events(captures, "--min-size=7654321")
    assert (block["event"], block["size"], block["function"]) == ("alloc", 7654321, "raw")


def test_culling_keeps_leaks_and_totals(tmp_path):
    captures = trace(tmp_path, SYSTEM, "--min-lifetime=50ms")
    assert_exact(captures)
    allocated = bytes_by_function("allocations", captures)["brief"]
    assert 0 <= allocated - (SMALL + LARGE) * COUNT < 1000
    assert len(rows("--events=alloc", "--function=brief", *captures)) < COUNT


def test_sampling_is_fair_to_pooled_and_unpooled_objects(tmp_path):
    captures = trace(tmp_path, SYSTEM, "--sample=4K")
    leaks = bytes_by_function("leaks", captures)
    # Six standard deviations each.
    assert leaks["small"] == pytest.approx(SMALL * COUNT, rel=0.15)
    assert leaks["large"] == pytest.approx(LARGE * COUNT, rel=0.04)
    assert not events(captures, "--events=map", "--function=small")


def test_objects_are_traced_from_the_moment_that_recording_starts(tmp_path):
    leaks = bytes_by_function("leaks", trace(tmp_path, SYSTEM, "--paused", arguments=["pause"]))
    assert leaks["small"] == SMALL * COUNT
    assert "large" not in leaks


def test_tracemalloc_works_beside_the_hooks(tmp_path):
    captures = trace(tmp_path, SYSTEM, flags=["-X", "tracemalloc"])
    blocks = rows("--function=large", f"--min-size={LARGE}", f"--max-size={LARGE}", *captures)
    assert len(blocks) == COUNT


def test_a_line_that_makes_an_object_and_then_calls_malloc_has_the_kind_of_most_bytes(tmp_path):
    source = "import ctypes\nlibc = ctypes.CDLL(None)\nkept = bytes(3333), libc.malloc(50_000_000)"
    _, captures = record(tmp_path, SYSTEM, "-c", source, options=["--stacks=python"])
    text = run("mpreport", "peak", "--memory=all", "--format=csv", *captures).stdout
    top = next(csv.DictReader(io.StringIO(text)))
    assert (top["line"], top["kind"]) == ("3", "heap")
