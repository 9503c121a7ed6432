"""Reads one file, and finds its verdict, rule and offset (format.md, section 7)."""
from dataclasses import dataclass, field
from typing import Iterator, NamedTuple

from . import events, payloads, records
from .events import Event
from .payloads import Fields, Index, IndexEntry, Seal, Symbols
from .records import SIGNATURE, Fault, Header, Intact, Signature, Type
from .wire import Broken, hash64

REFUSALS = {
    "file.kind": "not a capture",
    "record.version": "unsupported",
    "record.type": "unsupported",
    "record.codec": "unsupported",
    "record.flags": "unsupported",
    "events.type": "unsupported",
    "record.limit": "past a limit",
}
UNFINISHED = {"file.empty", "file.zeros", "record.complete", "file.seal"}
SCHEMAS: dict[int, payloads.Schema] = {
    Type.FILE: payloads.FILE_FIELDS,
    Type.STREAM: payloads.STREAM_FIELDS,
    Type.END: payloads.END_FIELDS,
    Type.MISSING: payloads.MISSING_FIELDS,
}
BEFORE_A_STREAM = Header(number=-1)


def class_of(rule: str) -> str:
    return REFUSALS.get(rule, "unfinished" if rule in UNFINISHED else "corrupt")


class Verdict(NamedTuple):
    verdict: str
    rule: str | None = None
    offset: int | None = None


@dataclass
class Record:
    """A record that salvage may use, with whichever content its type has."""

    header: Header
    fields: Fields = field(default_factory=Fields)
    definitions: bytes = b""
    events: list[Event] = field(default_factory=list)
    seal: Seal | None = None
    index: Index | None = None
    symbols: Symbols | None = None


def decode(header: Header, stored: bytes) -> Record:
    """Rules 21 to 28."""
    record = Record(header)
    if header.type not in records.KNOWN_TYPES:
        return record
    raw = records.decompress(header, stored)
    if header.type in SCHEMAS:
        record.fields = payloads.parse_fields(raw, SCHEMAS[header.type])
    elif header.type == Type.DEFINITIONS:
        payloads.Definitions().add_payload(raw)
        record.definitions = raw
    elif header.type == Type.EVENTS:
        record.events = events.decode(header, raw)
    elif header.type == Type.SEAL:
        record.seal = payloads.parse_seal(raw)
    elif header.type == Type.INDEX:
        record.index = payloads.parse_index(raw)
    elif header.type == Type.SYMBOLS:
        record.symbols = payloads.parse_symbols(raw)
    return record


def is_closing(header: Header) -> bool:
    return header.type in (Type.END, Type.CUT)


def stream_rules(header: Header, previous: Header) -> Iterator[tuple[str, bool]]:
    """Rules 16 to 20, and whether each holds."""

    def follows(value: int, expected: int) -> bool:
        return value >= expected if header.type == Type.GAP else value == expected

    yield "stream.closed", not is_closing(previous)
    yield "stream.number", follows(header.number, previous.number + 1)
    yield "stream.header", header.number != 0 or header.type in (Type.STREAM, Type.GAP)
    yield "stream.events", follows(header.first_event, previous.next_event)
    yield "stream.time", header.first_time >= previous.last_time


@dataclass
class Segment:
    """A segment's usable records, and what its next record must agree with."""

    start: int
    records: list[Record] = field(default_factory=list)
    latest: dict[int, Header] = field(default_factory=dict)
    digest: int = 0
    index_offset: int = 0
    unindexed: list[IndexEntry] = field(default_factory=list)

    def header_rules(self, found: Intact) -> Iterator[tuple[str, bool]]:
        header = found.header
        is_first = found.offset == self.start + len(SIGNATURE)
        yield "file.header", (header.type == Type.FILE) == is_first
        if header.stream:
            yield from stream_rules(header, self.latest.get(header.stream, BEFORE_A_STREAM))

    def content_rules(self, record: Record, offset: int) -> Iterator[tuple[str, bool]]:
        if record.index:
            yield "index.entries", record.index == (self.index_offset, self.unindexed)
        if seal := record.seal:
            promised = self.records[0].fields.number("streams") if self.records else 0
            yield "seal.length", seal.length == offset - self.start
            yield "seal.count", seal.records == len(self.records)
            yield "seal.count", seal.streams == len(self.latest) and promised in (0, seal.streams)
            yield "seal.digest", seal.digest == self.digest
            yield "seal.index", seal.index_offset == self.index_offset
            yield "seal.streams", all(map(is_closing, self.latest.values()))

    def take(self, found: Intact) -> list[str]:
        """Keeps a record if it is usable. Returns the rules that it breaks, lowest first."""
        broken = []
        try:
            records.check_fields(found.header)
            broken += [rule for rule, holds in self.header_rules(found) if not holds]
            record = decode(found.header, found.stored)
        except Broken as error:
            return broken + [error.rule]
        broken += [rule for rule, holds in self.content_rules(record, found.offset) if not holds]
        self.keep(record, found.offset)
        return broken

    def keep(self, record: Record, offset: int) -> None:
        header = record.header
        self.records.append(record)
        self.digest = hash64(header.header_hash.to_bytes(8, "little"), self.digest)
        if header.stream:
            self.latest[header.stream] = header
        if record.index:
            self.index_offset, self.unindexed = offset - self.start, []
        else:
            self.unindexed.append(payloads.index_entry(header))

    def end_faults(self, end: int) -> list[Fault]:
        return [] if self.records and self.records[-1].seal else [Fault(end, "file.seal")]


@dataclass
class File:
    """A file as read. If it is refused, it has no segments."""

    verdict: Verdict
    segments: list[Segment]


def start_faults(data: bytes) -> list[Fault]:
    """Rules 1, 2 and 5. A file of zeros or of part of a signature is left to rules 3 and 4."""
    if not data:
        return [Fault(0, "file.empty")]
    if SIGNATURE.startswith(data[: len(SIGNATURE)]) or not any(data):
        return []
    has_header = records.find_header(data, 0, len(data)) is not None
    return [Fault(0, "file.signature" if has_header else "file.kind")]


def read(data: bytes) -> File:
    segments = [Segment(0)]
    faults = start_faults(data)
    for found in records.scan(data):
        if isinstance(found, Fault):
            faults.append(found)
        elif isinstance(found, Intact):
            faults += [Fault(found.offset, rule) for rule in segments[-1].take(found)]
        elif isinstance(found, Signature) and found.offset > 0:
            faults += segments[-1].end_faults(found.offset)
            segments.append(Segment(found.offset))
    faults += segments[-1].end_faults(len(data))
    if not faults:
        return File(Verdict("valid"), segments)
    # The faults are in order of offset and number, and min() takes the first of equals.
    fault = min(faults, key=lambda fault: (fault.rule not in REFUSALS, fault.rule in UNFINISHED))
    verdict = Verdict(class_of(fault.rule), fault.rule, fault.offset)
    return File(verdict, [] if fault.rule in REFUSALS else segments)


def is_complete(file: File) -> bool:
    def tells_of_loss(record: Record) -> bool:
        reason = record.fields.number("reason")
        return (
            record.header.type in (Type.GAP, Type.CUT, Type.MISSING)
            or reason in (payloads.REASON_SIZE_CAP, payloads.REASON_WRITE_ERROR)
            or any(event.type == events.GAP for event in record.events)
        )

    every_record = (record for segment in file.segments for record in segment.records)
    return file.verdict.rule is None and not any(map(tells_of_loss, every_record))
