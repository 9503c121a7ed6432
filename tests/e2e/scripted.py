"""Captures written from a short script, so that a report's every number is known beforehand."""
import itertools
import json
from pathlib import Path

from harness import run
from specimens import encoder, story

NAMED, PYTHON, CUT = 4, 3, 5
MMAP, MUNMAP, MREMAP, POOL_ALLOC = 17, 18, 19, 24
EXIT, SIGNAL, EXEC, STOP, SIZE_CAP = 1, 2, 3, 4, 6
PID, ORIGIN, LINK, LINKED_STREAM, FLAGS = 1, 4, 11, 12, 14
SAMPLE_INTERVAL, MINIMUM_LIFETIME = 16, 17


class Script:
    """One process. Times are milliseconds. A stack is a list or a string of frames, outermost
    first: `name`, `name:LINE`, `name.py:LINE` for Python, or `[cut]`."""

    def __init__(self, pid=1, start=0, fields=()):
        self.pid, self.start, self.fields = pid, start, fields
        self.events, self.strings, self.frames, self.stacks = [], {}, {}, {}
        self.addresses = itertools.count(0x1000 + pid * 2**32, 0x10)

    def string(self, text):
        return self.strings.setdefault(text, len(self.strings) + 1)

    def frame(self, text):
        name, _, line = text.partition(":")
        kind, file = (PYTHON, name) if name.endswith(".py") else (NAMED, "app.c")
        numbers = (kind, self.string(name.removesuffix(".py")), self.string(file), int(line or 1))
        numbers = (CUT, 0, 0, 0) if text == "[cut]" else numbers
        return self.frames.setdefault(numbers, len(self.frames) + 1)

    def stack(self, frames):
        stack = 0
        for text in frames.split() if isinstance(frames, str) else frames:
            stack = self.stacks.setdefault((stack, self.frame(text)), len(self.stacks) + 1)
        return stack

    def add(self, type, time, kind=0, frames="", text=None, **more):
        text = self.string(text) if text else 0
        self.events.append(
            encoder.Event(type, time, kind, stack=self.stack(frames), text=text, **more)
        )

    def alloc(self, time, size, frames, until=None, kind=story.MALLOC, **more):
        address = next(self.addresses)
        self.add("alloc", time, kind, frames, address=address, size=size, **more)
        if until is not None:
            self.add("free", until, story.FREE, address=address, thread=more.get("thread", 100))
        return self

    def definitions(self):
        stacks = [encoder.uvar(id - parent, frame) for (parent, frame), id in self.stacks.items()]
        return (
            encoder.run(1, 1, *map(encoder.blob, self.strings))
            + encoder.run(3, 1, *(encoder.uvar(*frame) for frame in self.frames))
            + encoder.run(4, 1, *stacks)
        )

    def save(self, name, end=None, reason=EXIT, code=0):
        """With no reason, the file stops short as a copy made mid-write does."""
        stream = story.Stream(encoder.File(), self.pid, ticks=self.start)
        stream.record(encoder.STREAM, stream.info((1, self.pid), *self.fields))
        stream.record(encoder.DEFINITIONS, self.definitions())
        stream.expect = lambda event: None
        if self.events:
            stream.events(sorted(self.events, key=lambda event: event.ticks))
        stream.time = stream.time if end is None else encoder.at(end)
        if reason:
            stream.end(reason, code)
            stream.file.seal()
        Path(name).write_bytes(stream.file.data)
        return name


def report(*args, status=0):
    return json.loads(run("mpreport", *args, "--format=json", status=status).stdout)


def ranking(*args, name="function", value="bytes", status=0):
    return [(row[name], row[value]) for row in report(*args, status=status)["rows"]]
