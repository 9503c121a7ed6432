"""libfmt and the second reader agree on the corpus and on seeded damage to it."""
import os
import random
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import xxhash
from harness import HANG_SECONDS, ROOT, program

sys.path += [str(ROOT), str(ROOT / "tests" / "corpus")]
import generate  # noqa: E402
from spec.reader import events, healing, records, salvage, validity  # noqa: E402

CASES = generate.cases()
CORPUS = [case.data for case in CASES.values()]
SMALL = [data for data in CORPUS if 100 < len(data) < 6000]
ROUNDS = int(os.environ.get("MP_ROUNDS", 600))
SHOWN = 8


def text(value):
    return "'" + value[:64].hex()


def frame_words(capture, tables, id):
    kind, first, second, third = tables.frames.get(id, (0, 0, 0, 0))
    if kind in (3, 4):
        return [kind, 0, third, *(text(tables.strings.get(id, b"")) for id in (first, second))]
    if kind not in (1, 2):
        return [kind if kind == 5 else 0, 0, 0, "'", "'"]
    module = tables.modules.get(first)
    words = [kind, second, 0, text(module.path if module else b""), "'"]
    for source in capture.sources(module, second)[:SHOWN] if module else []:
        words += [text(source.function), text(source.file), source.line]
    return words


def event_words(capture, number, event):
    if event.type in events.TYPES:
        unlisted = set(event._fields[4:]) - set(events.TYPES[event.type][1].split())
        event = event._replace(**dict.fromkeys(unlisted, 0))
    tables = capture.streams[number - 1].definitions
    words = ["event", number, *event[:-1], text(tables.strings.get(event.text, b""))]
    stack = event.stack
    for _ in range(SHOWN):
        if stack in tables.stacks:
            stack, frame = tables.stacks[stack]
            words += ["<", *frame_words(capture, tables, frame)]
    return words


def stream_words(stream):
    info = stream.info
    names = [info.texts.get("executable", b""), *info.arguments[:SHOWN]]
    numbers = map(info.number, ("start", "origin", "pid"))
    return ["stream", stream.id, *numbers, stream.end.number("code") if stream.end else 0] + [
        text(name) for name in names
    ]


def transcript(files):
    capture = salvage.gather(files)
    lines = [event_words(capture, number, event) for number, event in capture.events()]
    lines += map(stream_words, capture.streams)
    if capture.missing:
        lines.append(["missing", sum(missing.streams for missing in capture.missing)])
    return [" ".join(map(str, words)) for words in lines]


def verdict_line(file):
    verdict, rule, offset = file.verdict
    return f"{verdict} {rule or '-'} {offset or 0} {int(validity.is_complete(file))}"


def name_an_address_twice(files):
    """Then the spec lets each reader choose."""
    seen = {}
    every = (record for file in files for segment in file.segments for record in segment.records)
    return any(
        seen.setdefault((salvage.symbol_key(symbols.build_id, symbols.path), address), name) != name
        for symbols in (record.symbols for record in every if record.symbols)
        for address, name in symbols.locations.items()
    )


def compare(groups, heal=False):
    names = [[f"{i}-{j}.bin" for j in range(len(group))] for i, group in enumerate(groups)]
    for group, paths in zip(groups, names):
        for data, path in zip(group, paths):
            Path(path).write_bytes(data)
    request = "".join(" ".join(paths) + "\n" for paths in names)
    printed = subprocess.check_output(
        [program("transcribe"), *["heal"] * heal], input=request, text=True, timeout=HANG_SECONDS
    )
    answers = printed.split(".\n")[:-1]
    assert len(answers) == len(groups)
    for group, paths, answer in zip(groups, names, answers):
        stored = list(map(validity.read, group))
        files = list(map(healing.read, group)) if heal else stored
        if name_an_address_twice(files):
            continue
        expected = transcript(files)
        lines = [line for line in answer.splitlines() if not line.startswith("bound")]
        assert lines == list(map(verdict_line, stored)) + expected, paths
        repaired = validity.read(Path(paths[0] + ".repaired").read_bytes())
        assert repaired.verdict.verdict == "valid", paths
        assert transcript([repaired]) == expected, paths


def rehash(record):
    payload_hash = struct.pack("<Q", xxhash.xxh3_64_intdigest(bytes(record[72:])))
    header = bytes(record[:56]) + payload_hash
    return header + struct.pack("<Q", xxhash.xxh3_64_intdigest(header)) + record[72:]


def edit_a_record(dice, data, spans):
    start, end = dice.choice(spans)
    record = bytearray(data[start:end])
    how = dice.randrange(6)
    if how == 0:
        return data[:start] + data[end:]
    if how == 1:
        place = dice.choice(spans)[0]
        return data[:place] + record + data[place:]
    in_payload = how > 2 and len(record) > 72
    at = dice.randrange(72, len(record)) if in_payload else dice.choice([5, 7, 8, 16, 20, 24, 32])
    record[at] = dice.choice([record[at] + 1, record[at] - 1, 0, dice.randrange(256)]) % 256
    if at == 32 and dice.random() < 0.8:
        record[40] = record[32]
    return data[:start] + rehash(record) + data[end:]


def damage(dice, data):
    for _ in range(dice.choice([1, 1, 2, 4])):
        intact = [found for found in records.scan(data) if isinstance(found, records.Intact)]
        spans = [(found.offset, found.offset + 72 + len(found.stored)) for found in intact]
        at, size = dice.randrange(len(data) + 1), dice.choice([1, 8, 100, 1000])
        if spans and dice.random() < 0.75:
            data = edit_a_record(dice, data, spans)
        else:
            rest = dice.choice([b"", data[at:], data[at + size :], dice.choice(SMALL)])
            data = data[:at] + dice.choice([b"", bytes(size), dice.randbytes(size)]) + rest
    return data


@pytest.mark.parametrize("heal", [False, True])
def test_they_agree_on_the_corpus(heal):
    compare([[data] for data in CORPUS], heal)


def test_they_heal_alike_where_one_run_or_a_few_bits_are_damaged():
    dice, groups = random.Random(3), []
    originals = [case.data for name, case in CASES.items() if name.startswith("good-parity")]
    for _ in range(ROUNDS // 2):
        data = bytearray(dice.choice(originals if dice.random() < 0.8 else SMALL))
        for _ in range(dice.choice([0, 0, 0, 1, 3])):
            data[dice.randrange(len(data))] ^= 1 << dice.randrange(8)
        at, size = dice.randrange(len(data)), dice.choice([0, 1, 30, 150, 400])
        data[at : at + dice.choice([0, size])] = dice.choice([b"", dice.randbytes(size)])
        groups.append([bytes(data)])
    compare(groups, heal=True)


def test_they_agree_on_damaged_files():
    dice = random.Random(1)
    compare([[damage(dice, dice.choice(SMALL))] for _ in range(ROUNDS)])


def test_they_agree_on_damaged_copies_read_together():
    dice = random.Random(2)
    originals = dice.choices(SMALL, k=ROUNDS // 3)
    compare([[damage(dice, data) for _ in range(dice.randint(2, 3))] for data in originals])
