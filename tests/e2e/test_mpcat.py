"""mpcat's formats and filters, on captures whose every event is known."""
import csv
import io
import json
import os
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from harness import HANG_SECONDS, ROOT, rows, run, tool

sys.path += [str(ROOT / "tests" / "corpus")]
import encoder  # noqa: E402
from encoder import DEFINITIONS, EVENT_TYPES, Event, File, blob, uvar  # noqa: E402
from story import FREE, MALLOC, REALLOC, Stream, block  # noqa: E402

HEADER = "event,time,pid,tid,kind,address,size,weight,stream,stack,line,file,function"
MMAP, MUNMAP, DROPPED = 17, 18, 3
STORY = [
    Event("alloc", 0, MALLOC, 0x1000, size=24, stack=1),
    Event("alloc", 250, MALLOC, 0x2000, size=4096, stack=2, weight=9000, thread=101),
    Event("mark", 1000, text=6),
    Event("free", 1000, REALLOC, 0x1000),
    Event("alloc", 1000, REALLOC, 0x3000, size=48),
    Event("map", 90_000, MMAP, 0x7F0000000000, size=1 << 20, stack=1, value=1, text=5),
    Event("gap", 100_000, DROPPED, size=5_000_000, value=7, thread=0),
    Event("unmap", 150_000, MUNMAP, 0x7F0000000000, size=1 << 20),
]


def capture(*batches, definitions=b"", name="a.bin", **stream_options):
    file = File()
    stream = Stream(file, **stream_options).begin()
    if definitions:
        stream.record(DEFINITIONS, definitions)
    stream.stacks = defaultdict(list)
    for events in batches:
        stream.events(events)
    stream.end()
    file.index()
    file.seal()
    Path(name).write_bytes(file.data)
    return name


def objects(*args):
    return [json.loads(line) for line in run("mpcat", "--format=jsonl", *args).stdout.splitlines()]


def brief(*args):
    return [f"{row['event']} {row['time']}" for row in rows(*args)]


def test_csv_keeps_its_contract():
    done = run("mpcat", "--format=csv", capture(STORY))
    assert done.stderr == ""
    assert done.stdout.splitlines() == [
        HEADER,
        "alloc,0.000,1001,100,malloc,0x1000,24,24,1,1,12,shop.c,main",
        "alloc,0.250,1001,101,malloc,0x2000,4096,9000,1,2,34,shop.py,load",
        "free,1.000,1001,100,realloc,0x1000,,,1,,,,",
        "alloc,1.000,1001,100,realloc,0x3000,48,48,1,0,,,",
        "map,90.000,1001,100,mmap,0x7f0000000000,1048576,1048576,1,1,12,shop.c,main",
        "gap,100.000,1001,0,dropped,,,,1,,,,span=0.005 lost=7",
        "unmap,150.000,1001,100,munmap,0x7f0000000000,1048576,1048576,1,,,,",
    ]


def test_text_is_aligned_and_lists_stacks_from_the_inside():
    name = capture(STORY[1:4])
    assert run("mpcat", name).stdout.splitlines() == [
        "     TIME     PID     TID  EVENT   KIND            ADDRESS      BYTES  WHERE",
        "    0.250    1001     101  alloc   malloc           0x2000       4096  load (shop.py:34)"
        "  weight=9000",
        "    1.000    1001     100  free    realloc          0x1000",
    ]
    lines = run("mpcat", "--stacks", name).stdout.splitlines()
    assert lines[2:4] == ["        load (shop.py:34)", "        main (shop.c:12)"]
    assert [row["frames"] for row in rows("--stacks", name)] == [
        "load (shop.py:34);main (shop.c:12)",
        "",
    ]


def test_json_has_only_the_keys_that_apply():
    start, _, sampled, mark, free, *_, end = objects("--events=all", "--stacks", capture(STORY))
    common = dict(pid=1001, tid=100, stream=1)
    assert free == dict(common, event="free", time=1, kind="realloc", address="0x1000")
    assert mark == dict(common, event="mark", time=1, name="warm")
    assert (sampled["size"], sampled["weight"], sampled["function"]) == (4096, 9000, "load")
    assert sampled["frames"] == [
        dict(kind="python", function="load", file="shop.py", line=34),
        dict(kind="native", function="main", file="shop.c", line=12),
    ]
    assert (start["wall"], start["path"]) == ("2023-11-14T22:13:20.000Z", "/opt/shop/bin/shop")
    assert (end["event"], end["kind"], end["code"]) == ("end", "exit", 0)


@pytest.mark.parametrize("kind", [0, 1, 255])
def test_every_event_has_one_row_in_every_format(kind):
    top = 2**64 - 1
    numbers = dict(size=top, weight=top - 1, value=top, stack=2, text=5, thread=2**32 - 1)
    name = capture([Event(type, 0, kind, top, **numbers) for type in [*EVENT_TYPES, 64]])
    expected = ["start", *EVENT_TYPES, "end"]
    table = rows("--events=all", name)
    assert [row["event"] for row in table] == expected
    assert all(None not in row and None not in row.values() for row in table)
    assert [row["event"] for row in objects("--events=all", name)] == expected
    lines = run("mpcat", "--events=all", name).stdout.splitlines()
    assert [line.split()[3] for line in lines[1:]] == expected


def test_numbers_of_every_length_are_spelled_right():
    pick = random.Random(1).getrandbits
    values = [base**n + step for base in (10, 16) for n in range(20) for step in (-1, 0)]
    values = [v for v in values if v < 2**64] + [pick(1 + n % 64) for n in range(5000)]
    table = rows(capture([Event("alloc", 0, MALLOC, v, size=v) for v in values]))
    assert [(row["address"], row["size"]) for row in table] == [(hex(v), str(v)) for v in values]


@pytest.mark.parametrize(
    "raw, in_csv, in_json",
    [
        (b'say "a,b"', 'say "a,b"', 'say "a,b"'),
        (b"two\r\nlines", r"two\r\nlines", "two\r\nlines"),
        (b"\x1b[2Jback\\slash", r"\x1b[2Jback\slash", "\x1b[2Jback\\slash"),
        (b"caf\xe9 \xff", r"caf\xe9 \xff", r"caf\xe9 \xff"),
        ("naïve;日本".encode(), "naïve;日本", "naïve;日本"),
        (b"=cmd()", r"\x3dcmd()", "=cmd()"),
        pytest.param(b"\x01" * 65535, r"\x01" * 65535, "\x01" * 65535, id="longest"),
    ],
)
def test_hostile_names_stay_text(raw, in_csv, in_json):
    csv.field_size_limit(1 << 20)
    tables = encoder.run(1, 7, blob(raw)) + encoder.run(3, 4, uvar(3, 7, 7, 5))
    events = [Event("alloc", 0, MALLOC, 16, size=1, stack=4), Event("mark", 0, text=7)]
    name = capture(events, definitions=tables + encoder.run(4, 4, uvar(4, 4)))
    flags = ["--events=alloc,mark", "--stacks", name]

    text = run("mpcat", "--format=csv", *flags).stdout
    alloc, mark = csv.DictReader(io.StringIO(text), strict=True)
    assert text.count("\n") == 3
    assert alloc["function"] == alloc["file"] == mark["function"] == in_csv
    assert alloc["frames"] == "{0} ({0}:5)".format(in_csv.replace(";", r"\x3b"))

    alloc, mark = objects(*flags)
    assert alloc["function"] == alloc["frames"][0]["file"] == mark["name"] == in_json

    text = run("mpcat", *flags).stdout
    assert text.count("\n") == 4 and text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "time",
    ["90", "90s", "1m30s", "90000ms", "01:30", "2023-11-14T22:14:50Z", "2023-11-15T00:14:50+02:00"],
)
def test_from_is_inclusive_and_to_exclusive(time):
    name = capture(STORY[:5], STORY[5:])
    assert brief("--from", time, name) == ["map 90.000", "gap 100.000", "unmap 150.000"]
    assert brief("--to", time, name)[-1] == "alloc 1.000"


def test_a_mark_is_a_time_also_in_a_pipe():
    data = Path(capture(STORY)).read_bytes()
    done = run("mpcat", "--format=csv", "--from=warm", "--to=2", input=data, text=False)
    assert [line[:6] for line in done.stdout.splitlines()[1:]] == [b"free,1", b"alloc,"]


def test_a_range_reads_only_its_own_records():
    path = Path(capture(block(0, 0xABCDEF0), block(10), block(20)))
    path.write_bytes(path.read_bytes().replace(uvar(0xABCDEF0), uvar(0xABCDEF1)))
    done = run("mpcat", "--format=csv", "--from=20ms", path)
    assert (len(done.stdout.splitlines()), done.stderr) == (3, "")
    run("mpcat", "--from=20ms", "--strict", path, status=3)
    assert [row["event"] for row in rows(path, status=3)] == ["gap", *["alloc", "free"] * 2]


@pytest.mark.parametrize(
    "flags, expected",
    [
        (["--tid=101"], ["alloc 0.250"]),
        (["--min-size=48", "--max-size=4K"], ["alloc 0.250", "alloc 1.000"]),
        (["--function=load"], ["alloc 0.250"]),
        (["--function=none", "--function=ma*"], ["alloc 0.000", "alloc 0.250", "map 90.000"]),
        (["--function=*", "--min-size=1M"], ["map 90.000"]),
    ],
)
def test_filters_leave_out_frees_but_never_gaps(flags, expected):
    assert brief(*flags, capture(STORY)) == [*expected, "gap 100.000"]


def test_streams_count_from_one_in_order_of_their_start():
    late = capture(block(1), name="late.bin", id=1, rank=2, ticks=1)
    early = capture(block(0), block(2), name="early.bin", id=2)
    assert [row["stream"] for row in rows(late, early)] == list("112121")
    assert {(r["pid"], r["stream"]) for r in rows("--pid=7,1002", late, early)} == {("1002", "2")}
    assert "matches no process" in run("mpcat", "--pid=7", late).stderr


def test_a_loss_that_has_no_row_gets_a_line():
    name = capture([*STORY, Event("culled", 150_000, MALLOC, size=64, stack=1, value=4)])
    lines = run("mpcat", "--events=alloc", name).stderr.splitlines()
    assert len(lines) == 2 and "1 gap;" in lines[0] and "--events=culled" in lines[1]
    run("mpcat", "--strict", name, status=1)
    run("mpcat", "--strict", capture(block(0)))


def test_an_unfinished_input_is_printed_with_one_line():
    path = Path(capture(block(0)))
    path.write_bytes(path.read_bytes()[:-10])
    done = run("mpcat", path)
    assert len(done.stdout.splitlines()) == 3
    assert len(done.stderr.splitlines()) == 1 and "unfinished" in done.stderr
    run("mpcat", "--strict", path, status=1)


@pytest.mark.parametrize(
    "flags",
    [
        "--format=xml",
        "--from=cold",
        "--from=2 --to=1",
        "--events=alloc,",
        "--pid=-1",
        "--tid=4294967296",
        "--min-size=1Q",
        "--min-size=2 --max-size=1",
        "--debug-dir=missing",
        "--sysroot=a.bin",
        "--colour",
        "missing.bin",
    ],
)
def test_a_mistake_gets_one_line_that_names_it(flags):
    done = run("mpcat", *flags.split(), capture(STORY), status=2)
    assert done.stdout == "" and len(done.stderr.splitlines()) == 1
    assert flags.split("=")[0] in done.stderr


def test_a_closed_pipe_ends_it_quietly_and_a_full_disk_does_not():
    command = [tool("mpcat"), capture([Event("free", 0, FREE, 16)] * 20_000)]
    reader, writer = os.pipe()
    os.close(reader)
    options = dict(stderr=subprocess.PIPE, text=True, timeout=HANG_SECONDS)
    with os.fdopen(writer, "w") as closed, open("/dev/full", "w") as full:
        quiet = subprocess.run(command, stdout=closed, **options)
        loud = subprocess.run(command, stdout=full, **options)
    assert (quiet.returncode, quiet.stderr) == (0, "")
    assert loud.returncode == 2 and "No space left" in loud.stderr


def test_deep_cut_and_undefined_stacks_print():
    depth = 100_000
    frames = encoder.run(3, 4, uvar(5, 0, 0, 0), uvar(1, 0, 0xBEEF, 0))
    stacks = encoder.run(4, 4, uvar(4, 4), uvar(1, 5), *[uvar(1, 1)] * depth)
    events = [Event("alloc", 0, MALLOC, 16, stack=id) for id in (5 + depth, 999_999)]
    name = capture(events, definitions=frames + stacks)
    deep, undefined = [[f["function"] for f in o["frames"]] for o in objects("--stacks", name)]
    assert deep == ["main"] * depth + ["0xbeef", "[cut]"]
    assert undefined == ["[unknown]"]
