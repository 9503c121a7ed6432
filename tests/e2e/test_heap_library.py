"""<mp/heap.h> gives mpreport's answers, to a caller in Python."""
import ctypes
import sys
from collections import Counter
from ctypes import CFUNCTYPE, POINTER, Structure, byref, c_bool, c_char_p, c_int, c_size_t
from ctypes import c_uint, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from pathlib import Path

import pytest
from harness import BUILD, program, rows, run
from scripted import Script, report
from test_build import plain_build_only

pytestmark = plain_build_only
OK, IO, MISUSE = 0, 7, 9
ALL, MILLISECOND = 2**64 - 1, 10**6


def columns(**kinds):
    fields = [(name, POINTER(kind)) for kind, names in kinds.values() for name in names.split()]
    return type("Columns", (Structure,), {"_fields_": [("count", c_size_t), *fields]})


Blocks = columns(
    wide=(c_uint64, "address size weight allocated freed"),
    narrow=(c_uint32, "pid tid stack"),
    kind=(c_uint8, "memory"),
)
MEASURES = " ".join(f"{name}_bytes {name}_blocks" for name in "live peak leaked allocated".split())
Totals = columns(ids=(c_uint32, "stack pid"), kind=(c_uint8, "memory"), sums=(c_uint64, MEASURES))


class Frames(columns(texts=(c_char_p, "function file module"), numbers=(c_uint32, "line"))):
    _fields_ = [("blamed", c_size_t)]


class Event(Structure):
    _fields_ = [
        *((name, c_uint64) for name in "time address size weight value".split()),
        *((name, c_uint32) for name in "tid stack text".split()),
        ("type", c_uint8),
        ("kind", c_uint8),
        ("reserved", c_uint16),
    ]


class Batch(Structure):
    _fields_ = [("stream", c_size_t), ("events", POINTER(Event)), ("count", c_size_t)]


class Options(Structure):
    _fields_ = [
        ("details", c_bool),
        ("ended", CFUNCTYPE(c_int, c_void_p, POINTER(Blocks))),
        ("rest", c_uint64 * 8),
    ]


def collector(kind, into):
    def visit(_, pointer):
        batch, names = pointer.contents, [name for name, _ in kind._fields_[1:]]
        into.extend({name: getattr(batch, name)[i] for name in names} for i in range(batch.count))
        return OK

    return CFUNCTYPE(c_int, c_void_p, POINTER(kind))(visit)


class Heap:
    def __init__(self, *paths, follows=False):
        self.library = ctypes.CDLL(str(BUILD / "lib/libmpheap.so"))
        self.library.mp_reader_origin.restype = c_uint64
        self.reader, self.handle, self.ended = c_void_p(), c_void_p(), []
        self.options = Options(ended=collector(Blocks, self.ended))
        assert self.library.mp_reader_new(None, byref(self.reader)) == OK
        add = self.library.mp_reader_follow_path if follows else self.library.mp_reader_add_path
        assert [add(self.reader, str(path).encode()) for path in paths] == [OK] * len(paths)
        assert self.library.mp_reader_start(self.reader) == OK
        assert self.library.mp_heap_new(self.reader, byref(self.options), byref(self.handle)) == OK
        self.origin = self.library.mp_reader_origin(self.reader)

    def call(self, name, *arguments, status=OK):
        assert getattr(self.library, f"mp_heap_{name}")(self.handle, *arguments) == status

    def advance(self, milliseconds=None):
        until = ALL if milliseconds is None else self.origin + milliseconds * MILLISECOND
        self.call("advance", c_uint64(until))

    def table(self, name, kind, *arguments):
        found = []
        self.call(name, *arguments, collector(kind, found), None)
        return found

    def blamed(self, stack):
        frames = Frames()
        self.call("stack", stack, byref(frames))
        return frames.function[frames.blamed].decode(), frames.line[frames.blamed]

    def by_line(self, column):
        sums = Counter()
        for row in self.table("totals", Totals):
            sums[self.blamed(row["stack"])] += row[column] * (row["memory"] == 0)
        return +sums

    def verdict(self):
        verdict = c_uint()
        self.call("verdict", byref(verdict))
        return verdict.value


@pytest.fixture
def shop():
    script = Script(pid=7).alloc(1, 100, "main load:5").alloc(2, 30, "main parse:9", until=6)
    return script.alloc(8, 7, "main parse:9", until=9).save("shop.bin", end=10)


def test_it_advances_by_time(shop):
    heap = Heap(shop)
    assert heap.table("totals", Totals) == []
    heap.advance(5)
    assert heap.by_line("live_bytes") == {("load", 5): 100, ("parse", 9): 30}
    assert heap.ended == []
    live = heap.table("live", Blocks, c_size_t(0))
    assert [(block["size"], block["allocated"] - heap.origin, block["pid"]) for block in live] == [
        (100, MILLISECOND, 7),
        (30, 2 * MILLISECOND, 7),
    ]
    heap.advance()
    assert heap.by_line("live_bytes") == {} and heap.table("live", Blocks, c_size_t(0)) == []
    assert heap.by_line("leaked_bytes") == {("load", 5): 100}
    assert heap.by_line("allocated_blocks") == {("load", 5): 1, ("parse", 9): 2}


def test_each_block_is_given_as_it_ends(shop):
    heap = Heap(shop)

    def lives():
        return [(b["size"], b["freed"] and b["freed"] - b["allocated"]) for b in heap.ended]

    heap.advance(7)
    assert lives() == [(30, 4 * MILLISECOND)]
    heap.advance()
    assert lives() == [(30, 4 * MILLISECOND), (7, MILLISECOND), (100, 0)]


def test_a_snapshot_is_held_events(shop):
    heap, held = Heap(shop), []

    @CFUNCTYPE(c_int, c_void_p, POINTER(Batch))
    def visit(_, batch):
        held.extend(
            (e.type, e.size, e.value) for e in batch.contents.events[: batch.contents.count]
        )
        return OK

    heap.advance(5)
    heap.call("snapshot", c_size_t(0), visit, None)
    assert held == [(15, 100, 4 * MILLISECOND), (15, 30, 3 * MILLISECOND)]


def test_a_refusal_or_a_misuse_leaves_it_usable(shop):
    heap = Heap(shop)
    heap.advance(5)
    refuse = CFUNCTYPE(c_int, c_void_p, c_void_p)(lambda *_: IO)
    heap.call("live", c_size_t(0), refuse, None, status=IO)
    heap.call("totals", refuse, None, status=IO)
    heap.call("live", c_size_t(1), refuse, None, status=MISUSE)
    heap.call("stack", 99, byref(Frames()), status=MISUSE)
    heap.advance()
    assert len(heap.ended) == 3


def test_it_agrees_with_the_tools_on_a_real_run_that_forks():
    script = "import os, json; os.fork(); kept = [bytearray(999) for _ in range(5000)]"
    run("mprun", "-q", "--wait", "-o", "run.bin", sys.executable, "-c", script)
    paths = sorted(Path().glob("run*.bin"))
    heap = Heap(*paths)
    heap.advance()
    for view, measure in ("peak", "peak"), ("leaks", "leaked"), ("allocations", "allocated"):
        shown = Counter()
        for row in report(view, *paths)["rows"]:
            shown[row["function"], row["line"] or 0] += row["bytes"]
        assert heap.by_line(f"{measure}_bytes") == +shown
    allocations = rows("--events=alloc", *paths)
    assert len(heap.ended) == len(allocations) > 10000
    assert sum(block["size"] for block in heap.ended) == sum(int(a["size"]) for a in allocations)
    assert heap.verdict() == 0
    assert Heap(paths[0]).verdict() == 1


def test_it_follows_a_file_as_it_grows():
    run("mprun", "-q", "-o", "whole.bin", program("churn"), 1, 200000)
    data, whole = Path("whole.bin").read_bytes(), Heap("whole.bin")
    whole.advance()
    Path("growing.bin").write_bytes(data[: len(data) // 4])
    heap, seen = Heap("growing.bin", follows=True), []
    for quarter in 2, 3, 4:
        heap.advance()
        seen.append(len(heap.ended))
        with open("growing.bin", "ab") as file:
            file.write(data[file.tell() : len(data) * quarter // 4])
        heap.call("refresh")
    heap.advance()
    assert seen[0] < seen[2] < len(heap.ended) == len(whole.ended)
    assert heap.by_line("peak_bytes") == whole.by_line("peak_bytes")
