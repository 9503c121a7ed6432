"""Gathers streams from files, works out their losses and orders their events.

This is format.md, sections 5 and 8.2 to 8.4. A valid file is read in the same way as a damaged one.
"""
import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Iterator, NamedTuple

from .events import CAUSE_CUT, CAUSE_DAMAGE, GAP, Event
from .payloads import REASON_EXEC, Definitions, Fields, Module, Source
from .records import LOSS_MARKERS, Type
from .validity import BEFORE_A_STREAM, File, Record, Segment


@dataclass
class Stream:
    id: int
    info: Fields
    end: Fields | None = None
    definitions: Definitions = field(default_factory=Definitions)
    events: list[Event] = field(default_factory=list)  # with the derived gaps


class Missing(NamedTuple):
    streams: int  # 0 if not known
    witness: int


@dataclass
class Capture:
    streams: list[Stream]  # in order of rank
    missing: set[Missing]
    symbols: dict[tuple[bytes, bytes], dict[int, list[Source]]]

    @property
    def origin(self) -> int:
        return min((stream.info.number("origin") for stream in self.streams), default=0)

    def events(self) -> Iterator[tuple[int, Event]]:
        """Each event with its stream's number. The merge is stable, which settles the ties."""
        numbered = [
            [(number, event) for event in stream.events]
            for number, stream in enumerate(self.streams, 1)
        ]
        yield from heapq.merge(*numbered, key=lambda pair: pair[1].time)

    def sources(self, module: Module, address: int) -> list[Source]:
        return self.symbols.get(symbol_key(module.build_id, module.path), {}).get(address, [])


def symbol_key(build_id: bytes, path: bytes) -> tuple[bytes, bytes]:
    return build_id, b"" if build_id else path


def stream_records(segment: Segment) -> list[Record]:
    return [r for r in segment.records if r.header.stream and r.header.type not in LOSS_MARKERS]


def gather(files: list[File]) -> Capture:
    capture = Capture([], set(), {})
    copies: dict[int, list[list[Record]]] = defaultdict(list)
    for segment in (segment for file in files for segment in file.segments):
        by_stream = defaultdict(list)
        for record in stream_records(segment):
            by_stream[record.header.stream].append(record)
        for id, copy in by_stream.items():
            copies[id].append(copy)
        capture.missing.update(missing_streams(segment))
        for symbols in (record.symbols for record in segment.records if record.symbols):
            key = symbol_key(symbols.build_id, symbols.path)
            capture.symbols.setdefault(key, {}).update(symbols.locations)
    for id in copies:
        if kept := keep_in_sequence(choose_folded(copies[id])):
            capture.streams.append(assemble(id, kept))
    capture.streams.sort(key=lambda stream: (stream.info.number("start"), stream.id))
    return capture


def choose_folded(copies: list[list[Record]]) -> list[Record]:
    """Section 8.3: from each segment's records of a stream, the writer's own and one folded set."""

    def merit(folded: list[Record]) -> tuple[int, int, int, int]:
        return (
            max(record.header.next_event for record in folded),
            sum(record.header.event_count for record in folded),
            len(folded),
            max(record.header.last_time for record in folded),
        )

    own = [record for copy in copies for record in copy if not record.header.folded]
    last_own = max((record.header.number for record in own), default=-1)
    sets = [[record for record in copy if record.header.folded] for copy in copies]
    usable = [it for it in sets if it and all(record.header.number > last_own for record in it)]
    return own + max(usable, key=merit) if usable else own


def keep_in_sequence(candidates: list[Record]) -> list[Record]:
    """Section 8.2: the records that make one history."""
    first_copies = {record.header.number: record for record in reversed(candidates)}
    kept, previous = [], BEFORE_A_STREAM
    for number, record in sorted(first_copies.items()):
        header = record.header
        if previous.type == Type.END:
            break
        if header.first_event < previous.next_event or header.first_time < previous.last_time:
            continue
        if number == 0 and header.type != Type.STREAM:
            continue
        if number == previous.number + 1 and header.first_event > previous.next_event:
            continue
        kept.append(record)
        previous = header
    return kept


def assemble(id: int, kept: list[Record]) -> Stream:
    begin = kept[0].header.first_time
    infos = (record.fields for record in kept if record.header.type == Type.STREAM)
    stream = Stream(id, next(infos, Fields({"start": begin, "origin": begin})))
    previous = BEFORE_A_STREAM
    for record in kept:
        header = record.header
        if header.number > previous.number + 1:
            since = max(previous.last_time, begin)
            span, lost = header.first_time - since, header.first_event - previous.next_event
            stream.events.append(Event(since, 0, GAP, CAUSE_DAMAGE, size=span, value=lost))
        stream.events += record.events
        stream.definitions.add_payload(record.definitions)
        previous = header
    if previous.type == Type.END:
        stream.end = kept[-1].fields
    else:
        stream.events.append(Event(previous.last_time, 0, GAP, CAUSE_CUT))
    return stream


def missing_streams(segment: Segment) -> Iterator[Missing]:
    """Section 8.4: the losses that a segment records, and the one that it shows."""
    counted, types = 0, set()
    for record in segment.records:
        types.add(record.header.type)
        counted = max(counted, record.fields.number("streams"))
        if record.seal:
            counted = max(counted, record.seal.streams)
        if record.header.type == Type.MISSING:
            yield Missing(record.fields.number("count"), record.fields.number("witness"))
    found = stream_records(segment)
    ids = {record.header.stream for record in found}
    witness = min(ids, default=0)
    if counted > len(ids):
        yield Missing(counted - len(ids), witness)
    elif Type.SEAL not in types:
        if not ids or Type.FILE not in types or found[-1].fields.number("reason") == REASON_EXEC:
            yield Missing(0, witness)
