"""A thread's Python frames are read only from a state that is alive, and is running there."""
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import program, run
from pythons import each_python, embedding, events, interpreter, python_frames, record, version_of

OUTSIDE, WITH_LOCK, WITHOUT_LOCK = 7001, 30_000_000, 30_000_001
PRELUDE = f"""\
import ctypes, sys
states = ctypes.PyDLL({program("libthread_states.so")!r})
def wait(function, argument):
    function(argument)
def allocate():
    ctypes.PyDLL(None).malloc({WITH_LOCK})
    ctypes.CDLL(None).malloc({WITHOUT_LOCK})
"""
OVERWRITE_FREED = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"}
either_stacks = pytest.mark.parametrize("stacks", ["all", "python"])


def play(python, source, stacks="all"):
    """The Python functions of each block, by size, unless they are just the line that waits."""
    command = [python, "-c", PRELUDE + source]
    _, captures = record(Path(), *command, options=[f"--stacks={stacks}"], **OVERWRITE_FREED)
    found = [
        *events(captures, f"--min-size={OUTSIDE}", f"--max-size={OUTSIDE}", "--events=alloc"),
        *events(captures, f"--min-size={WITH_LOCK}", "--events=alloc"),
    ]
    names = {event["size"]: [frame[0] for frame in python_frames(event)] for event in found}
    return {size: [] if own == ["wait", "<module>"] else own for size, own in names.items()}


def minor(python):
    return int(version_of(python)[2:].rstrip("t"))


@each_python
@either_stacks
def test_a_thread_allocates_after_another_has_deleted_its_state(python, stacks):
    found = play(python, "wait(states.deleted, None)\nallocate()", stacks)
    assert found[OUTSIDE] == []
    # From 3.12, deleting it also has Python forget the state of the thread that did so.
    assert found[WITH_LOCK] == ["allocate", "<module>"]


@each_python
def test_such_a_thread_goes_on_in_a_new_state(python):
    found = play(python, "wait(states.deleted, b'allocate()')")
    # Before 3.12, Python knows of the new state only if it has the address of the old one.
    allowed = [["allocate", "<module>"]] + [[]] * (minor(python) < 12)
    assert found[WITH_LOCK] in allowed and found[WITHOUT_LOCK] in allowed


@each_python
def test_a_thread_does_not_get_the_frames_of_a_state_that_it_lent_to_another(python):
    assert play(python, "wait(states.lent, b'states.await_lender()')") == {OUTSIDE: []}


@each_python
@either_stacks
def test_a_thread_that_python_did_not_start_has_frames_while_it_calls_back(python, stacks):
    inside = ["allocate", "<module>"]
    found = play(python, "wait(states.called_back, b'allocate()')", stacks)
    assert found == {OUTSIDE: [], WITH_LOCK: inside, WITHOUT_LOCK: inside}


def test_libraries_with_thread_local_variables_lose_no_event(tmp_path):
    """The interpreter's own such variables are reached through the loader, whose table of them
    grows in the first access after some dlopen. That access must not be from inside a hook."""
    python = embedding(interpreter("3.14"))
    source = """#include <stdlib.h>
    __thread void *block;
    __attribute__((constructor)) static void start(void) { void *volatile kept = malloc(7001); }"""
    build = ["cc", "-xc", "-", "-shared", "-fPIC", "-o", "0.so"]
    subprocess.run(build, input=source, text=True, check=True)
    for number in range(1, 40):
        shutil.copy("0.so", f"{number}.so")
    loads = "import ctypes\nfor n in range(40): ctypes.CDLL(f'./{n}.so')"
    _, captures = record(tmp_path, python, "-c", loads)
    blocks = events(captures, "--min-size=7001", "--max-size=7001", "--events=alloc")
    assert [python_frames(block)[-1][0] for block in blocks] == ["<module>"] * 40
    run("mpcheck", "--strict", "--heap", *captures)
