"""Record headers, and how to find records among damage (format.md, sections 3 and 8.1)."""
import struct
import zlib
from dataclasses import dataclass
from enum import IntEnum
from typing import Iterator

import lz4.block  # type: ignore
import zstandard

from .wire import TIME, U32, Broken, hash64, require

SIGNATURE = b"\x89MPF\r\n\x1a\n"
SYNC = b"\x8fMPR"
HEADER = struct.Struct("<4xBBBBQIIQQQIIQQ")
MAX_PAYLOAD = 1 << 20
MAX_EVENTS = 1 << 16
FIRST_SKIPPABLE = 128
NO_CODEC, LZ4, ZLIB, ZSTD = range(4)


class Type(IntEnum):
    FILE = 1
    STREAM = 2
    DEFINITIONS = 3
    EVENTS = 4
    END = 5
    GAP = 6
    CUT = 7
    SEAL = 8
    MISSING = 9
    INDEX = 128
    SYMBOLS = 129


OF_THE_FILE = {Type.FILE, Type.SEAL, Type.MISSING, Type.INDEX, Type.SYMBOLS}
KNOWN_TYPES = set(Type)
LOSS_MARKERS = {Type.GAP, Type.CUT}


@dataclass(frozen=True)
class Header:
    version: int = 0
    type: int = 0
    codec: int = 0
    flags: int = 0
    stream: int = 0
    number: int = 0
    event_count: int = 0
    first_event: int = 0
    first_time: int = 0
    last_time: int = 0
    stored_size: int = 0
    raw_size: int = 0
    payload_hash: int = 0
    header_hash: int = 0

    @property
    def folded(self) -> bool:
        return bool(self.flags & 1)

    @property
    def next_event(self) -> int:
        return self.first_event + self.event_count


@dataclass(frozen=True)
class Signature:
    offset: int


@dataclass(frozen=True)
class Intact:
    offset: int
    header: Header
    stored: bytes


@dataclass(frozen=True)
class Fault:
    offset: int
    rule: str


def scan(data: bytes) -> Iterator[Signature | Intact | Fault]:
    """What stands in a file, in order. A Fault is unreadable bytes, or a header to refuse."""
    at = 0
    while at < len(data):
        if data.startswith(SIGNATURE, at):
            yield Signature(at)
            at += len(SIGNATURE)
            continue
        header = sound_header(data, at)
        if header:
            try:
                check_supported(header)
            except Broken as broken:
                yield Fault(at, broken.rule)
                return
            stored = intact_payload(data, at + HEADER.size, header)
            if stored is not None:
                yield Intact(at, header, stored)
                at += HEADER.size + len(stored)
                continue
        end = find_header(data, at + 1, len(data))
        if end is None:
            end = len(data)
        elif data.endswith(SIGNATURE, at, end):
            end -= len(SIGNATURE)
        yield Fault(at, why_unreadable(data[at:end], end == len(data)))
        at = end


def sound_header(data: bytes, at: int) -> Header | None:
    raw = data[at : at + HEADER.size]
    if len(raw) < HEADER.size or not raw.startswith(SYNC):
        return None
    header = Header(*HEADER.unpack(raw))
    return header if header.header_hash == hash64(raw[:64]) else None


def find_header(data: bytes, start: int, end: int) -> int | None:
    """The offset of the first sound header that lies wholly from start to end."""
    while 0 <= (at := data.find(SYNC, start, end)) <= end - HEADER.size:
        if sound_header(data, at):
            return at
        start = at + 1
    return None


def intact_payload(data: bytes, start: int, header: Header) -> bytes | None:
    end = start + header.stored_size
    if end > len(data) or find_header(data, start, end) is not None:
        return None
    stored = data[start:end]
    return stored if hash64(stored) == header.payload_hash else None


def is_torn(rest: bytes) -> bool:
    if len(rest) < len(SIGNATURE) and SIGNATURE.startswith(rest):
        return True
    if len(rest) < HEADER.size:
        return SYNC.startswith(rest[: len(SYNC)])
    header = sound_header(rest, 0)
    return header is not None and len(rest) < HEADER.size + header.stored_size


def why_unreadable(unreadable: bytes, ends_file: bool) -> str:
    if ends_file:
        if is_torn(unreadable):
            return "record.complete"
        rest = unreadable.rstrip(b"\0")
        if not rest or (len(unreadable) - len(rest) >= 8 and is_torn(rest)):
            return "file.zeros"
    if not unreadable.startswith(SYNC):
        return "record.sync"
    return "record.payload-hash" if sound_header(unreadable, 0) else "record.header-hash"


def check_supported(header: Header) -> None:
    """Rules 8 to 12."""
    require(header.version == 1, "record.version")
    require(header.type in KNOWN_TYPES or header.type >= FIRST_SKIPPABLE, "record.type")
    require(header.codec in (NO_CODEC, LZ4, ZLIB, ZSTD), "record.codec")
    require(header.flags & 0x0E == 0, "record.flags")
    require(max(header.stored_size, header.raw_size) <= MAX_PAYLOAD, "record.limit")
    require(header.event_count <= MAX_EVENTS, "record.limit")


def check_fields(header: Header) -> None:
    """Rule 14."""
    rule = "record.fields"
    if header.type in KNOWN_TYPES:
        require((header.stream == 0) == (header.type in OF_THE_FILE), rule)
    if header.stream == 0:
        require(header.number == header.first_event == header.last_time == 0, rule)
        require(not header.folded, rule)
    require((header.event_count > 0) == (header.type == Type.EVENTS), rule)
    require(header.first_time <= header.last_time < TIME and header.next_event < TIME, rule)
    require(header.first_time == header.last_time or header.type in (Type.EVENTS, Type.GAP), rule)
    require(header.number < U32 - 1 or header.type == Type.CUT, rule)
    if header.codec == NO_CODEC:
        require(header.stored_size == header.raw_size, rule)
    else:
        require(header.type not in (Type.FILE, Type.SEAL, *LOSS_MARKERS), rule)
    if header.type in LOSS_MARKERS:
        require(header.stored_size == 0 and not header.folded, rule)


def unpack_frame(stored: bytes, limit: int) -> bytes:
    """A few bytes at a time, since a frame may hold far more than its record says."""
    require(stored.startswith(zstandard.FRAME_HEADER), "payload.codec")
    unpacker, raw = zstandard.ZstdDecompressor().decompressobj(), bytearray()
    for at in range(0, len(stored), 64):
        require(not unpacker.eof and len(raw) <= limit, "payload.codec")
        raw += unpacker.decompress(stored[at : at + 64])
    require(unpacker.eof and not unpacker.unused_data, "payload.codec")
    return bytes(raw)


def decompress(header: Header, stored: bytes) -> bytes:
    """Rule 21."""
    raw = stored
    try:
        if header.codec == LZ4:
            raw = lz4.block.decompress(stored, uncompressed_size=header.raw_size)
        elif header.codec == ZLIB:
            inflater = zlib.decompressobj()
            raw = inflater.decompress(stored, header.raw_size + 1)
            require(inflater.eof and not inflater.unused_data, "payload.codec")
        elif header.codec == ZSTD:
            raw = unpack_frame(stored, header.raw_size)
    except (lz4.block.LZ4BlockError, zlib.error, zstandard.ZstdError) as error:
        raise Broken("payload.codec") from error
    require(len(raw) == header.raw_size, "payload.codec")
    return raw
