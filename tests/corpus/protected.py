"""Files with parity: whole, damaged within what it covers, and with each rule of healing broken."""
import lzma
import struct

from bad import BLOCK, CORRUPT, UNFINISHED, Sandwich
from encoder import HEADER_SIZE, LZ4, PARITY, File
from story import Case, Stream, block

POWERS = [1]
while len(POWERS) < 255:
    POWERS.append(POWERS[-1] * 2 ^ (0x11D if POWERS[-1] > 127 else 0))
LOGARITHMS = {power: exponent for exponent, power in enumerate(POWERS)}
SEAL_SIZE = HEADER_SIZE + 40


def divide(byte, by):
    return POWERS[(LOGARITHMS[byte] - LOGARITHMS[by]) % 255] if byte else 0


def crc64(data):
    """xz's own: the last 8 bytes of its block, before the index and the footer."""
    packed = lzma.compress(data, check=lzma.CHECK_CRC64, preset=0)
    index_size = 4 * (struct.unpack("<I", packed[-8:-4])[0] + 1)
    return packed[: -12 - index_size][-8:]


def parity_shards(shards, size, count):
    for row in range(len(shards), len(shards) + count):
        total = bytearray(size)
        for column, shard in enumerate(shards):
            for at, byte in enumerate(shard):
                total[at] ^= divide(byte, row ^ column)
        yield bytes(total)


class Group:
    """The records for some bytes. Overrides change the table alone."""

    def __init__(self, data, size=96, count=4, mask=0, spoil=False, **overrides):
        def masked(body):
            return bytes(byte ^ mask for byte in body)

        shards = [bytes(data[at : at + size]) for at in range(0, len(data), size)]
        parity = [masked(shard) for shard in parity_shards(shards, size, count)]
        parity = parity[::-1] if spoil else parity
        checks = b"".join(map(crc64, shards + parity))
        stored = 3 * (HEADER_SIZE + 2) + 2 * (18 + len(checks)) + count * size
        head = dict(
            number=0, bytes=len(data), shard_size=size, stored=stored, shards=count, flags=1
        )
        body = struct.pack("<4I2B", *{**head, **overrides}.values()) + checks
        self.table = bytes([1, mask]) + masked(body)
        self.shards = bytes([2, mask]) + b"".join(parity)

    def write(self, file, codec=0):
        """Returns the offsets of the three records."""
        return [file.record(PARITY, raw, codec) for raw in (self.table, self.shards, self.table)]


def closed(codec=0, **options):
    s = Sandwich()
    s.tables = Group(s.data, **options).write(s.file, codec)
    s.last_seal = s.file.seal()
    return s


def in_two_groups():
    """The first group ends inside the record under test, and its records follow that."""

    def write_middle(stream):
        events = stream.events(BLOCK)
        stream.covered = stream.file.last + 80
        stream.tables = Group(stream.file.data[: stream.covered], flags=0).write(stream.file)
        return events

    s = Sandwich(write_middle)
    Group(s.data[s.stream.covered :], number=1, count=8).write(s.file)
    s.file.seal()
    return s


def stale():
    """A merge has put another stream between this one's records, and copied its parity."""
    original = closed(count=12)
    s = Sandwich(lambda stream: [stream.events(BLOCK), guest(stream.file)])
    s.middle, s.guest = s.middle
    Group(original.data[: original.tables[0]], count=12).write(s.file)
    s.file.seal()
    return s


def guest(file):
    stream = Stream(file, id=0xB2, rank=2, ticks=20).begin()
    events = stream.events(block(20))
    stream.end()
    return events


def whole_files():
    for name, s in ("one-group", closed()), ("masked", closed(mask=0x5A)):
        yield f"parity-{name}", Case(s.data, s.whole())
    s = in_two_groups()
    yield "parity-two-groups", Case(s.data, s.whole())
    s = stale()
    yield "parity-stale", Case(s.data, s.whole() + s.guest)
    for name, raw in (
        ("empty", b""),
        ("of-another-kind", b"\x03\x00later"),
        ("malformed", b"\1\0\0"),
    ):
        s = Sandwich(lambda stream: (stream.file.record(PARITY, raw), [])[1])
        yield f"parity-{name}", Case(s.data, s.whole())


def healed(s, rule, offset, verdict=CORRUPT):
    return Case(s.data, s.whole(), verdict, rule, offset, healable=True)


def healing_files():
    for name, removed, added in [
        ("overwritten", 20, b"x" * 20),
        ("zeroed", 20, bytes(20)),
        ("shortened", 20, b""),
        ("lengthened", 0, b"x" * 700),
    ]:
        s = closed(mask=0x5A)
        s.data[s.offset + 75 : s.offset + 75 + removed] = added
        yield f"parity-heals-a-record-{name}", s.healed("record.payload-hash")
    s = closed()
    del s.data[s.offset : s.next_offset]
    yield "parity-heals-a-missing-record", s.healed("stream.number")
    s = closed()
    s.data[:150] = bytes(150)
    yield "parity-heals-the-start", healed(s, "file.signature", 0)
    s = closed()
    s.data[s.seal_offset + 50 : s.tables[0] + 100] = b""
    yield "parity-heals-a-seal-and-a-table", healed(s, "record.header-hash", s.seal_offset)
    s = closed()
    s.data[s.tables[1] + 90 : s.tables[1] + 100] = b"x" * 10
    yield "parity-heals-itself", healed(s, "record.payload-hash", s.tables[1])
    s = closed()
    del s.data[s.tables[2] + 10 :]
    yield "parity-heals-a-cut", healed(s, "record.complete", s.tables[2], UNFINISHED)
    s = closed()
    s.data[s.last_seal + 80 : s.last_seal + 80] = b"x" * 300
    yield "parity-heals-the-last-seal", healed(s, "record.payload-hash", s.last_seal)
    s = in_two_groups()
    del s.data[s.stream.covered - 5 : s.stream.covered + 5]
    yield "parity-heals-across-groups", s.healed("record.payload-hash")
    s = in_two_groups()
    s.data[s.offset + 73 : s.offset + 76] = b"xxx"
    s.data[s.stream.tables[1] + 74 : s.stream.tables[2]] = bytes(4 * 96)
    yield "parity-heals-earlier-parity", s.healed("record.payload-hash")


def overwritten(s):
    s.data[s.offset + 75 : s.offset + 80] = b"xxxxx"
    return s


def broken_rules():
    """Each name holds the id of the rule."""
    for name, options in {
        "table-size-0": dict(bytes=0),
        "table-size-huge": dict(bytes=2**32 - 1),
        "table-shard-size-0": dict(shard_size=0),
        "table-shard-size-huge": dict(shard_size=2**32 - 1),
        "table-no-parity-shards": dict(shards=0),
        "table-too-many-shards": dict(shards=255),
        "table-compressed": dict(codec=LZ4),
        "checks-wrong": dict(spoil=True),
    }.items():
        yield f"parity-{name}", overwritten(closed(**options)).dropped("record.payload-hash")
    s = closed(size=32, count=1)
    s.data[s.offset : s.next_offset] = bytes(s.next_offset - s.offset)
    yield "parity-shards-too-few", s.dropped("record.sync")
    s = overwritten(stale())
    events = s.with_gap() + s.guest
    yield "parity-keeps-stale", Case(s.data, events, CORRUPT, "record.payload-hash", s.offset)
    s, lost = closed(), File()
    lost.seal()
    s.data[s.last_seal :] = b"x" * (SEAL_SIZE + len(lost.data))
    yield "parity-ending-too-long", Case(s.data, s.whole(), CORRUPT, "record.sync", s.last_seal)


FAMILIES = [whole_files, healing_files, broken_rules]
