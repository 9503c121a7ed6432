"""Valid files. Each function yields cases, with what sets them apart."""
from dataclasses import replace

from encoder import DEFINITIONS, END, FILE, FOLDED, LZ4, MIB, MISSING, NONE, STREAM, TICK
from encoder import ZLIB, ZSTD, Event, File, blob, events_payload, fields, run, svar, uvar, zigzag
from story import CALLOC, FREE, LOAD, MAIN, MALLOC, MODULE, NATIVE, REALLOC, TABLES
from story import UNKNOWN, Case, Stream, block, symbols

EVERY_EVENT = [
    Event("thread", 0, 1, text=1),
    Event("module", 0, 1, 0x5555_0000_0000, size=0x4000, value=1),
    Event("held", 0, MALLOC, 0x900, size=64, stack=1, weight=128, value=5000),
    Event("held-map", 0, 17, 0x7E00_0000, size=4096, stack=1, value=3, text=5),
    Event("alloc", 1, CALLOC, 0x1000, size=100, stack=2),
    Event("free", 1, REALLOC, 0x1000),
    Event("alloc", 1, REALLOC, 0x2000, size=200, stack=3, weight=4096, value=7),
    Event("map", 2, 17, 0x7F00_0000, size=8192, stack=1, value=1, text=5),
    Event("unmap", 2, 18, 0x7F00_1000, size=4096),
    Event("failed", 2, MALLOC, size=2**62, stack=2, value=12),
    Event("fork", 3, value=0xF0F0),
    Event("exec", 3, text=5),
    Event("exec-failed", 3, value=2),
    Event("gauge", 4, 1, size=1 << 24, thread=0),
    Event("mark", 4, text=6),
    Event("note", 4, text=6, thread=0),
    Event("culled", 5, MALLOC, size=4800, stack=2, weight=9600, value=100, thread=0),
    Event("scan", 6, 1, thread=0),
    Event("region", 6, 4, 0x7F00_0000, size=4096, value=4096, text=5, thread=0),
    Event("pages", 6, 2, 0x7F00_0000, size=4096, thread=0),
    Event("scan", 6, 2, thread=0),
    Event("running", 6, 1, size=1 << 24, stack=2, value=4096),
    Event("running", 6, 2, 0x7F00_0000, size=65536, stack=1),
    Event("search", 6, 3, value=4, thread=0),
    Event("search", 6, 1, value=1, thread=0),
    Event("unreached", 6, 1, 0x2000, thread=0),
    Event("search", 6, 2, value=1, thread=0),
    Event("total", 6, 2, MALLOC, size=4800, stack=2, weight=96, value=100 << 16),
    Event("territory", 6, 0, 0x1000, size=8192, thread=0),
    Event("claim", 6, 1, 0x7F00_0000, size=4096, stack=1, weight=4096, value=1),
    Event("claim", 6, 4, thread=0),
    Event("module", 7, 2, 0x5555_0000_0000, size=0x4000, value=1),
    Event("thread", 7, 3),
]


def finish(stream, events, **more):
    stream.end()
    stream.file.seal()
    return Case(stream.file.data, events, **more)


def one_record(events, **more):
    stream = Stream(File()).begin()
    return finish(stream, stream.events(events), **more)


def small_files():
    file = File()
    file.seal()
    yield "file-no-streams", Case(file.data)
    yield "stream-no-events", finish(Stream(File()).begin(), [])
    yield "events-one-block", one_record(block(1))

    file = File(header=False)
    file.record(FILE)
    stream = Stream(file)
    stream.record(STREAM)
    stream.record(DEFINITIONS)
    stream.record(END)
    file.seal()
    yield "fields-all-absent", Case(file.data)


def codecs():
    for name, codec in ("none", NONE), ("lz4", LZ4), ("zlib", ZLIB), ("zstd", ZSTD):
        file = File(streams=1)
        stream = Stream(file).begin(codec=codec)
        stream.record(DEFINITIONS, b"", codec)
        events = stream.events(EVERY_EVENT, codec=codec)
        stream.end(codec=codec)
        symbols(file, ["unused"], uvar(1, 1, 1, 0, 0), codec=codec)
        file.index(codec=codec)
        file.seal()
        yield f"codec-{name}-every-event", Case(file.data, events)


def step(units):
    return uvar(zigzag(units) + 1)


def alloc(address, size, mode, operand=b"", **more):
    return Event("alloc", 1, MALLOC, address, size=size, stack=1, via=(mode, operand), **more)


def free(address, mode, operand):
    return Event("free", 1, FREE, address, via=(mode, operand))


def addresses():
    yield "address-mode-0-each-bin-has-its-latest", one_record(
        [
            alloc(0x1000, 24, 0, step(0x100)),
            alloc(0x2000, 25, 0, step(0x200)),
            alloc(0x1020, 9, 0, step(2)),
            alloc(0x1FD0, 40, 0, step(-3)),
            alloc(0x3000, 8, 0, step(0x300)),
            alloc(0x3010, 0, 0, step(1)),
            free(0x1000, 0, step(0x100)),
            Event("unmap", 1, 18, 0x1000, size=1, via=(0, step(0))),
        ]
    )
    yield "address-mode-0-even-and-last-bins", one_record(
        [
            alloc(0x1000, 16, 0, step(0x100), even_bins=True),
            alloc(0x2000, 17, 0, step(0x200), even_bins=True),
            alloc(0x1010, 1, 0, step(1), even_bins=True),
            alloc(0x3000, 16, 0, step(0x300)),
            alloc(0x4000, 2008, 0, step(0x400)),
            alloc(0x5000, 2009, 0, step(0x500)),
            alloc(0x6000, 2**64 - 1, 0, step(0x100)),
            alloc(0x7000, 2016, 0, step(0x700), even_bins=True),
            alloc(0x8000, 2017, 0, step(0x800), even_bins=True),
            alloc(0x9000, 2**64 - 1, 0, step(0x100), even_bins=True),
        ]
    )
    yield "address-mode-1-follows-the-literal-and-wraps", one_record(
        [
            alloc(2**64 - 16, 8, 1, step(-1)),
            alloc(0x10, 100, 1, step(2)),
            alloc(0x1003, 200, 1, uvar(0, 0x1003)),
            free(0x10, 2, uvar(2)),
            alloc(0x1103, 300, 1, step(0x10)),
            alloc(0x1013, 200, 0, step(1)),
            free(0x1003, 1, step(-1)),
            free(0x1013, 0, step(1)),
        ]
    )
    yield "address-mode-2-refers-back", one_record(
        [
            alloc(0x1000, 24, 0, step(0x100)),
            Event("mark", 1, text=6),
            free(0x1000, 2, uvar(2)),
            alloc(0x1000, 100, 2, uvar(1)),
            alloc(0x1080, 100, 0, step(8)),
            Event("map", 1, 17, 0x8000, size=4096, via=(0, step(0x800))),
            Event("unmap", 1, 18, 0x8000, size=4096, via=(2, uvar(1))),
        ]
    )
    yield "address-mode-3-reuses-and-walks", one_record(
        [
            alloc(0x1000, 24, 0, step(0x100)),
            alloc(0x1020, 24, 0, step(2)),
            alloc(0x2000, 100, 0, step(0x200)),
            free(0x1000, 3, svar(0)),
            free(0x2000, 2, uvar(2)),
            free(0x1020, 3, svar(-1)),
            alloc(0x1020, 20, 3),
            alloc(0x2000, 104, 3),
            alloc(0x1000, 9, 3),
            alloc(0x1040, 24, 0, step(4)),
            free(0x1020, 3, svar(5)),
        ]
    )

    stream = Stream(File()).begin()
    events = stream.events([alloc(0x1000, 24, 0, step(0x100))])
    events += stream.events([alloc(0x2000, 24, 0, step(0x200)), free(0x2000, 3, svar(0))])
    yield "address-state-starts-anew-in-each-record", finish(stream, events)


def every_kind():
    releases = {10, 11, 12, 15, 16, 23, 25, 29, 30}
    events = []
    for kind in [*range(1, 17), *range(20, 31)]:
        type, size = ("free", 0) if kind in releases else ("alloc", kind)
        events.append(Event(type, 1, kind, 0x100 * kind, size))
    for type, kind, value in ("map", 17, 2), ("unmap", 19, 0), ("map", 19, 0), ("unmap", 18, 0):
        events.append(Event(type, 1, kind, 0x8000, size=4096, value=value))
    events += [Event("thread", 1, kind, text=6 * (kind < 3)) for kind in (1, 2, 3)]
    events += [Event("module", 1, kind, 0x9000, size=4096, value=1) for kind in (1, 2)]
    events += [Event("gauge", 1, kind, size=1000 + kind) for kind in range(1, 13)]
    return events


def event_columns():
    threads = [7, 7, 2**32 - 1, 0, 7]
    yield "events-threads", one_record([Event("mark", 1, text=6, thread=id) for id in threads])
    yield "events-unknown-kind", one_record([Event("alloc", 1, 255, 0x1000, size=1)])
    yield "events-skippable-types", one_record(
        [Event(64, 1, 9, 0x5000, 1, 2, 3, 4, 5), free(0x5000, 2, uvar(1)), Event(127, 2)]
    )
    yield "events-kind-where-none-is-listed", one_record([Event("mark", 1, kind=9, text=6)])
    yield "events-every-kind", one_record(every_kind())
    sizes = [*range(1, 41), 40, 1]
    yield "events-two-byte-codes", one_record([Event("gauge", 1, 1, size=n) for n in sizes])

    stream = Stream(File()).begin()
    marks = [Event("mark", ticks, text=6) for ticks in (1, 1, 3)]
    raw = events_payload(marks, tick=TICK // 4, times=uvar(0, 1, 0, 1, 8, 1))
    yield "events-own-tick-and-split-run", finish(stream, stream.events(marks, raw))

    stream = Stream(File()).begin()
    raw = events_payload([Event("free", 1, FREE, 0x1000, size=5, weight=6, value=7, text=1)])
    events = stream.events([Event("free", 1, FREE, 0x1000)], raw)
    yield "events-unlisted-numbers", finish(stream, events)

    stream = Stream(File()).begin()
    events = stream.events([Event(64, 1)] * 65535 + [Event("mark", 2, text=6)], codec=LZ4)
    yield "events-most-in-a-record", finish(stream, events)


def scan(ticks, kind, scanner, regions=(), pages=(), ends=True):
    """A range is its kind, its first page and how many pages it has."""

    def ranges(type, listed):
        return [Event(type, ticks, it[0], 4096 * it[1], 4096 * it[2]) for it in listed]

    events = [Event("scan", ticks, kind), *ranges("region", regions), *ranges("pages", pages)]
    events += [Event("scan", ticks, 2)] * ends
    return [replace(event, thread=scanner) for event in events]


def scans():
    """The block has 4 resident pages after the first scan, and 6 after the last."""
    events = [Event("alloc", 1, MALLOC, 4096 * 16, size=4096 * 16, stack=1)]
    classes = [(kind, 16 * kind, 16) for kind in range(1, 7)]
    events += scan(2, 3, 7, classes, [(2, 16, 4), (3, 20, 1), (4, 64, 2), (2, 96, 1)])
    events += scan(3, 1, 8, pages=[(2, 16, 16)])  # by another scanner, so it does not count
    events += scan(4, 1, 7, pages=[(2, 16, 16)], ends=False)
    events += scan(5, 1, 7, [(0, 96, 16)], [(1, 16, 1), (2, 24, 3), (1, 96, 1)])
    yield "scans-of-two-scanners", one_record(events)


def uses(stacks):
    return [Event("alloc", 1, MALLOC, 0x100 * id, size=8, stack=id) for id in stacks]


def definitions():
    stream = Stream(File())
    stream.record(STREAM, stream.info())
    events = stream.events(uses([1, 2, 3]))
    stream.record(DEFINITIONS, TABLES)
    yield "definitions-after-use", finish(stream, events)

    stream = Stream(File()).begin()
    events = stream.events(uses([1, 2, 3]))
    stream.begin()
    yield "definitions-second-copies", finish(stream, events)

    stream = Stream(File()).begin()
    frames = [uvar(2, 1, 0x99, 7), uvar(1, 0, 2**64 - 1, 0), uvar(5, 1, 2, 3), uvar(255, 1, 2, 3)]
    stacks = [uvar(2, 4), uvar(4, 5), uvar(6, 6), uvar(1, 2), uvar(7, 7)]
    stream.record(DEFINITIONS, run(3, 4, *frames) + run(4, 4, *stacks))
    stream.stacks = {
        4: [{"kind": 2, "module": MODULE, "address": 0x99}, LOAD, MAIN],
        5: [{"kind": 1, "address": 2**64 - 1}, MAIN],
        7: [LOAD, {"kind": 5}],
        8: [UNKNOWN, MAIN],
    }
    yield "definitions-every-frame-kind", finish(stream, stream.events(uses(stream.stacks)))

    stream = Stream(File()).begin()
    frames = run(3, 4, uvar(4, 90, 91, 5), uvar(1, 92, 0x77, 0))
    stream.record(DEFINITIONS, frames + run(4, 20, uvar(1, 2), uvar(20, 93), uvar(21, 4)))
    stream.record(DEFINITIONS, run(4, 23, uvar(22, 5)))
    stream.stacks = {
        0: [],
        19: [UNKNOWN],
        20: [LOAD, UNKNOWN],
        21: [UNKNOWN, MAIN],
        22: [{"kind": 4, "sources": [{"line": 5}]}, MAIN],
        23: [{"kind": 1, "address": 0x77}, MAIN],
    }
    events = stream.events(uses(range(19, 24)) + [Event("mark", 1, text=94)])
    yield "definitions-undefined-ids", finish(stream, events)

    stream = Stream(File()).begin()
    last = 2**32 - 1
    stream.strings = {last: "x" * 65535, 7: 'a,"b"\n\x1b\\é\udcff'}
    stream.stacks = {0: [], last: [LOAD, MAIN]}
    strings = b"".join(run(1, id, blob(text)) for id, text in stream.strings.items())
    tables = run(3, last, uvar(3, 3, 4, 34)) + run(4, last, uvar(last - 1, last)) + run(2, last)
    stream.record(DEFINITIONS, strings + tables, ZLIB)
    events = stream.events(uses([last]) + [Event("mark", 1, text=id) for id in stream.strings])
    yield "definitions-highest-ids-and-odd-texts", finish(stream, events)


def symbol_tables():
    sources = [{"function": "grow", "file": "vec.h", "line": 7}, {"function": "fill"}]
    locations = uvar(0, 0) + uvar(0x1234, 2, 1, 2, 7, 3, 0, 0) + uvar(2**64 - 0x1235, 0)
    stream = Stream(File()).begin()
    stream.stacks = {3: [{**NATIVE, "sources": sources}, MAIN]}
    events = stream.events(uses([3]))
    stream.end()
    stream.file.seal()
    symbols(stream.file, ["grow", "vec.h", "fill"], locations, path="/moved/shop")
    symbols(stream.file, ["other"], uvar(0x1234, 1, 1, 0, 0), build_id=b"")
    stream.file.seal()
    yield "symbols-by-build-id-after-a-seal", Case(stream.file.data, events)

    stream = Stream(File()).begin()
    module = run(2, 2, blob("/opt/shop/plain.so") + blob(b"") + uvar(0))
    stream.record(DEFINITIONS, module + run(3, 4, uvar(1, 2, 0x40, 0)) + run(4, 4, uvar(3, 4)))
    symbols(stream.file, ["plain"], uvar(0x40, 1, 1, 0, 0), b"", "/opt/shop/plain.so")
    frame = {"kind": 1, "module": "/opt/shop/plain.so", "address": 0x40}
    stream.stacks = {4: [{**frame, "sources": [{"function": "plain"}]}, MAIN]}
    yield "symbols-by-path", finish(stream, stream.events(uses([4])))


def skippable_things():
    stream = Stream(File()).begin()
    stream.file.record(200, b"of the file")
    events = stream.events(block(1))
    stream.record(255, b"of the stream", LZ4, stored=b"never decompressed")
    events += stream.events(block(3))
    stream.file.index()
    yield "skippable-records", finish(stream, events)

    stream = Stream(File()).begin()
    stream.record(130, bytes(MIB), ZLIB)
    stream.record(DEFINITIONS, run(9, 1, bytes(MIB - 5)), LZ4)
    yield "skippable-table-of-the-largest-size", finish(stream, stream.events(block(1)))

    stream = Stream(File()).begin(
        (0, b"\0"), (2**64 - 1, b"\xff"), (11, 77), (14, 2**31), (15, 3)
    )
    stream.record(DEFINITIONS, run(0, 0, b"\xff") + run(255, 2**40))
    events = stream.events(block(1), flags=0xF0)
    stream.record(END, fields((1, 6), (99, "later"), (1, 2**32 - 1)))
    stream.file.index()
    stream.file.seal()
    yield "skippable-fields-tables-flags-and-values", Case(stream.file.data, events)


def private_values():
    """Only values that no later edition gives a meaning, so that the file can be frozen."""
    stream = Stream(File()).begin((1024, b"private"), (11, 128))
    stream.file.record(192, b"of the file")
    stream.record(255, b"of the stream")
    tables = run(128, 1, b"private") + run(3, 4, uvar(128, 1, 2, 3)) + run(4, 4, uvar(3, 4))
    stream.record(DEFINITIONS, tables)
    stream.stacks = {0: [], 4: [UNKNOWN, MAIN]}
    unknown = [Event("alloc", 1, 128, 0x1000, size=48, stack=4), Event("gauge", 1, 255, size=9)]
    events = stream.events([Event(112, 1, 1, 0x1000, size=5), *unknown, Event(127, 2)])
    stream.end(reason=255)
    stream.file.seal()
    yield "private-values", Case(stream.file.data, events)


def roster():
    """A partial capture: its notes and its roster tell of memory that it misses."""
    stream = Stream(File()).begin()
    events = stream.events([Event("note", 1, kind, text=6) for kind in (1, 2, 3)])
    stream.end()
    member = uvar(0xB2, 4242, stream.start, 0) + b"later fields"
    note = uvar(stream.id, 2) + blob(b"it has an allocator built in")
    listed = fields((1, member), (2, note), (1, b"\x80"), (1024, b"private"))
    stream.file.record(131, listed, LZ4)
    stream.file.seal()
    yield "roster-and-notes", Case(stream.file.data, events)


def endings():
    names = "unknown exit signal exec stop rotation size-cap write-error".split()
    for reason, name in enumerate(names):
        stream = Stream(File()).begin()
        events = stream.events(block(1))
        stream.end(reason, {"exit": 3, "signal": 9, "write-error": 28}.get(name, 0))
        stream.file.seal()
        yield f"end-{name}", Case(stream.file.data, events, complete=reason < 6)


def losses():
    dropped = Event("gap", 1, 3, size=TICK, value=17, thread=0)
    yield "gap-event", one_record([dropped, *block(2)], complete=False)
    gaps = [Event("gap", 1, cause, thread=0) for cause in (1, 2, 3, 4)]
    yield "gap-events-of-every-cause", one_record(gaps, complete=False)

    for name, lost in ("of-events", 50), ("of-no-events", 0):
        stream = Stream(File()).begin()
        events = stream.events(block(1)) + stream.expect_gap(2, 9, lost)
        stream.gap(records=3, events=lost, until=9)
        yield f"gap-{name}", finish(stream, events + stream.events(block(9)), complete=False)

    stream = Stream(File(), ticks=5)
    stream.gap(records=4, events=10, until=5)
    events = stream.expect_gap(5, 5, 10) + stream.events(block(5))
    stream.begin()
    yield "gap-at-the-start", finish(stream, events, complete=False)

    stream = Stream(File(), ticks=5)
    stream.stacks = {0: [], 2: [UNKNOWN]}
    stream.gap(records=2, events=4, until=5)
    events = stream.expect_gap(5, 5, 4) + stream.events(block(5))
    yield "gap-takes-the-stream-header", finish(stream, events, complete=False)

    stream = Stream(File()).begin()
    events = stream.events(block(1)) + stream.expect_cut(2)
    stream.cut()
    stream.file.seal()
    yield "cut", Case(stream.file.data, events, complete=False)

    stream = Stream(File()).begin()
    stream.gap(records=2**32 - 4, events=2**63 - 3, until=1)
    events = stream.expect_gap(0, 1, 2**63 - 3) + stream.events(block(1)) + stream.expect_cut(2)
    stream.cut()
    stream.file.index()
    stream.file.seal()
    yield "cut-after-the-highest-numbers", Case(stream.file.data, events, complete=False)

    stream = Stream(File()).begin()
    events = stream.events(block(1))
    stream.file.record(MISSING, fields((1, 2), (2, stream.id)))
    yield "missing-streams", finish(stream, events, complete=False, missing=[(2, stream.id)])


def fold(stream, events):
    stream.flags = FOLDED
    expected = stream.events(events)
    stream.end(reason=0)
    stream.file.seal()
    return expected


def folds():
    file = File()
    stream = Stream(file).begin()
    events = stream.events(block(1)) + fold(stream, block(3))
    yield "folded", Case(file.data, events)

    file = File()
    fold(Stream(file).begin(), block(1) + block(3))
    file.segment()
    stream = Stream(file).begin()
    yield "folded-yields-to-the-writer", finish(stream, stream.events(block(1)))

    file = File()
    fold(Stream(file).begin(), block(1))
    file.segment()
    events = fold(Stream(file).begin(), block(1) + block(3))
    file.segment()
    fold(Stream(file).begin(), block(1) + block(3)[:1])
    yield "folded-set-with-the-most-events", Case(file.data, events)


def stream_fields():
    """A stream for each reason to end. The first has every field, and the next ones each link."""
    file = File()
    rest = [(5, 55), (8, "boot"), (10, ""), (10, "-v"), (14, 0x1FF), (16, 66), (17, 77), (18, 3)]
    links = [[(11, link), (12, link), (13, 88 * (link == 1))] for link in (1, 2, 3, 4)]
    for reason, more in enumerate([[*rest, (19, "tool")], *links, [], [], []]):
        stream = Stream(file, id=reason + 1, rank=reason + 1, ticks=reason).begin(*more)
        stream.end(reason, {1: 3, 2: 9, 7: 28}.get(reason, 0))
    file.seal()
    yield "streams-every-field", Case(file.data, complete=False)

    stream = Stream(File()).begin((14, 0x3FF))
    yield "streams-every-flag", finish(stream, stream.events(block(1)))


def several_streams():
    file = File(streams=3)
    late = Stream(file, id=1, rank=3, ticks=1).begin()
    high = Stream(file, id=2**64 - 1, rank=2).begin()
    low = Stream(file, id=2, rank=1).begin()
    late_1, late_2 = late.events(block(1, 0x1000))
    high_2, high_3 = high.events(block(2, 0x1000))
    file.index()
    low_1, low_2 = low.events(block(1, 0x1000))
    late.end()
    low_3, low_4 = low.events(block(3, 0x1000))
    high.end()
    file.index()
    order = [low_1, late_1, low_2, high_2, late_2, low_3, high_3, low_4]
    yield "streams-interleaved", finish(low, order)

    file = File()
    parent = Stream(file).begin()
    events = parent.events([block(1)[0], Event("fork", 2, value=77), Event("exec", 2, text=5)])
    parent.end(reason=3)
    file.seal()
    child = Stream(file, id=0xB2, rank=2, ticks=2).begin((11, 1), (12, parent.id), (13, 77))
    events += child.events(block(1)[1:])
    child.end()
    image = Stream(file, id=0xC3, rank=3, ticks=3).begin((1, 1001), (11, 2), (12, parent.id))
    yield "streams-fork-and-exec", finish(image, events + image.events(block(3)))

    file = File()
    second = Stream(file, id=0xB2, rank=2, ticks=2).begin()
    later = second.events(block(2))
    second.end()
    file.index()
    file.seal()
    file.segment()
    first = Stream(file).begin()
    events = first.events(block(1)) + later
    file.index()
    yield "segments-of-two-streams", finish(first, events)

    once = one_record(block(1))
    yield "segments-that-repeat", Case(once.data * 2, once.events)

    file = File()
    early = Stream(file).begin()
    early.events(block(1))
    early.cut()
    file.seal()
    file.segment()
    final = Stream(file).begin()
    events = final.events(block(1)) + final.events(block(3))
    yield "segments-of-an-early-copy-and-the-whole", finish(final, events, complete=False)


FAMILIES = [
    small_files,
    codecs,
    addresses,
    event_columns,
    scans,
    definitions,
    symbol_tables,
    skippable_things,
    private_values,
    roster,
    endings,
    losses,
    folds,
    stream_fields,
    several_streams,
]
