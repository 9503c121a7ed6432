"""What a native thread allocates is under the Python line that waits for it, and under no other."""
import collections
import re
import subprocess

import pytest
from pythons import PROGRAMS, SYSTEM, each_python, events, functions, python_frames, record

WAITERS = PROGRAMS / "waiters.py"
IN_PARALLEL = {100004: 3, 100005: 3}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    path = tmp_path_factory.mktemp("pool") / "libpool.so"
    flags = ["-O1", "-fno-builtin", "-fopenmp", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, PROGRAMS / "pool.c", "-o", path], check=True)
    return path


def blocks_of(captures):
    return events(captures, "--events=alloc", "--min-size=100001")


def lines_by_size(blocks):
    """The innermost Python line of each block that pool.c has leaked."""
    lines = collections.defaultdict(list)
    for block in blocks:
        if block["size"] % 100000 < 10:
            lines[block["size"]].append((python_frames(block) or [[None]])[0][-1])
    return lines


def assert_right_lines(blocks):
    marks = [re.search(r"# (\d+)$", line) for line in WAITERS.open()]
    owned = {int(mark[1]): number for number, mark in enumerate(marks, 1) if mark}
    expected = {size: [line] * IN_PARALLEL.get(size, 1) for size, line in owned.items()}
    assert lines_by_size(blocks) == {**expected, 200001: [None], 200002: [None]}


@each_python
def test_each_block_is_under_the_line_that_waits(tmp_path, pool, python):
    blocks = blocks_of(record(tmp_path, python, WAITERS, pool)[1])
    assert_right_lines(blocks)
    first = next(block for block in blocks if block["size"] == 100001)
    assert first["tid"] != first["pid"] and {"serve", "leak"} & set(functions(first))


@pytest.mark.parametrize("option", ["--stacks=python", "--sample=1K", "--python-objects=none"])
def test_so_it_is_with_other_options(tmp_path, pool, option):
    assert_right_lines(blocks_of(record(tmp_path, SYSTEM, WAITERS, pool, options=[option])[1]))


UNRELATED = """import ctypes, sys, threading, numpy
pool, multiplying = ctypes.PyDLL(sys.argv[1]), threading.Event()
def multiply(square=numpy.ones((400, 400), int)):
    while not multiplying.set():
        square @ square
threading.Thread(target=multiply, daemon=True).start()
pool.start()
multiplying.wait()
for _ in range(20):
    pool.in_pool(200001)
"""


def test_a_line_that_waits_in_another_library_gets_nothing(tmp_path, pool):
    _, captures = record(tmp_path, SYSTEM, "-c", UNRELATED, pool)
    assert lines_by_size(blocks_of(captures))[200001] == [None] * 20
