"""The EVENTS payload (events.md, section 2)."""
from collections import defaultdict
from enum import IntEnum
from typing import NamedTuple

from .records import Header
from .wire import U32, U64, Cursor, require, signed

# For each known type, its name and the numbers that it lists (section 1).
TYPES = {
    1: ("alloc", "address size stack weight value"),
    2: ("free", "address"),
    3: ("map", "address size stack value text"),
    4: ("unmap", "address size"),
    5: ("failed", "size stack value"),
    6: ("gap", "size value"),
    7: ("fork", "value"),
    8: ("exec", "text"),
    9: ("exec-failed", "value"),
    10: ("thread", "text"),
    11: ("module", "address size value"),
    12: ("gauge", "size"),
    13: ("mark", "text"),
    14: ("note", "text"),
    15: ("held", "address size stack weight value"),
    16: ("held-map", "address size stack value text"),
    17: ("culled", "size stack weight value"),
    18: ("scan", ""),
    19: ("region", "address size value text"),
    20: ("pages", "address size"),
    80: ("running", "address size stack value"),
    81: ("search", "value"),
    82: ("unreached", "address size"),
    96: ("total", "address size stack weight value"),
    97: ("territory", "address size"),
    98: ("claim", "address size stack weight value"),
}
SKIPPABLE_TYPES = range(64, 128)
ALLOC, FREE, GAP = 1, 2, 6
CAUSE_DAMAGE, CAUSE_CUT = 1, 2


class Event(NamedTuple):
    time: int
    thread: int
    type: int
    kind: int
    address: int = 0
    size: int = 0
    stack: int = 0
    weight: int = 0
    value: int = 0
    text: int = 0


class Mask(IntEnum):
    ADDRESS = 0x01
    STACK = 0x02
    SIZE = 0x04
    WEIGHT = 0x08
    VALUE = 0x10
    TEXT = 0x20
    EVEN_BINS = 0x40
    RESERVED = 0x80


class Shape(NamedTuple):
    type: int
    kind: int
    mask: int
    size: int
    stack: int
    weight: int
    value: int
    text: int

    @property
    def bin(self) -> int:
        if self.type != ALLOC:
            return 0
        if self.mask & Mask.EVEN_BINS:
            return 128 + min((self.size + 15) // 16, 127)
        return 1 + min((self.size + 7) // 16, 126)


class Columns(NamedTuple):
    times: Cursor
    threads: Cursor
    heads: Cursor
    stacks: Cursor
    numbers: Cursor
    codes: Cursor
    deltas: Cursor
    references: Cursor


def decode(header: Header, raw: bytes) -> list[Event]:
    payload = Cursor(raw, "events.columns")
    tick = payload.uvar()
    payload.require(tick != 0)
    sizes = [payload.uvar() for _ in Columns._fields]
    columns = Columns(*(Cursor(payload.take(size), payload.rule) for size in sizes))
    payload.finish()

    times = decode_times(columns.times, header, tick)
    threads = decode_threads(columns.threads, header.event_count)
    shapes, addresses = Shapes(columns), Addresses(columns)
    events = []
    for time, thread in zip(times, threads):
        number, mode = divmod(columns.codes.uvar(), 4)
        shape = shapes.get(number)
        type, kind, _, *numbers = shape
        events.append(Event(time, thread, type, kind, addresses.next(shape, mode), *numbers))
    for column in columns:
        column.finish()
    return events


def decode_times(column: Cursor, header: Header, tick: int) -> list[int]:
    rule = "events.time"
    times: list[int] = []
    time = header.first_time
    while column.left():
        advance, count = column.uvar(), column.uvar()
        time += advance * tick
        require(advance == 0 or len(times) > 0, rule)
        require(time <= header.last_time and 0 < count <= header.event_count - len(times), rule)
        times += [time] * count
    require(time == header.last_time and len(times) == header.event_count, rule)
    return times


def decode_threads(column: Cursor, event_count: int) -> list[int]:
    rule = "events.thread"
    threads: list[int] = []
    thread = 0
    while column.left():
        change, count = column.svar(), column.uvar()
        thread += change
        require(0 <= thread < U32 and 0 < count <= event_count - len(threads), rule)
        threads += [thread] * count
    require(len(threads) == event_count, rule)
    return threads


class Shapes:
    """The shapes that a record has used so far."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.known: list[Shape] = []
        self.last_stack = 0

    def get(self, number: int) -> Shape:
        if number == 0:
            self.known.append(self.read())
            return self.known[-1]
        require(number <= len(self.known), "events.shape")
        return self.known[number - 1]

    def read(self) -> Shape:
        type, kind, mask = self.columns.heads.take(3)
        require(type in TYPES or type in SKIPPABLE_TYPES, "events.type")
        require(not mask & Mask.RESERVED, "events.type")
        stack = 0
        if mask & Mask.STACK:
            stack = self.last_stack = self.last_stack + self.columns.stacks.svar()
            require(0 <= stack < U32, "events.shape")
        size, weight, value, text = [
            self.columns.numbers.uvar() if mask & bit else 0
            for bit in (Mask.SIZE, Mask.WEIGHT, Mask.VALUE, Mask.TEXT)
        ]
        require(text < U32, "events.shape")
        return Shape(type, kind, mask, size, stack, weight, value, text)


class Addresses:
    """The state from which a record's addresses are predicted."""

    def __init__(self, columns: Columns) -> None:
        self.deltas = columns.deltas
        self.references = columns.references
        self.latest = [0] * 256
        self.spare: dict[int, list[int]] = defaultdict(list)
        self.literal = 0
        self.target = 0
        self.earlier: list[tuple[Shape, int]] = []

    def next(self, shape: Shape, mode: int) -> int:
        address = 0
        if shape.mask & Mask.ADDRESS:
            address = self.read(shape, mode)
            if shape.type == ALLOC or mode < 2:
                self.latest[shape.bin] = address
        else:
            require(mode == 0, "events.address")
        self.earlier.append((shape, address))
        return address

    def read(self, shape: Shape, mode: int) -> int:
        if mode < 2:
            self.literal = self.step(self.latest[shape.bin] if mode == 0 else self.literal)
            return self.literal
        if mode == 2:
            return self.refer(shape, len(self.earlier) - self.references.uvar())
        if shape.type == FREE:
            return self.refer(shape, self.target + self.references.svar())
        require(shape.type == ALLOC and len(self.spare[shape.bin]) > 0, "events.address")
        return self.spare[shape.bin].pop()

    def step(self, base: int) -> int:
        step = self.deltas.uvar()
        return (base + 16 * signed(step - 1)) % U64 if step else self.deltas.uvar()

    def refer(self, shape: Shape, position: int) -> int:
        require(0 <= position < len(self.earlier), "events.address")
        referred, address = self.earlier[position]
        require(referred.mask & Mask.ADDRESS != 0, "events.address")
        if shape.type == FREE:
            self.target = position
            if referred.type == ALLOC:
                self.spare[referred.bin].append(address)
        return address
