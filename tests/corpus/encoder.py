"""Lays out the bytes of captures, right or wrong. It shares no code with any reader.

Every header field and every column can be overridden, and hashes are computed afterwards, so that a
file can break exactly one rule.
"""
import itertools
import struct
import zlib
from dataclasses import dataclass

import lz4.block
import zstandard
from xxhash import xxh3_64_intdigest as xxh3

SIGNATURE = bytes.fromhex("89 4D 50 46 0D 0A 1A 0A")
SYNC = bytes.fromhex("8F 4D 50 52")
HEADER_SIZE = 72
FILE, STREAM, DEFINITIONS, EVENTS, END, GAP, CUT, SEAL, MISSING = range(1, 10)
INDEX, SYMBOLS, PARITY = 128, 129, 130
NONE, LZ4, ZLIB, ZSTD = range(4)
FOLDED = 1
MIB = 1 << 20
TICK = 1_000_000
ORIGIN = 1_700_000_000 * 10**9
HEADER_FIELDS = (
    "version type codec flags stream number event_count first_event first_time last_time"
    " stored_size raw_size payload_hash"
).split()
BASIC_EVENTS = (
    "alloc free map unmap failed gap fork exec exec-failed thread module gauge mark note held"
    " held-map culled scan region pages"
).split()
EVENT_TYPES = {name: code for code, name in enumerate(BASIC_EVENTS, 1)}
EVENT_TYPES |= {"running": 80, "search": 81, "unreached": 82}
EVENT_TYPES |= {"total": 96, "territory": 97, "claim": 98}
COLUMNS = "times threads heads stacks numbers codes deltas references".split()


def uvar(*numbers):
    out = bytearray()
    for number in numbers:
        while number > 127:
            number, low = divmod(number, 128)
            out.append(128 + low)
        out.append(number)
    return bytes(out)


def zigzag(number):
    return 2 * number if number >= 0 else -2 * number - 1


def svar(number):
    return uvar(zigzag(number))


def wrapped(difference):
    return (difference + 2**63) % 2**64 - 2**63


def blob(value):
    value = value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
    return uvar(len(value)) + value


def fields(*pairs):
    return b"".join(uvar(tag) + blob(uvar(v) if isinstance(v, int) else v) for tag, v in pairs)


def run(table, first_id, *entries):
    return bytes([table]) + uvar(first_id) + blob(b"".join(entries))


def compress(codec, raw):
    if codec == LZ4:
        return lz4.block.compress(raw, store_size=False)
    if codec == ZSTD:
        return zstandard.compress(raw)
    return zlib.compress(raw) if codec == ZLIB else raw


def at(ticks):
    return ORIGIN + ticks * TICK


@dataclass
class Event:
    """An event as it must be read back.

    `via` is its address mode and operand bytes. A case spells these out beside the address that
    they must give, so nothing here models the decoder's state. Without it the address is literal.
    """

    type: str | int
    ticks: int
    kind: int = 0
    address: int | None = None
    size: int = 0
    stack: int = 0
    weight: int = 0
    value: int = 0
    text: int = 0
    thread: int = 100
    even_bins: bool = False
    via: tuple[int, bytes] | None = None

    def head(self):
        code = EVENT_TYPES.get(self.type, self.type)
        has = [self.address is not None, self.stack, *self.numbers(), self.even_bins]
        return bytes([code, self.kind, sum(1 << bit for bit in range(7) if has[bit])])

    def numbers(self):
        return self.size, self.weight, self.value, self.text


def runs(values, start, encode):
    out = b""
    for value, group in itertools.groupby(values):
        out += encode(value - start) + uvar(len(list(group)))
        start = value
    return out


def events_payload(events, tick=TICK, **overrides):
    columns = {name: bytearray() for name in COLUMNS}
    columns["times"] = runs([event.ticks for event in events], events[0].ticks, uvar)
    columns["threads"] = runs([event.thread for event in events], 0, svar)
    shapes, stack = {}, 0
    for event in events:
        shape = event.head(), event.stack, event.numbers()
        literal = b"" if event.address is None else uvar(0, event.address)
        mode, operand = event.via or (0, literal)
        columns["codes"] += uvar(4 * shapes.get(shape, 0) + mode)
        columns["deltas" if mode < 2 else "references"] += operand
        if shape not in shapes:
            shapes[shape] = len(shapes) + 1
            columns["heads"] += event.head()
            columns["numbers"] += uvar(*filter(None, event.numbers()))
            if event.stack:
                columns["stacks"] += svar(event.stack - stack)
                stack = event.stack
    columns.update(overrides)
    return uvar(tick, *map(len, columns.values())) + b"".join(columns.values())


class File:
    """A capture being written. Its methods append one record and return that record's offset."""

    def __init__(self, *, header=True, streams=0):
        self.data = bytearray()
        self.segment(header=header, streams=streams)

    def segment(self, *, header=True, streams=0):
        self.start = len(self.data)
        self.data += SIGNATURE
        self.headers, self.unindexed = [], []
        self.digest = self.last_index = 0
        if header:
            self.record(FILE, fields((1, "corpus 1"), (2, 0x5EED), (3, streams)))

    def record(self, type, raw=b"", codec=NONE, stored=None, **overrides):
        stored = compress(codec, raw) if stored is None else stored
        header = dict.fromkeys(HEADER_FIELDS, 0)
        header.update(version=1, type=type, codec=codec, payload_hash=xxh3(stored))
        header.update(stored_size=len(stored), raw_size=len(raw))
        header.update(overrides)
        hashed = SYNC + struct.pack("<4BQ2I3Q2IQ", *header.values())
        header_hash = struct.pack("<Q", xxh3(hashed))
        self.last = len(self.data)
        self.data += hashed + header_hash + stored
        self.digest = xxh3(header_hash, self.digest)
        self.headers.append(header)
        self.unindexed.append(header)
        return self.last

    def index_payload(self):
        out, before = uvar(self.last_index), dict.fromkeys(HEADER_FIELDS, 0)
        for entry in self.unindexed:
            out += bytes([entry["type"], entry["flags"]])
            out += svar(wrapped(entry["stream"] - before["stream"]))
            out += svar(entry["number"] - before["number"])
            out += svar(entry["first_event"] - before["first_event"] - before["event_count"])
            out += svar(entry["first_time"] - before["last_time"])
            out += uvar(entry["last_time"] - entry["first_time"])
            out += uvar(entry["event_count"], entry["stored_size"])
            before = entry
        return out

    def index(self, raw=None, codec=NONE):
        offset = self.record(INDEX, self.index_payload() if raw is None else raw, codec)
        self.last_index, self.unindexed = offset - self.start, []
        return offset

    def seal_payload(self, mark=b"SEAL", **overrides):
        values = {
            "length": len(self.data) - self.start,
            "records": len(self.headers),
            "digest": self.digest,
            "index": self.last_index,
            "streams": len({header["stream"] for header in self.headers} - {0}),
        }
        return struct.pack("<4QI", *{**values, **overrides}.values()) + mark

    def seal(self, **overrides):
        return self.record(SEAL, self.seal_payload(**overrides))
