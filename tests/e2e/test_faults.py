"""Fails the Nth allocation, read and write of each tool, for every N.

A run must end as if nothing had happened, or with status 2 and a clear error. In a sanitized build
a leak or a bad access ends it with another status.
"""
import gzip
import itertools
import os
import resource
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, run, tool
from specimens import batch, built, flipped, garbled, killed, saved

COMMANDS = [
    "mpcheck --heap bad.bin",
    "mprepair bad.bin -o out",
    "mpmerge holed.bin flipped.bin --compress=zstd -o out",
    "mprepair killed.bin -o out",
    "mpmerge bad.bin other.gz --compress=zlib -o out",
    "mpmerge bad.bin --from=0.15 --pid=1001 -o out",
    "mpcat --format=csv --stacks bad.bin",
    "mpreport bad.bin -o out",
    "mpreport tree --inverted --by=thread --format=folded bad.bin -o out",
    "mpreport lifetimes bad.bin -o out",
    "mpreport diff other.gz bad.bin --by=process --format=json -o out",
]
CLEAR = {
    "allocation": (b"out of memory", b"Cannot allocate memory"),
    "read": (b"Input/output error",),
    "write": (b"No space left",),
}


@pytest.fixture(autouse=True)
def inputs(in_scratch_directory):
    whole = built(batches=3)
    saved("bad.bin", garbled(whole, batch(whole, 0).start + 3))
    saved("flipped.bin", flipped(whole, batch(whole, 1).start + 400))
    run("mpmerge", "flipped.bin", "-o", "holed.bin")
    saved("holed.bin", garbled(Path("holed.bin").read_bytes(), 1000))
    saved("other.gz", gzip.compress(built(id=2, batches=1)))


@pytest.fixture(autouse=True)
def limited_output():
    """A tool that goes astray must not fill the disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (64 << 20, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


def outcome(command, **fault):
    environment = {
        **os.environ,
        "LD_PRELOAD": str(BUILD / "programs" / "libfaults.so"),
        "ASAN_OPTIONS": "verify_asan_link_order=0:exitcode=99",
        "UBSAN_OPTIONS": "exitcode=99",
        "LC_ALL": "C",  # another locale may fail to load, and a report then falls back to ASCII
        **fault,
    }
    done = run(*command.split(), env=environment, text=False, status=None)
    written = Path("out").read_bytes() if Path("out").exists() else None
    Path("out").unlink(missing_ok=True)
    assert not list(Path().glob(".mp-*"))
    return (done.returncode, done.stdout, written), done.stderr


@pytest.mark.parametrize("kind", CLEAR)
@pytest.mark.parametrize("command", COMMANDS)
def test_every_failure_is_survived_or_reported(command, kind):
    if "killed.bin" in command:
        killed("killed.bin", 10)
    expected, _ = outcome(command)
    assert expected[0] in (0, 3)
    for number in itertools.count(1):
        for lasting in {}, {"FAULT_LASTS": "1"}:
            fault = dict(FAULT_KIND=kind, FAULT_AT=str(number), FAULT_MARK="fired", **lasting)
            result, complaint = outcome(command, **fault)
            if not Path("fired").exists():
                assert result == expected and (number > 1 or kind == "write")
                return
            os.remove("fired")
            if result != expected:
                status, _, written = result
                assert (status, written) == (2, None), (fault, complaint)
                assert any(words in complaint for words in CLEAR[kind]), (fault, complaint)
                # Ways out are few and shared, so a sample of them meets further failures.
                if kind == "allocation" and number % 8:
                    break


@pytest.mark.parametrize("command", ["mpcheck", "mpcheck --json", "mpcat", "mpreport"])
def test_standard_output_may_fail_at_any_write(command):
    name, *flags = command.split()
    size = len(run(name, *flags, saved("a.bin", built(batches=2)), text=False).stdout)
    for room in range(0, size, 4096):
        with open("printed", "wb") as printed:
            done = subprocess.run(
                [tool(name), *flags, "a.bin"],
                stdout=printed,
                stderr=subprocess.PIPE,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
            )
        assert done.returncode == 2 and b"File too large" in done.stderr


@pytest.mark.parametrize("name", ["mpcheck", "mpcat", "mpreport"])
def test_a_closed_pipe_is_no_failure(name):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([tool(name), "other.gz"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")
