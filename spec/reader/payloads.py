"""Every payload but EVENTS (format.md, sections 4 and 8.4)."""
import struct
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Callable, NamedTuple

from .records import Header
from .wire import TIME, U32, U64, Cursor

MAX_BUILD_ID = 64

# For each tag, the field's name and either the bound of its number or TEXT.
Schema = dict[int, tuple[str, int]]
TEXT = 0
FILE_FIELDS: Schema = {1: ("writer", TEXT), 2: ("id", U64), 3: ("streams", U32)}
END_FIELDS: Schema = {1: ("reason", U32), 2: ("code", U32)}
MISSING_FIELDS: Schema = {1: ("count", U32), 2: ("witness", U64)}
STREAM_FIELDS: Schema = {
    1: ("pid", U32),
    2: ("parent_pid", U32),
    3: ("start", TIME),
    4: ("origin", TIME),
    5: ("monotonic_origin", U64),
    6: ("tick", U64),
    7: ("host", TEXT),
    8: ("boot_id", TEXT),
    9: ("executable", TEXT),
    10: ("argument", TEXT),
    11: ("link", U32),
    12: ("linked_stream", U64),
    13: ("fork_token", U64),
    14: ("flags", U32),
    15: ("page_size", U32),
    16: ("sample_interval", U64),
    17: ("minimum_lifetime", U64),
    18: ("rank", U32),
    19: ("source", TEXT),
}
REASON_EXEC, REASON_SIZE_CAP, REASON_WRITE_ERROR = 3, 6, 7


@dataclass
class Fields:
    numbers: dict[str, int] = field(default_factory=dict)
    texts: dict[str, bytes] = field(default_factory=dict)
    arguments: list[bytes] = field(default_factory=list)

    def number(self, name: str) -> int:
        return self.numbers.get(name, 0)


def parse_fields(raw: bytes, schema: Schema) -> Fields:
    cursor, fields = Cursor(raw), Fields()
    while cursor.left():
        tag = cursor.uvar()
        if tag not in schema:
            cursor.blob()
            continue
        name, bound = schema[tag]
        if name == "argument":
            fields.arguments.append(cursor.text())
        elif bound == TEXT:
            fields.texts[name] = cursor.text()
        else:
            value = Cursor(cursor.blob())
            fields.numbers[name] = value.uvar(bound)
            value.finish()
    return fields


class FrameKind(IntEnum):
    NATIVE = 1
    INTERPRETER = 2
    PYTHON = 3
    NAMED = 4
    CUT = 5


class Module(NamedTuple):
    path: bytes
    build_id: bytes
    bias: int


class Frame(NamedTuple):
    kind: int
    first: int
    second: int
    third: int


class Stack(NamedTuple):
    parent: int
    frame: int


@dataclass
class Definitions:
    """The four tables. Each keeps the first meaning given to an id."""

    strings: dict[int, bytes] = field(default_factory=dict)
    modules: dict[int, Module] = field(default_factory=dict)
    frames: dict[int, Frame] = field(default_factory=dict)
    stacks: dict[int, Stack] = field(default_factory=dict)

    def add_string(self, id: int, entry: Cursor) -> None:
        self.strings.setdefault(id, entry.text())

    def add_module(self, id: int, entry: Cursor) -> None:
        self.modules.setdefault(id, Module(entry.text(), entry.blob(MAX_BUILD_ID), entry.uvar()))

    def add_frame(self, id: int, entry: Cursor) -> None:
        kind = entry.uvar(256)
        second_bound = U32 if kind in (FrameKind.PYTHON, FrameKind.NAMED) else U64
        frame = Frame(kind, entry.uvar(U32), entry.uvar(second_bound), entry.uvar(U32))
        self.frames.setdefault(id, frame)

    def add_stack(self, id: int, entry: Cursor) -> None:
        distance = entry.uvar()
        entry.require(1 <= distance <= id)
        self.stacks.setdefault(id, Stack(id - distance, entry.uvar(U32)))

    def add_payload(self, raw: bytes) -> None:
        tables: dict[int, Callable[[int, Cursor], None]] = {
            1: self.add_string,
            2: self.add_module,
            3: self.add_frame,
            4: self.add_stack,
        }
        cursor = Cursor(raw)
        while cursor.left():
            table, id, entries = cursor.u8(), cursor.uvar(), Cursor(cursor.blob())
            if table not in tables:
                continue
            cursor.require(1 <= id < U32)
            while entries.left():
                cursor.require(id < U32)
                tables[table](id, entries)
                id += 1


class Seal(NamedTuple):
    length: int
    records: int
    digest: int
    index_offset: int
    streams: int


def parse_seal(raw: bytes) -> Seal:
    cursor = Cursor(raw)
    seal = Seal(*struct.unpack("<QQQQI", cursor.take(36)))
    cursor.require(cursor.take(4) == b"SEAL")
    cursor.finish()
    return seal


class IndexEntry(NamedTuple):
    type: int = 0
    flags: int = 0
    stream: int = 0
    number: int = 0
    first_event: int = 0
    first_time: int = 0
    last_time: int = 0
    event_count: int = 0
    stored_size: int = 0


class Index(NamedTuple):
    previous: int
    entries: list[IndexEntry]


def index_entry(header: Header) -> IndexEntry:
    return IndexEntry(*(getattr(header, name) for name in IndexEntry._fields))


def parse_index(raw: bytes) -> Index:
    cursor = Cursor(raw)
    index, entry = Index(cursor.uvar(), []), IndexEntry()
    while cursor.left():
        type, flags = cursor.take(2)
        stream = (entry.stream + cursor.svar()) % U64
        number = (entry.number + cursor.svar()) % U64
        first_event = (entry.first_event + entry.event_count + cursor.svar()) % U64
        first_time = (entry.last_time + cursor.svar()) % U64
        last_time = (first_time + cursor.uvar()) % U64
        count, size = cursor.uvar(), cursor.uvar()
        entry = IndexEntry(
            type, flags, stream, number, first_event, first_time, last_time, count, size
        )
        index.entries.append(entry)
    return index


class Source(NamedTuple):
    function: bytes
    file: bytes
    line: int


class Symbols(NamedTuple):
    build_id: bytes
    path: bytes
    locations: dict[int, list[Source]]


def parse_symbols(raw: bytes) -> Symbols:
    cursor = Cursor(raw)
    symbols = Symbols(cursor.blob(MAX_BUILD_ID), cursor.text(), {})
    names = [b""] + [cursor.text() for _ in range(cursor.uvar())]
    address = 0
    while cursor.left():
        step = cursor.uvar(U64 - address)
        cursor.require(step != 0 or not symbols.locations)
        address += step
        symbols.locations[address] = [
            Source(names[cursor.uvar(len(names))], names[cursor.uvar(len(names))], cursor.uvar(U32))
            for _ in range(cursor.uvar(256))
        ]
    return symbols
