"""Streams that say what a reader must make of each thing written, and the record of a case."""
from dataclasses import dataclass, field

from encoder import CUT, DEFINITIONS, END, EVENTS, GAP, NONE, ORIGIN, STREAM, SYMBOLS, TICK
from encoder import Event, at, blob, events_payload, fields, run, uvar

MALLOC, CALLOC, REALLOC, FREE = 1, 2, 3, 10
DAMAGE, CUT_SHORT = 1, 2
BUILD_ID = bytes(range(1, 21))
MODULE = "/opt/shop/bin/shop"

# The definitions that most streams have, and what they mean.
STRINGS = {1: "main", 2: "shop.c", 3: "load", 4: "shop.py", 5: "/srv/prices.db", 6: "warm"}
TABLES = (
    run(1, 1, *map(blob, STRINGS.values()))
    + run(2, 1, blob(MODULE) + blob(BUILD_ID) + uvar(0x5555_0000_0000))
    + run(3, 1, uvar(4, 1, 2, 12), uvar(3, 3, 4, 34), uvar(1, 1, 0x1234, 0))
    + run(4, 1, uvar(1, 1), uvar(1, 2), uvar(2, 3))
)
MAIN = {"kind": 4, "sources": [{"function": "main", "file": "shop.c", "line": 12}]}
LOAD = {"kind": 3, "sources": [{"function": "load", "file": "shop.py", "line": 34}]}
NATIVE = {"kind": 1, "module": MODULE, "address": 0x1234}
UNKNOWN = {}
STACKS = {0: [], 1: [MAIN], 2: [LOAD, MAIN], 3: [NATIVE, MAIN]}


@dataclass
class Case:
    """A file, and what a reader must say of it. Events are as in spec/reader/dump.py."""

    data: bytes
    events: list[dict] = field(default_factory=list)
    verdict: str = "valid"
    rule: str | None = None
    offset: int | None = None
    complete: bool = True
    healable: bool = False  # a valid file is too
    missing: list[tuple[int, int]] = field(default_factory=list)  # count and witness

    def __post_init__(self):
        self.data = bytes(self.data)
        self.complete &= self.rule is None
        self.healable |= self.rule is None


class Stream:
    """Appends the records of one stream, and keeps their numbers, events and times in step."""

    def __init__(self, file, id=0xA1, rank=1, ticks=0):
        self.file, self.id, self.rank = file, id, rank
        self.number = self.event = self.flags = 0
        self.time = self.start = at(ticks)
        self.strings, self.stacks = STRINGS, STACKS

    def record(self, type, raw=b"", codec=NONE, **overrides):
        """Overrides change this record alone: later ones go on as if it had been right."""
        header = dict(stream=self.id, number=self.number, flags=self.flags, first_event=self.event)
        header.update(first_time=self.time, last_time=self.time)
        self.number += 1
        return self.file.record(type, raw, codec, **{**header, **overrides})

    def info(self, *more):
        return fields(
            *[(1, 1000 + self.rank), (2, 1), (3, self.start), (4, ORIGIN), (6, TICK)],
            *[(7, "example"), (9, MODULE), (10, "shop"), (14, 3), (15, 4096), *more],
        )

    def begin(self, *more, codec=NONE):
        self.record(STREAM, self.info(*more), codec)
        self.record(DEFINITIONS, TABLES, codec)
        return self

    def events(self, events, raw=None, codec=NONE, **overrides):
        """Appends an EVENTS record and returns its events as they must be read."""
        header = dict(first_time=at(events[0].ticks), last_time=at(events[-1].ticks))
        header.update(event_count=len(events))
        raw = events_payload(events) if raw is None else raw
        self.record(EVENTS, raw, codec, **{**header, **overrides})
        self.event += len(events)
        self.time = header["last_time"]
        return [self.expect(event) for event in events if isinstance(event.type, str)]

    def expect(self, event):
        values = {"event": event.type, "stream": self.rank, "time": at(event.ticks)}
        for name in ("thread", "kind", "address", "size", "stack", "weight", "value"):
            values[name] = getattr(event, name)
        values.update(text=self.strings.get(event.text), frames=self.stacks[event.stack])
        return {name: value for name, value in values.items() if value}

    def expect_gap(self, since, until, lost):
        span = (until - since) * TICK
        return [self.expect(Event("gap", since, DAMAGE, size=span, value=lost, thread=0))]

    def expect_cut(self, ticks):
        return [self.expect(Event("gap", ticks, CUT_SHORT, thread=0))]

    def gap(self, records, events, until):
        self.number += records - 1
        self.event += events
        self.record(GAP, last_time=at(until))
        self.time = at(until)

    def cut(self):
        return self.record(CUT)

    def end(self, reason=1, code=0, codec=NONE):
        return self.record(END, fields((1, reason), (2, code)), codec)


def block(ticks, address=None, **more):
    """An allocation, and its free one tick later."""
    address = address or 0x10000 * (ticks + 1)
    return [
        Event("alloc", ticks, MALLOC, address, size=24 + ticks, stack=2, **more),
        Event("free", ticks + 1, FREE, address, **more),
    ]


def symbols(file, names, locations, build_id=BUILD_ID, path=MODULE, codec=NONE):
    head = blob(build_id) + blob(path) + uvar(len(names)) + b"".join(map(blob, names))
    return file.record(SYMBOLS, head + locations, codec)
