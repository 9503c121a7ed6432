"""Undoes damage, from parity and where one bit is flipped (format.md, sections 10.1 and 10.2).

It does not heal from other copies, which the spec leaves to the reader.
"""
from dataclasses import dataclass
from typing import Callable, Iterator

from . import parity, payloads, records, validity
from .records import HEADER, SIGNATURE, Fault, Intact, Signature, Type
from .wire import Broken, hash64

SEAL_SIZE = HEADER.size + 40
SHORTEST_SEGMENT = 192


def end_of(record: Intact) -> int:
    return record.offset + HEADER.size + len(record.stored)


class Layout:
    """What stands in a file."""

    def __init__(self, data: bytes, was_rebuilt: bool = False):
        self.data, self.was_rebuilt = data, was_rebuilt
        found = list(records.scan(data))
        ends = [item.offset for item in found[1:]] + [len(data)]
        self.intact = [item for item in found if isinstance(item, Intact)]
        self.signatures = [item.offset for item in found if isinstance(item, Signature)]
        self.holes = [(it.offset, end) for it, end in zip(found, ends) if isinstance(it, Fault)]
        offset = validity.read(data).verdict.offset or 0
        self.damage = [*self.holes, (offset, offset)]  # a record may be intact, but out of place

    def between(self, start: int, end: int) -> list[Intact]:
        return [record for record in self.intact if record.offset < end and end_of(record) > start]

    def segment_starts(self) -> list[int]:
        """Where there is a signature, or may have been one."""
        after_seals = {end_of(it) for it in self.intact if it.header.type == Type.SEAL}
        return [0, *self.signatures, *(start for start, _ in self.holes if start in after_seals)]


@dataclass
class Group:
    table: parity.Table
    table_offset: int
    places: dict[int, list[int]]
    content: bytes | None
    start: int = 0
    end: int = 0

    def implied_start(self, shard: int, near: int) -> int:
        starts = (place - shard * self.table.shard_size for place in self.places[shard])
        return min(starts, key=lambda start: abs(start - near))

    def whole_shards(self) -> list[int]:
        return sorted(self.places.keys() & range(self.table.size // self.table.shard_size))


def groups_of(layout: Layout) -> list[Group]:
    groups: list[Group] = []
    for record in layout.intact:
        table = parity.parse_table(record)
        last = groups[-1] if groups else None
        if not table or (last and last.table == table and not is_new_copy(layout, last, record)):
            continue
        places = parity.find_shards(table, layout.data)
        known = {n: layout.data[at[0] : at[0] + table.length(n)] for n, at in places.items()}
        groups.append(Group(table, record.offset, places, parity.solve(table, known)))
    return groups


def without_strays(groups: list[Group]) -> list[Group]:
    """A group that cannot be rebuilt is of use only to show where a neighbour starts or ends."""
    kept: list[Group] = []
    for group, after in zip(groups, [*groups[1:], None]):
        before = kept[-1] if kept and not kept[-1].table.closing else None
        bounds = follows(group, before) or (after and follows(after, group))
        if group.content is not None or (bounds and not (after and follows(after, before))):
            kept.append(group)
    return kept


def is_new_copy(layout: Layout, group: Group, table: Intact) -> bool:
    if not group.table.closing:
        return table.offset - group.table_offset >= group.table.size + group.table.stored
    return any(group.table_offset < offset < table.offset for offset in layout.signatures)


def follows(group: Group, before: Group | None) -> bool:
    return before is not None and before.table.number + 1 == group.table.number


def start_of_first(layout: Layout, group: Group, implied: int) -> int:
    start = min(layout.segment_starts(), key=lambda offset: abs(offset - implied))
    start = 0 if (0, start) in layout.holes else start
    extra, first = implied - start, (group.content or b"")[: group.table.shard_size]
    standing = layout.data[start : start + extra + len(first)]
    inserted = not layout.was_rebuilt and has_insertion(standing, first)
    return start if extra < SHORTEST_SEGMENT or inserted else implied


def has_insertion(standing: bytes, original: bytes) -> bool:
    same = next((n for n, (a, b) in enumerate(zip(standing, original)) if a != b), len(original))
    return len(standing) >= len(original) and standing.endswith(original[same:])


def find_start(layout: Layout, group: Group, before: Group | None) -> int:
    expected = group.table_offset - group.table.size
    if before and follows(group, before):
        expected = before.start + before.table.size
    shards = group.whole_shards()
    implied = max(group.implied_start(shards[0], expected) if shards else expected, 0)
    if group.table.number == 0:
        return start_of_first(layout, group, implied)
    if not before or not follows(group, before) or 0 in shards or implied == expected:
        return implied
    if (last := before.table.data_shards - 1) in before.places and last - 1 in before.places:
        return before.implied_start(last - 1, before.start) + before.table.size
    nearest = (min(max(implied, start), end) for start, end in layout.holes)
    return min(nearest, key=lambda offset: abs(offset - implied), default=implied)


def start_of_records(layout: Layout, group: Group) -> int:
    """The first of a closing group's records that is intact."""
    start = group.table_offset
    for record in reversed(layout.between(group.start, start)):
        if not parity.is_parity(record):
            break
        start = record.offset
    return start


def place(layout: Layout, groups: list[Group]) -> None:
    for before, group in zip([None, *groups], groups):
        group.start = max(find_start(layout, group, before), before.start if before else 0)
        group.end = group.start + group.table.size
        if group.table.closing:
            group.end = start_of_records(layout, group)
        elif shards := group.whole_shards():
            group.end = group.implied_start(shards[-1], group.start) + group.table.size
        if before and (follows(group, before) or before.end > group.start):
            before.end = group.start


def seal_in(data: bytes) -> payloads.Seal | None:
    header = records.sound_header(data, 0)
    try:
        return payloads.parse_seal(data[HEADER.size :]) if header and header.type == 8 else None
    except Broken:
        return None


def ending_of(layout: Layout, group: Group, limit: int) -> tuple[int, bool]:
    """Where the bytes end that [parity.ending] leaves out, and whether the segment is fresh."""
    inner = seal_in((group.content or b"")[-SEAL_SIZE:])
    if not inner:
        return group.end, False
    limit = min([limit, *(offset for offset in layout.signatures if offset > group.table_offset)])
    after = layout.between(group.end, limit)
    other = next((record for record in after if not parity.is_parity(record)), None)
    written = group.table.stored + SEAL_SIZE
    if other:
        outer = seal_in(layout.data[other.offset : end_of(other)])
        fresh = outer is not None and outer.length == inner.length + written
        own = sum(end_of(it) - it.offset for it in after[: after.index(other)])
        whole = own == group.table.stored == other.offset - group.end
        return end_of(other) if fresh and not whole else group.end, fresh
    if limit - group.start < group.table.size + written + SHORTEST_SEGMENT:
        return limit, False
    own_end = group.end + group.table.stored
    restored = (group.content or b"") + layout.data[group.end : own_end]
    rest = layout.data[own_end:limit]
    seals = (rest[:n] + rest[len(rest) - SEAL_SIZE + n :] for n in range(SEAL_SIZE))
    split = any(ends_validly(restored, seal) for seal in seals if seal_in(seal))
    return limit if split else group.end, False


def ends_validly(group_and_records: bytes, seal: bytes) -> bool:
    """For a segment of several groups, a seal that is intact has to do."""
    intact = isinstance(next(records.scan(seal)), Intact)
    if intact and group_and_records.startswith(SIGNATURE):
        return not validity.read(group_and_records + seal).verdict.rule
    return intact


def keeps(layout: Layout, group: Group, healed: bytes) -> bool:
    """[parity.keeps]"""
    replaced = layout.between(group.start, group.end)
    meets_damage = any(start <= group.end and end >= group.start for start, end in layout.damage)
    if group.end - group.start != group.table.size and not meets_damage:
        return False
    return all(layout.data[it.offset : end_of(it)] in healed for it in replaced)


def by_parity(data: bytes, was_rebuilt: bool) -> bytes:
    layout = Layout(data, was_rebuilt)
    groups = without_strays(groups_of(layout))
    place(layout, groups)
    fresh = False
    for group, after in reversed(list(zip(groups, [*groups[1:], None]))):
        end = group.end
        if not after or not follows(after, group):
            limit = after.start if after else len(layout.data)
            end, fresh = ending_of(layout, group, limit) if group.table.closing else (end, False)
        if group.content is not None:
            healed = data[: group.start] + group.content + data[end:]
            table = group.table
            most = table.size + (len(table.checks) - table.data_shards + 1) * table.shard_size
            is_waived = fresh and group.end - group.start <= most
            data = healed if is_waived or keeps(layout, group, healed) else data
    return data


def flipped(data: bytes) -> Iterator[bytes]:
    """The bytes, and then each that differs from them in one bit."""
    yield data
    changed = bytearray(data)
    for bit in range(8 * len(data)):
        changed[bit // 8] ^= 1 << bit % 8
        yield bytes(changed)
        changed[bit // 8] ^= 1 << bit % 8


def corrected(data: bytes, is_right: Callable[[bytes], object]) -> bytes | None:
    return next((tried for tried in flipped(data) if is_right(tried)), None)


def correct_unreadable(rest: bytes) -> bytes:
    done = b""
    while True:
        if corrected(rest[: len(SIGNATURE)], SIGNATURE.__eq__):
            done, rest = done + SIGNATURE, rest[len(SIGNATURE) :]
            continue
        raw = corrected(rest[: HEADER.size], lambda it: records.sound_header(it, 0))
        header = records.sound_header(raw or b"", 0)
        if not raw or not header or HEADER.size + header.stored_size > len(rest):
            return done + rest
        end, wanted = HEADER.size + header.stored_size, header.payload_hash
        payload = corrected(rest[HEADER.size : end], lambda it: hash64(it) == wanted)
        done, rest = done + (rest[:end] if payload is None else raw + payload), rest[end:]


def by_flips(data: bytes) -> bytes:
    healed = bytearray(data)
    for start, end in Layout(data).holes:
        healed[start:end] = correct_unreadable(data[start:end])
    return bytes(healed)


def heal(data: bytes) -> bytes:
    tried, was_rebuilt = set(), False
    while data not in tried and validity.read(data).verdict.verdict in ("corrupt", "unfinished"):
        tried.add(data)
        healed = by_parity(data, was_rebuilt)
        was_rebuilt |= healed != data
        data = by_flips(data) if healed == data else healed
    return data


def read(data: bytes) -> validity.File:
    """The file as it is after healing."""
    file = validity.read(data)
    return validity.read(heal(data)) if file.verdict.rule else file
