"""Files with one defect each: where it is, which rule it breaks, and what salvage must keep."""
import zlib

from encoder import CUT, DEFINITIONS, END, FILE, FOLDED, GAP, HEADER_SIZE, LZ4, MIB, MISSING, SEAL
from encoder import SIGNATURE, STREAM, SYMBOLS, SYNC, ZLIB, ZSTD, Event, File
from encoder import at, blob, compress, events_payload, fields, run, svar, uvar
from story import FREE, MALLOC, TABLES, Case, Stream, block

CORRUPT, UNFINISHED = "corrupt", "unfinished"
UNSUPPORTED, PAST_A_LIMIT, NOT_A_CAPTURE = "unsupported", "past a limit", "not a capture"
BLOCK = block(3)
PAYLOAD = events_payload(BLOCK)


class Sandwich:
    """A stream with events at ticks 1 and 2, then the record under test, then at 7 and 8."""

    def __init__(self, write_middle=lambda stream: stream.events(BLOCK), **file_options):
        self.file = File(**file_options)
        self.stream = Stream(self.file).begin()
        self.before = self.stream.events(block(1))
        self.offset = len(self.file.data)
        self.middle = write_middle(self.stream)
        self.next_offset = len(self.file.data)
        self.after = self.stream.events(block(7))
        self.end_offset = self.stream.end()
        self.seal_offset = self.file.seal()
        self.data = self.file.data

    def whole(self):
        return self.before + self.middle + self.after

    def with_gap(self):
        lost = self.stream.event - len(self.before + self.after)
        return self.before + self.stream.expect_gap(2, 7, lost) + self.after

    def dropped(self, rule):
        return Case(self.data, self.with_gap(), CORRUPT, rule, self.offset)

    def healed(self, rule):
        return Case(self.data, self.whole(), CORRUPT, rule, self.offset, healable=True)

    def harmless(self, rule):
        return Case(self.data, self.before + self.after, CORRUPT, rule, self.offset)

    def refused(self, rule, verdict=UNSUPPORTED):
        return Case(self.data, [], verdict, rule, self.offset)


def with_events(events=BLOCK, raw=None, **header):
    return Sandwich(lambda stream: stream.events(events, raw, **header))


def with_columns(events=BLOCK, **columns):
    return with_events(events, events_payload(events, **columns))


def with_record(type, raw=b"", **header):
    return Sandwich(lambda stream: stream.record(type, raw, **header))


def with_file_record(type, raw=b"", **header):
    return Sandwich(lambda stream: stream.file.record(type, raw, **header))


def unfinished_files():
    no_stream = {"missing": [(0, 0)]}
    yield "file-empty", Case(b"", [], UNFINISHED, "file.empty", 0, **no_stream)
    yield "file-only-zeros", Case(bytes(4096), [], UNFINISHED, "file.zeros", 0, **no_stream)
    yield "file-torn-signature", Case(
        SIGNATURE[:5], [], UNFINISHED, "record.complete", 0, **no_stream
    )
    for name, data in ("signature", SIGNATURE), ("header", File().data):
        yield f"file-only-a-{name}", Case(data, [], UNFINISHED, "file.seal", len(data), **no_stream)

    s = Sandwich()
    events = s.before + s.stream.expect_cut(2)
    for name, kept, zeros, rule in [
        ("between-records", 0, 0, "file.seal"),
        ("in-a-sync", 2, 0, "record.complete"),
        ("in-a-header", 71, 0, "record.complete"),
        ("after-a-header", 72, 0, "record.complete"),
        ("in-a-payload", s.next_offset - s.offset - 1, 0, "record.complete"),
        ("between-records-then-a-zero", 0, 1, "file.zeros"),
        ("in-a-sync-then-zeros", 2, 8, "file.zeros"),
        ("in-a-header-then-zeros", 20, 500, "file.zeros"),
        ("in-a-payload-then-zeros", 80, 500, "file.zeros"),
    ]:
        data = s.data[: s.offset + kept] + bytes(zeros)
        yield f"file-cut-{name}", Case(data, events, UNFINISHED, rule, s.offset)
    for name, data, rule, offset in [
        ("cut-before-the-seal", s.data[: s.seal_offset], "file.seal", s.seal_offset),
        ("cut-in-zero-fields", s.data[: s.seal_offset + 40], "record.complete", s.seal_offset),
        ("zeros-after-the-seal", s.data + bytes(512), "file.zeros", len(s.data)),
        ("torn-second-signature", s.data + SIGNATURE[:7], "record.complete", len(s.data)),
        ("first-segment-unsealed", s.data[: s.seal_offset] + s.data, "file.seal", s.seal_offset),
    ]:
        yield f"file-{name}", Case(data, s.whole(), UNFINISHED, rule, offset)
    s.file.record(200, b"appended")
    yield "file-not-sealed-again", Case(s.data, s.whole(), UNFINISHED, "file.seal", len(s.data))

    stream = Stream(File()).begin()
    events = stream.events(block(1))
    stream.end(reason=3)
    data = stream.file.data
    yield "file-cut-after-an-exec", Case(
        data, events, UNFINISHED, "file.seal", len(data), missing=[(0, stream.id)]
    )


def foreign_files():
    for name, data in ("text", b"size,count\n24,1\n"), ("syncs", SYNC * 100):
        yield f"file-of-{name}", Case(data, [], NOT_A_CAPTURE, "file.kind", 0)


def damaged_framing():
    s = Sandwich()
    for name, data in ("wrong", b"\x08" + s.data[1:]), ("absent", s.data[len(SIGNATURE) :]):
        yield f"signature-{name}", Case(data, s.whole(), CORRUPT, "file.signature", 0)
    yield "signature-flipped-bit", Case(
        b"\x09" + s.data[1:], s.whole(), CORRUPT, "file.signature", 0, healable=True
    )
    for name, extra, rule in [
        ("text", b"\n", "record.sync"),
        ("part-of-a-sync-and-7-zeros", SYNC[:2] + bytes(7), "record.sync"),
        ("an-unsound-header", SYNC + b"\1" * 68, "record.header-hash"),
    ]:
        yield f"file-ends-in-{name}", Case(s.data + extra, s.whole(), CORRUPT, rule, len(s.data))
    data = s.data[:-7] + bytes(7)
    yield "seal-ends-in-7-zeros", Case(
        data, s.whole(), CORRUPT, "record.payload-hash", s.seal_offset
    )
    data = s.data[: s.offset + 80] + s.data
    yield "file-torn-then-another", Case(data, s.whole(), CORRUPT, "record.payload-hash", s.offset)
    data = s.data[: s.offset] + b"noise" + s.data[s.offset :]
    yield "record-after-inserted-bytes", Case(data, s.whole(), CORRUPT, "record.sync", s.offset)

    for name, position, rule in [
        ("sync", 1, "record.sync"),
        ("version", 4, "record.header-hash"),
        ("size", 50, "record.header-hash"),
        ("header-hash", 71, "record.header-hash"),
        ("payload", 75, "record.payload-hash"),
    ]:
        s = Sandwich()
        s.data[s.offset + position] ^= 0x10
        yield f"record-flipped-bit-in-{name}", s.healed(rule)
        s.data[s.offset + position] ^= 0x02
        yield f"record-two-flipped-bits-in-{name}", s.dropped(rule)
    s = Sandwich()
    s.data[s.offset : s.next_offset] = bytes(s.next_offset - s.offset)
    yield "record-zeroed", s.dropped("record.sync")
    s = Sandwich()
    del s.data[s.offset + 75 : s.offset + 80]
    yield "record-lost-bytes", s.dropped("record.payload-hash")
    yield "record-runs-past-the-end", with_events(stored_size=MIB).dropped("record.payload-hash")
    inner = File(header=False)
    inner.record(200)
    s = with_record(200, inner.data[-HEADER_SIZE:])
    yield "record-holds-a-header", s.dropped("record.payload-hash")

    file = File()
    lost = Stream(file, id=0xB2)
    offset = lost.record(STREAM, lost.info())
    lost.end()
    file.data[offset:] = bytes(len(file.data) - offset)
    stream = Stream(file).begin()
    events = stream.events(block(1))
    stream.end()
    file.seal()
    yield "stream-wholly-zeroed", Case(
        file.data, events, CORRUPT, "record.sync", offset, missing=[(1, stream.id)]
    )


def damaged_folds():
    def start_folding(stream):
        stream.flags = FOLDED
        return stream.events(BLOCK)

    whole = Sandwich(start_folding)
    for name, offset in ("first", whole.offset), ("end", whole.end_offset):
        damaged = bytearray(whole.data)
        damaged[offset] ^= 3
        yield f"folded-{name}-damaged-before-a-whole-copy", Case(
            damaged + whole.data, whole.whole(), CORRUPT, "record.sync", offset
        )


def refusals():
    file = File(header=False)
    offset = file.record(FILE, fields((1, "corpus 2")), version=2)
    file.seal()
    yield "file-version-2", Case(file.data, [], UNSUPPORTED, "record.version", offset)
    yield "record-version-0", with_events(version=0).refused("record.version")
    for type in 0, 10, 127:
        yield f"record-type-{type}", with_record(type).refused("record.type")
    yield "record-codec", with_events(codec=4).refused("record.codec")
    yield "record-codec-of-a-skippable", with_record(200, codec=255).refused("record.codec")
    for bit in 1, 2, 3:
        yield f"record-flag-{bit}", with_events(flags=1 << bit).refused("record.flags")
    for name, value in ("stored_size", MIB + 1), ("raw_size", MIB + 1), ("event_count", 65537):
        s = with_events(codec=LZ4, **{name: value})
        yield f"record-{name}-over-limit".replace("_", "-"), s.refused("record.limit", PAST_A_LIMIT)
    for type in 0, 21, 63, 128:
        yield f"events-type-{type}", with_events([Event(type, 3)]).refused("events.type")
    s = with_columns([Event("mark", 3)], heads=bytes([13, 0, 0x80]))
    yield "events-mask", s.refused("events.type")

    # A refusal outranks the corruption before it, so these two have a second defect.
    s = with_events([Event(21, 3)])
    s.data[s.offset - 1] ^= 1
    yield "events-type-after-corruption", s.refused("events.type")
    s = with_events(raw_size=MIB + 1)
    s.file.record(10)
    yield "record-over-limit-before-a-type", s.refused("record.limit", PAST_A_LIMIT)


def header_fields():
    for name, s in {
        "no-events": with_events(event_count=0),
        "no-stream": with_events(stream=0),
        "times-reversed": with_events(last_time=at(2)),
        "time-too-high": with_events(last_time=2**63),
        "last-event-too-high": with_events(first_event=2**63 - 2),
        "number-too-high": with_events(number=2**32 - 1),
        "sizes-differ": with_events(raw_size=1),
        "events-in-definitions": with_record(DEFINITIONS, event_count=1),
        "span-in-definitions": with_record(DEFINITIONS, last_time=at(3)),
        "events-in-a-skippable": with_record(200, event_count=1),
        "symbols-in-a-stream": with_record(SYMBOLS, uvar(0, 0, 0)),
        "gap-not-empty": with_record(GAP, b"x"),
        "gap-folded": with_record(GAP, flags=FOLDED),
        "cut-compressed": with_record(CUT, codec=LZ4, stored=b""),
    }.items():
        yield f"fields-{name}", s.dropped("record.fields")
    for name, s in {
        "number": with_file_record(200, number=1),
        "first-event": with_file_record(200, first_event=1),
        "time": with_file_record(200, first_time=1, last_time=1),
        "fold": with_file_record(200, flags=FOLDED),
        "compressed-seal": with_file_record(SEAL, bytes(36) + b"SEAL", codec=ZLIB),
    }.items():
        yield f"fields-file-record-with-{name}", s.harmless("record.fields")


def sequences():
    s = Sandwich(header=False)
    yield "file-header-absent", Case(s.data, s.whole(), CORRUPT, "file.header", len(SIGNATURE))
    yield "file-header-twice", with_file_record(FILE).harmless("file.header")

    s = Sandwich(lambda stream: stream.end())
    yield "stream-goes-on-after-end", Case(
        s.data, s.before, CORRUPT, "stream.closed", s.next_offset
    )
    s = Sandwich(lambda stream: stream.cut())
    yield "stream-goes-on-after-cut", Case(
        s.data, s.with_gap(), CORRUPT, "stream.closed", s.next_offset
    )

    s = Sandwich()
    data = s.data[: s.next_offset] + s.data[s.offset :]
    yield "stream-record-repeated", Case(data, s.whole(), CORRUPT, "stream.number", s.next_offset)
    middle, after = s.data[s.offset : s.next_offset], s.data[s.next_offset : s.end_offset]
    data = s.data[: s.offset] + after + middle + s.data[s.end_offset :]
    yield "stream-records-swapped", Case(data, s.whole(), CORRUPT, "stream.number", s.offset)
    del s.data[s.offset : s.next_offset]
    yield "stream-record-removed", s.dropped("stream.number")
    yield "stream-gap-number-too-low", with_record(GAP, number=2).dropped("stream.number")

    stream = Stream(File())
    offset = stream.record(DEFINITIONS, TABLES)
    stream.begin()
    events = stream.expect_gap(0, 0, 0) + stream.events(block(1))
    stream.end()
    stream.file.seal()
    yield "stream-header-not-first", Case(
        stream.file.data, events, CORRUPT, "stream.header", offset
    )

    yield "stream-events-skipped", with_events(first_event=3).dropped("stream.events")
    yield "stream-events-repeated", with_events(first_event=1).dropped("stream.events")
    yield "stream-gap-event-too-low", with_record(GAP, first_event=1).dropped("stream.events")
    yield "stream-time-steps-back", with_events(block(1)).dropped("stream.time")


def codecs():
    frame = compress(ZSTD, PAYLOAD)
    lz4, deflated = compress(LZ4, PAYLOAD), compress(ZLIB, PAYLOAD)
    for name, s in {
        "lz4-empty": with_events(codec=LZ4, stored=b""),
        "lz4-cut": with_events(codec=LZ4, stored=lz4[:-1]),
        "lz4-bytes-left": with_events(codec=LZ4, stored=lz4 + b"\0"),
        "lz4-too-short": with_events(codec=LZ4, raw_size=len(PAYLOAD) + 1),
        "lz4-too-long": with_events(codec=LZ4, raw_size=len(PAYLOAD) - 1),
        "lz4-match-before-the-start": with_events(codec=LZ4, stored=b"\x10a\x09\x00" + lz4),
        "zstd-cut": with_events(codec=ZSTD, stored=frame[:-1]),
        "zstd-bytes-left": with_events(codec=ZSTD, stored=frame + b"\0"),
        "zstd-two-frames": with_events(codec=ZSTD, stored=frame + compress(ZSTD, b"")),
        "zstd-skippable-frame": with_events(codec=ZSTD, stored=b"P*M\x18\0\0\0\0" + frame),
        "zstd-too-short": with_events(codec=ZSTD, raw_size=len(PAYLOAD) + 1),
        "zstd-bomb": with_events(codec=ZSTD, stored=compress(ZSTD, bytes(4 * MIB)), raw_size=MIB),
        "zlib-cut": with_events(codec=ZLIB, stored=deflated[:-1]),
        "zlib-bytes-left": with_events(codec=ZLIB, stored=deflated + b"\0"),
        "zlib-wrong-checksum": with_events(codec=ZLIB, stored=deflated[:-4] + bytes(4)),
        "zlib-too-short": with_events(codec=ZLIB, raw_size=len(PAYLOAD) + 1),
        "zlib-bomb": with_events(codec=ZLIB, stored=zlib.compress(bytes(4 * MIB)), raw_size=MIB),
    }.items():
        yield f"payload-{name}", s.dropped("payload.codec")


def payloads():
    for name, raw in {
        "field-cut": fields((7, "host"))[:-1],
        "field-without-a-value": uvar(99),
        "number-empty": fields((1, b"")),
        "number-with-bytes-left": fields((1, b"\1\1")),
        "number-padded": fields((1, b"\x81\0")),
        "number-over-64-bits": fields((5, 2**64)),
        "number-of-11-bytes": fields((5, 2**70)),
        "pid-too-high": fields((1, 2**32)),
        "earlier-pid-too-high": fields((1, 2**32), (1, 1)),
        "start-too-high": fields((3, 2**63)),
        "text-with-a-zero": fields((10, "a\0b")),
        "text-too-long": fields((7, "x" * 65536)),
    }.items():
        yield f"stream-{name}", with_record(STREAM, raw, codec=ZLIB).dropped("payload.syntax")
    for name, raw in {
        "run-cut": run(9, 1, b"abc")[:-1],
        "id-0": run(1, 0),
        "id-too-high": run(1, 2**32 - 1, blob("last"), blob("over")),
        "entry-cut": run(4, 9, uvar(1)),
        "string-with-a-zero": run(1, 9, blob("\0")),
        "build-id-too-long": run(2, 9, blob("/lib") + blob(bytes(65)) + uvar(0)),
        "frame-kind-too-high": run(3, 9, uvar(256, 0, 0, 0)),
        "frame-module-too-high": run(3, 9, uvar(1, 2**32, 0, 0)),
        "frame-file-too-high": run(3, 9, uvar(3, 1, 2**32, 0)),
        "frame-line-too-high": run(3, 9, uvar(99, 0, 0, 2**32)),
        "stack-is-its-own-parent": run(4, 9, uvar(0, 1)),
        "stack-parent-below-0": run(4, 9, uvar(10, 1)),
        "stack-frame-too-high": run(4, 9, uvar(1, 2**32)),
    }.items():
        yield f"definitions-{name}", with_record(DEFINITIONS, raw).dropped("payload.syntax")
    yield "end-code-too-high", with_record(END, fields((2, 2**32))).dropped("payload.syntax")

    names = blob(b"") + blob("/lib") + uvar(1) + blob("f")
    for name, (type, raw) in {
        "missing-count-too-high": (MISSING, fields((1, 2**32))),
        "seal-mark": (SEAL, bytes(36) + b"seal"),
        "seal-too-long": (SEAL, bytes(36) + b"SEAL."),
        "symbols-empty": (SYMBOLS, b""),
        "symbols-names-cut": (SYMBOLS, uvar(0, 0, 2**60)),
        "symbols-name-too-high": (SYMBOLS, names + uvar(1, 1, 2, 0, 0)),
        "symbols-line-too-high": (SYMBOLS, names + uvar(1, 1, 1, 1, 2**32)),
        "symbols-address-repeated": (SYMBOLS, names + uvar(1, 0, 0, 0)),
        "symbols-address-wraps": (SYMBOLS, names + uvar(2**64 - 1, 0, 1, 0)),
        "symbols-too-many-inlined": (SYMBOLS, names + uvar(1, 256) + bytes(3 * 256)),
    }.items():
        yield name, with_file_record(type, raw).harmless("payload.syntax")


def event_columns():
    for name, s in {
        "tick-0": with_columns(tick=0),
        "column-past-the-payload": with_events(raw=PAYLOAD[:-1]),
        "bytes-after-the-columns": with_events(raw=PAYLOAD + b"\0"),
        "column-sizes-wrap": with_events(raw=uvar(1, 2**64 - 1, 2, 0, 0, 0, 0, 0, 0) + b"\0"),
        "half-a-run": with_columns(times=uvar(0, 1, 1)),
        "half-a-head": with_columns([Event("mark", 3)], heads=b"\0\0"),
        "codes-run-out": with_columns(codes=uvar(0)),
        "code-padded": with_columns(codes=b"\x80\0\0"),
        "step-missing": with_columns(deltas=b""),
        "reference-unused": with_columns(references=uvar(1)),
    }.items():
        yield f"events-{name}", s.dropped("events.columns")
    for name, s in {
        "shape-unknown": with_columns(codes=uvar(0, 8)),
        "stack-below-0": with_columns(stacks=svar(-1)),
        "stack-too-high": with_columns(stacks=svar(2**32)),
        "text-too-high": with_events([Event("mark", 3, text=2**32)]),
    }.items():
        yield f"events-{name}", s.dropped("events.shape")
    for name, times in {
        "first-advance": uvar(1, 2),
        "empty-run": uvar(0, 0, 1, 2),
        "past-the-last": uvar(0, 1, 2, 1),
        "short-of-the-last": uvar(0, 2),
        "wraps": uvar(0, 1, 2**58 + 1, 1),
        "too-few": b"",
        "too-many": uvar(0, 1, 1, 2),
        "counts-wrap": uvar(0, 3, 1, 2**64 - 1),
    }.items():
        yield f"events-time-{name}", with_columns(times=times).dropped("events.time")
    for name, threads in {
        "below-0": svar(-1) + uvar(2),
        "too-high": svar(2**32) + uvar(2),
        "empty-run": uvar(2, 0, 2, 2),
        "too-few": uvar(2, 1),
        "too-many": uvar(2, 3),
    }.items():
        yield f"events-thread-{name}", with_columns(threads=threads).dropped("events.thread")


def addresses():
    def free(mode, operand):
        return Event("free", 3, FREE, 0, via=(mode, operand))

    first, mark = BLOCK[0], Event("mark", 3)
    reuse = Event("alloc", 3, MALLOC, 0, size=first.size, via=(3, b""))
    other_bin = Event("alloc", 3, MALLOC, 0, size=500, via=(3, b""))
    for name, events in {
        "mode-without-an-address": [Event("mark", 3, via=(1, b""))],
        "of-itself": [first, free(2, uvar(0))],
        "before-the-record": [first, free(2, uvar(2))],
        "of-an-event-without-one": [mark, free(2, uvar(1))],
        "target-below-0": [first, free(3, svar(-1))],
        "target-ahead": [first, free(3, svar(1))],
        "spare-of-another-bin": [first, free(2, uvar(1)), other_bin],
        "spare-used-up": [first, free(2, uvar(1)), reuse, reuse],
        "spare-after-a-literal-free": [first, free(0, uvar(0, first.address)), reuse],
        "mode-3-in-an-unmap": [first, Event("unmap", 3, 18, 0, via=(3, svar(0)))],
    }.items():
        yield f"events-address-{name}", with_events(events).dropped("events.address")


def indexes_and_seals():
    for name, rule, change in [
        ("wrong-previous", "index.entries", lambda raw: b"\x08" + raw[1:]),
        ("no-entries", "index.entries", lambda raw: raw[:1]),
        ("extra-entry", "index.entries", lambda raw: raw + bytes(9)),
        ("wrong-size", "index.entries", lambda raw: raw[:-1] + bytes([raw[-1] ^ 1])),
        ("entry-cut", "payload.syntax", lambda raw: raw[:-1]),
    ]:
        s = Sandwich(lambda stream: stream.file.index(change(stream.file.index_payload())))
        yield f"index-{name}", s.harmless(rule)

    for name, rule, wrong in [
        ("length", "seal.length", {"length": 8}),
        ("records", "seal.count", {"records": 1}),
        ("streams", "seal.count", {"streams": 0}),
        ("digest", "seal.digest", {"digest": 0}),
        ("index", "seal.index", {"index": 0}),
    ]:
        stream = Stream(File()).begin()
        events = stream.events(block(1))
        stream.end()
        stream.file.index()
        offset = stream.file.seal(**wrong)
        yield f"seal-wrong-{name}", Case(stream.file.data, events, CORRUPT, rule, offset)
    s = Sandwich(streams=3)
    yield "seal-fewer-streams-than-promised", Case(
        s.data, s.whole(), CORRUPT, "seal.count", s.seal_offset, missing=[(2, s.stream.id)]
    )
    yield "seal-in-an-open-stream", Sandwich(lambda it: it.file.seal()).harmless("seal.streams")


FAMILIES = [
    unfinished_files,
    foreign_files,
    damaged_framing,
    damaged_folds,
    refusals,
    header_fields,
    sequences,
    codecs,
    payloads,
    event_columns,
    addresses,
    indexes_and_seals,
]
