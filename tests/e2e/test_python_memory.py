"""What a Python program does only once does not stay in the preload library's tables."""
import pytest
from harness import program
from pythons import SYSTEM, events, functions, python_frames, record

MEASURE = """
import re
def anonymous_kib():
    return int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""

NEW_CODE = """
import sys
code = compile("bytearray(1000)\\n" * 20 + "bytearray(size)", "", "exec")
most = [0, 0]
for number in range(16000):
    name = number if sys.argv[1] == "new" else 0
    piece = code.replace(co_name=f"make_{name}", co_filename=f"<piece {name}>")
    exec(piece, {"size": 30010 if number % 4000 == 3999 else 0})
    if number % 100 == 0:
        most[number >= 4000] = max(most[number >= 4000], anonymous_kib())
print(most[1] - most[0])
"""

LOADING = """
import ctypes, sys
before = anonymous_kib()
ctypes.CDLL(sys.argv[1])
print(anonymous_kib() - before)
"""

IMPORTING = """
import ctypes, os, sys
library = ctypes.CDLL(sys.argv[1]); del os.environ["CONSTRUCTOR_LOOPS"]; before = anonymous_kib()
import job
print(anonymous_kib() - before)
"""
KEPT = ["--events=alloc", "--min-size=30011", "--max-size=30011"]


@pytest.mark.parametrize("names", ["new", "same"])
def test_code_that_keeps_being_made_takes_bounded_memory_and_keeps_its_names(tmp_path, names):
    """Remembering the last 240,000 frames would take over 10 MiB."""
    done, captures = record(tmp_path, SYSTEM, "-Sc", MEASURE + NEW_CODE, names)
    assert int(done.stdout) < 3 << 10
    numbers = [n if names == "new" else 0 for n in range(3999, 16000, 4000)]
    assert [python_frames(e) for e in events(captures, *KEPT)] == [
        [[f"make_{n}", f"<piece {n}>", 21], ["<module>", "<string>", 12]] for n in numbers
    ]


def load(directory, source=LOADING, **variables):
    command = [SYSTEM, "-Sc", MEASURE + source, program("libconstructors.so")]
    done, captures = record(directory, *command, options=["--no-find-lost"], **variables)
    return int(done.stdout), events(captures, *KEPT)


@pytest.mark.parametrize("by", ["constructor", "import"])
def test_the_stacks_of_loading_are_whole_and_are_not_remembered(tmp_path, by):
    """Remembering their 520,000 nodes would take 8 MiB by itself."""
    (tmp_path / "job.py").write_text("import __main__\n__main__.library.construct()")
    importing = by == "import"
    added_kib, kept = (
        load(tmp_path, IMPORTING, CONSTRUCTOR_LOOPS="0") if importing else load(tmp_path)
    )
    assert added_kib < 8 << 10
    assert len({event["stack"] for event in kept}) == 512
    for event in kept:
        assert functions(event)[:11] == ["branch"] * 10 + ["construct"]
        assert python_frames(event)[-1] == ["<module>", "<string>", 8]


def test_a_constructor_that_loops_does_not_keep_defining_its_stacks(tmp_path):
    stacks = [event["stack"] for event in load(tmp_path, CONSTRUCTOR_LOOPS="4")[1]]
    assert len(stacks) == 512 and stacks[-128:] == stacks[-256:-128]


THREADS = """
import re, threading
def size_after(threads):
    for _ in range(threads):
        thread = threading.Thread(target=lambda: bytearray(1000))
        thread.start(), thread.join()
    status = open("/proc/self/status").read()
    return int(re.search(r"VmData:\\s*(\\d+)", status)[1]) >> 10
print(-size_after(10) + size_after(300))
"""


def test_threads_that_come_and_go_share_their_tables(tmp_path):
    """Tables for each would take over 500 MiB of address space."""
    done, _ = record(tmp_path, SYSTEM, "-Sc", THREADS)
    assert int(done.stdout) < 200
