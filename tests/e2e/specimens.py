"""Captures, whole and damaged, for the tests of mpcheck, mprepair and mpmerge."""
import contextlib
import json
import os
import struct
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import pytest
from harness import LIBRARY, ROOT, program, rows, run

sys.path.append(str(ROOT / "tests" / "corpus"))
import encoder  # noqa: E402
import generate  # noqa: E402, F401
import mutants  # noqa: E402, F401
import story  # noqa: E402

Record = namedtuple("Record", "start end type events")
BATCHES, BATCH_EVENTS = 6, 200


def built(*, id=0xA1, batches=BATCHES, ending=(1, 0), fields=(), codec=encoder.LZ4, index=False):
    """One process with pid 1001. Each batch takes 100 ms, and leaks its last block."""
    stream = story.Stream(encoder.File(), id).begin(*fields)
    for first in range(0, 100 * batches, 100):
        events = []
        for tick in range(first, first + 100):
            address = 0x10000 + tick * 0x9E3779B1 % 2**32 * 16
            events.append(encoder.Event("alloc", tick, story.MALLOC, address, 24 + tick, stack=2))
            events.append(encoder.Event("free", tick, story.FREE, address))
        events[-1] = encoder.Event("alloc", first + 99, story.MALLOC, 16 * first + 16, 8, stack=1)
        events[-2] = encoder.Event("failed", first + 99, story.MALLOC, size=2**40, stack=1)
        stream.events(events, codec=codec)
    stream.record(encoder.STREAM, stream.info(*fields))
    stream.record(encoder.DEFINITIONS, story.TABLES)
    stream.end(*ending)
    if index:
        stream.file.index()
    stream.file.seal()
    return bytes(stream.file.data)


def records(data, type=None):
    found, start = [], len(encoder.SIGNATURE)
    while start < len(data):
        kind, events, size = struct.unpack_from("<5xB14xI24xI", data, start)
        found.append(Record(start, start + encoder.HEADER_SIZE + size, kind, events))
        start = found[-1].end
    return [record for record in found if type in (None, record.type)]


def batch(data, number):
    return records(data, encoder.EVENTS)[number]


def flipped(data, offset, bit=0):
    return overwritten(data, offset, bytes([data[offset] ^ 1 << bit]))


def garbled(data, offset):
    """Two flipped bits, which take parity or another copy to heal."""
    return flipped(flipped(data, offset, 0), offset, 1)


def overwritten(data, offset, patch):
    return data[:offset] + patch + data[offset + len(patch) :]


def saved(name, data):
    Path(name).write_bytes(data)
    return name


def checked(*args, status, **options):
    """What mpcheck --json says of one file."""
    return json.loads(run("mpcheck", "--json", *args, status=status, **options).stdout)


def causes(report):
    """The causes that a report names, with a question mark on those that it is not sure of."""
    return {found["cause"] + ("" if found["certain"] else "?") for found in report["findings"]}


def kept_blocks(name):
    return sum(row["event"] == "alloc" and row["size"] == "777" for row in rows(name))


@contextlib.contextmanager
def waiting(name, blocks, **options):
    """A process that is being captured with no mprun to drain its tail."""
    environment = {**os.environ, "LD_PRELOAD": str(LIBRARY), "MP_OUTPUT": name}
    command = [program("waiter"), str(blocks)]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen(command, env=environment, **pipes, **options) as process:
        assert int(process.stdout.readline()) == process.pid
        yield process


def killed(name, blocks):
    """Leaves a capture with an orphaned tail."""
    with waiting(name, blocks) as process:
        process.kill()
    return name


def hidden_tail(capture):
    """The file that the capture's FILE.tail points to."""
    return Path(os.fsdecode(Path(f"{capture}.tail").read_bytes().splitlines()[-1]))


def snapshot():
    """Every file of the working directory, hidden ones too."""
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def on_small_disk(size, script, *arguments):
    """Runs a script that alone sees a file system of this size at disk/."""

    def attempt(script):
        mounting = f"mount -t tmpfs -o size={size} none disk && {script}"
        alone = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounting, "sh", *arguments]
        return subprocess.run(alone, capture_output=True, text=True)

    os.mkdir("disk")
    if attempt("true").returncode:
        pytest.skip("a small tmpfs cannot be mounted here")
    return attempt(script)
