"""Tables, checks and the arithmetic of shards (format.md, section 9)."""
import struct
from dataclasses import dataclass
from functools import cache
from typing import Iterator

from .records import NO_CODEC, Intact

PARITY, TABLE = 130, 1
TABLE_START = struct.Struct("<IIIIBB")
ALL_ONES = 2**64 - 1


@dataclass(frozen=True)
class Table:
    number: int
    size: int
    shard_size: int
    stored: int
    closing: bool
    mask: int
    checks: tuple[int, ...]

    @property
    def data_shards(self) -> int:
        return -(-self.size // self.shard_size)

    def length(self, shard: int) -> int:
        is_last = shard == self.data_shards - 1
        return self.size - shard * self.shard_size if is_last else self.shard_size


def is_parity(record: Intact) -> bool:
    return record.header.type == PARITY and not record.header.stream


def unmask(data: bytes, mask: int) -> bytes:
    return data.translate(bytes(byte ^ mask for byte in range(256)))


def parse_table(record: Intact) -> Table | None:
    """None for any other record, and for one that breaks [parity.table]."""
    payload = record.stored
    if not is_parity(record) or record.header.codec != NO_CODEC:
        return None
    if len(payload) < 2 + TABLE_START.size or payload[0] != TABLE:
        return None
    body = unmask(payload[2:], payload[1])
    number, size, shard_size, stored, parity_shards, flags = TABLE_START.unpack_from(body)
    if not (1 <= size <= 8 << 20 and 32 <= shard_size <= 65536 and parity_shards):
        return None
    count = -(-size // shard_size) + parity_shards
    if count > 256 or len(body) != TABLE_START.size + 8 * count:
        return None
    checks = struct.unpack_from(f"<{count}Q", body, TABLE_START.size)
    return Table(number, size, shard_size, stored, bool(flags & 1), payload[1], checks)


def crc_of_byte(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ (0xC96C5795D7870F42 if value & 1 else 0)
    return value


CRC_STEPS = [crc_of_byte(byte) for byte in range(256)]


def advance(state: int, data: bytes) -> int:
    for byte in data:
        state = state >> 8 ^ CRC_STEPS[(state ^ byte) & 255]
    return state


def check(data: bytes) -> int:
    return advance(ALL_ONES, data) ^ ALL_ONES


@cache
def leaving_bytes(length: int) -> list[int]:
    """What each value of a byte adds to a CRC when so many others follow it. A CRC is linear."""
    effects = [0]
    for bit in range(8):
        effect = advance(0, bytes([1 << bit]) + bytes(length))
        effects += [effect ^ lower for lower in effects]
    return effects


def rolled_checks(data: bytes, length: int) -> Iterator[int]:
    """The check of the bytes of this length at each offset in turn."""
    if len(data) < length:
        return
    state, constant, leaving = (
        advance(0, data[:length]),
        check(bytes(length)),
        leaving_bytes(length),
    )
    yield state ^ constant
    for old, new in zip(data, data[length:]):
        state = state >> 8 ^ CRC_STEPS[(state ^ new) & 255] ^ leaving[old]
        yield state ^ constant


def find_shards(table: Table, data: bytes) -> dict[int, list[int]]:
    """Each shard that is found, with all the offsets at which it is."""
    found: dict[int, list[int]] = {}
    for length in set(map(table.length, range(len(table.checks)))):
        wanted: dict[int, list[int]] = {}
        for shard, value in enumerate(table.checks):
            if table.length(shard) == length:
                wanted.setdefault(value, []).append(shard)
        for offset, value in enumerate(rolled_checks(data, length)):
            for shard in wanted.get(value, ()):
                found.setdefault(shard, []).append(offset)
    return found


def multiply(a: int, b: int) -> int:
    product = 0
    for bit in range(8):
        product ^= a if b >> bit & 1 else 0
        a = a << 1 ^ (0x11D if a & 0x80 else 0)
    return product


@cache
def products(factor: int) -> bytes:
    return bytes(multiply(factor, byte) for byte in range(256))


def inverse(value: int) -> int:
    return products(value).index(1)


def add_multiple(row: bytes, factor: int, other: bytes) -> bytes:
    total = int.from_bytes(row, "big") ^ int.from_bytes(other.translate(products(factor)), "big")
    return total.to_bytes(len(row), "big")


def solve(table: Table, known: dict[int, bytes]) -> bytes | None:
    """The group, from shards as they stand. None for [parity.shards] and [parity.checks]."""
    k = table.data_shards
    if len(known) < k:
        return None
    missing = [j for j in range(k) if j not in known]
    # An equation is the coefficients of the missing shards, and then what they add up to.
    equations = []
    for i in sorted(i for i in known if i >= k)[: len(missing)]:
        total = unmask(known[i], table.mask)
        for j in known.keys() & range(k):
            total = add_multiple(total, inverse(i ^ j), known[j].ljust(table.shard_size, b"\0"))
        equations.append(bytes(inverse(i ^ j) for j in missing) + total)
    # No pivot is 0, since every square part of the matrix can be inverted.
    for n in range(len(missing)):
        pivot = equations[n].translate(products(inverse(equations[n][n])))
        equations = [add_multiple(row, row[n], pivot) for row in equations]
        equations[n] = pivot
    rebuilt = {j: row[len(missing) :][: table.length(j)] for j, row in zip(missing, equations)}
    if any(check(shard) != table.checks[j] for j, shard in rebuilt.items()):
        return None
    return b"".join((known | rebuilt)[j] for j in range(k))
