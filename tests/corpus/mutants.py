"""Seeded random damage to a small capture that has every type of record."""
import random
import struct

from encoder import FOLDED, HEADER_SIZE, LZ4, MISSING, SYNC, ZLIB, File, fields, svar, uvar, xxh3
from good import EVERY_EVENT, alloc, free, step
from story import Stream, block, symbols


def original():
    file = File()
    first = Stream(file).begin()
    second = Stream(file, id=0xB2, rank=2, ticks=1).begin(codec=LZ4)
    first.events(EVERY_EVENT)
    pair = [alloc(0x1000, 24, 0, step(0x100)), alloc(0x1020, 24, 1, step(2))]
    second.events(pair + [free(0x1000, 3, svar(0)), free(0x1020, 2, uvar(2))])
    second.events(pair + [free(0x1020, 2, uvar(1)), alloc(0x1020, 24, 3)])
    first.events(block(8), codec=ZLIB)
    file.index()
    second.gap(records=1, events=5, until=8)
    second.events(block(8), codec=LZ4)
    second.record(200, b"skippable")
    second.cut()
    first.begin()
    first.flags = FOLDED
    first.events(block(10))
    first.end(reason=2, code=9)
    file.seal()
    symbols(file, ["grow", "vec.h"], uvar(0x1234, 1, 1, 2, 7))
    file.record(MISSING, fields((1, 1), (2, first.id)))
    file.index()
    file.seal()
    return bytes(file.data)


def pick_record(data, rng):
    starts = [at for at in range(len(data)) if data.startswith(SYNC, at)]
    return rng.choice(list(zip(starts, starts[1:] + [len(data)])))


def forge(data, rng):
    """Changes a byte of one record and makes its hashes right, to reach the rules behind them."""
    start, end = pick_record(data, rng)
    body = start + HEADER_SIZE
    at = rng.randrange(body, end) if end > body and rng.random() < 0.6 else None
    at = at or start + rng.randrange(4, 56)
    data[at] = rng.choice([data[at] + 1, data[at] - 1, 0, data[at] ^ 1 << rng.randrange(8)]) % 256
    struct.pack_into("<Q", data, start + 56, xxh3(bytes(data[body:end])))
    struct.pack_into("<Q", data, start + 64, xxh3(bytes(data[start : start + 64])))


def move_record(data, rng):
    start, end = pick_record(data, rng)
    record = data[start:end]
    if rng.random() < 0.7:
        del data[start:end]
    if rng.random() < 0.6:
        at, _ = pick_record(data, rng)
        data[at:at] = record


def damage(data, rng):
    at, size = rng.randrange(len(data)), rng.choice([1, 7, 8, 72, 512])
    removed, inserted = rng.choice(
        [
            (1, bytes([data[at] ^ 1 << rng.randrange(8)])),
            (size, bytes(size)),
            (size, b""),
            (0, rng.randbytes(size)),
            (len(data), b""),
            (len(data), bytes(size)),
        ]
    )
    data[at : at + removed] = inserted


def mutant(seed, forgeries=True):
    rng, data = random.Random(seed), bytearray(original())
    plans = [[damage], [move_record] * 2]
    if forgeries:
        plans += [[forge], [forge], [forge, damage]]
    for change in rng.choice(plans):
        change(data, rng)
    return bytes(data)
