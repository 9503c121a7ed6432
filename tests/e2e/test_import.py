"""mpimport on made-up files, whose every event is known."""
import gzip
import os
import re
import subprocess
from pathlib import Path

import lz4.frame
import pytest
from harness import run
from imports import assert_sound, events, foreign, imported, report

CALLS = "alloc,free,map,unmap"
MEMRAY, HEAPTRACK = foreign.memray(12).file(), foreign.heaptrack()
both_tools = pytest.mark.parametrize("content", [MEMRAY, HEAPTRACK], ids=["memray", "heaptrack"])


def calls(path="out.bin"):
    listed = events(path, kinds=CALLS)
    return [(e["kind"], e["tid"], int(e["address"], 16), e.get("size", 0)) for e in listed]


def stack_of(event):
    return [(frame["function"], frame.get("line")) for frame in event["frames"]]


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("version", foreign.VERSIONS)
def test_every_memray_record_arrives(version, native):
    story = foreign.memray(version, native)
    assert imported(story.file()) == ""
    assert_sound()
    assert calls() == story.events
    listed = events("--stacks", "out.bin")
    allocs = [e for e in listed if e["event"] == "alloc"]
    inner = [("0x20000", None)] if native else []
    assert stack_of(allocs[0]) == inner + [("load", 20), ("main", 10)]
    assert stack_of(allocs[-2]) == inner + [("</script>\\xff", 30)]
    assert stack_of(allocs[-1]) == inner + [("main", 10)]
    assert (allocs[0]["pid"], allocs[0]["time"], allocs[-1]["time"]) == (812, 0.001, 0.020)
    assert [e["size"] for e in listed if e["event"] == "gauge"] == [1 << 20, 2 << 20]
    assert [(e["tid"], e["name"]) for e in listed if e["event"] == "thread"] == [
        (2, "worker\x1b[2J")
    ]
    summary = report("out.bin")
    assert (summary["origin"], summary["end"]) == ("2023-11-14T22:13:20.000Z", 0.050)
    assert summary["totals"]["command"] == "app.py --fast"
    assert any("innermost native frames" in notice for notice in summary["notices"]) == native


@pytest.mark.parametrize("python", [9, 10])
def test_older_pythons_line_tables_are_read(python):
    imported(foreign.memray(12, python=python).file())
    first = events("--stacks", "out.bin", kinds="alloc")[0]
    assert stack_of(first) == [("load", 20), ("main", 10)]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_heaptrack_line_arrives(version):
    assert imported(foreign.heaptrack(version)) == ""
    assert_sound()
    allocs = events("--stacks", "out.bin", kinds="alloc")
    assert [(e["size"], e["time"]) for e in allocs] == [(100, 0), (100, 0), (8, 0.01), (100, 0.01)]
    inlined_into = "two\nlines" if version == 3 else "two words"
    assert stack_of(allocs[0]) == [("grow", 20), (inlined_into, 30), ("main", 10)]
    assert allocs[2]["frames"][0]["file"] == "/bin/app"
    assert allocs[2]["function"] == "[unknown in app]"
    summary = report("out.bin")
    totals = summary["totals"]
    assert (totals["peak_bytes"], totals["leaked_bytes"], totals["peak_rss"]) == (208, 108, 1 << 20)
    assert "second" in totals["command"] and summary["end"] == 0.020
    notices = " ".join(report("peak", "--by=thread", "out.bin")["notices"])
    assert "heaptrack" in notices and "coarser" in notices and "threads apart" in notices


@both_tools
def test_the_same_content_counts_once_however_it_comes(content):
    imported(content, output="plain.bin")
    for packed in gzip.compress(content), lz4.frame.compress(content), content + bytes(100_000):
        imported(packed)
        assert Path("out.bin").read_bytes() == Path("plain.bin").read_bytes()
    Path("piped.bin").write_bytes(run("mpimport", "-o", "-", input=content, text=False).stdout)
    run("mpmerge", "plain.bin", "out.bin", "piped.bin", "-o", "all.bin")
    assert calls("all.bin") == calls("plain.bin") != []


def test_a_command_that_spells_the_mark_of_tar_is_imported():
    content = HEAPTRACK.replace(b"X app", b"X " + b"m" * 245 + b"ustard")
    assert content[257:262] == b"ustar" and imported(content) == ""


def test_workers_share_one_timeline():
    imported(foreign.memray(11, pid=1).file(), output="a.bin")
    imported(foreign.memray(13, pid=2, start=foreign.START_MS + 1000).file(), output="b.bin")
    imported(HEAPTRACK, "--start=2023-11-14T22:13:22Z", output="c.bin")
    run("mpmerge", "c.bin", "b.bin", "a.bin", "-o", "all.bin")
    for second, pid in enumerate([1, 2, 0]):
        found = events(f"--from={second}", f"--to={second + 1}", "all.bin", kinds=CALLS)
        assert {e["pid"] for e in found} == {pid}
    assert "--start was not used" in imported(MEMRAY, "--start=5s")


@pytest.mark.parametrize("version", [11, 13])
def test_a_cut_memray_file_keeps_its_whole_records_and_counts_the_rest(version):
    story = foreign.memray(version, native=True)
    content = story.file()
    for size in range(len(content) - 1, len(story.header()) + 12, -23):
        said = imported(content[:size])
        kept = calls()
        assert kept == story.events[: len(kept)]
        assert f"cut at offset {len(content[:size].rstrip(bytes(1)))}" in said
        lost = len(story.events) - len(kept)
        assert not lost or f"{lost} of its {len(story.events)} allocations and frees" in said
    assert_sound(complete=False)


@both_tools
def test_a_cut_is_marked_and_fails_strict(content):
    assert re.search(r"cut at offset \d+.*first \d+ events", imported(content[:-3]))
    summary = report("out.bin")
    assert "cut" in summary["capture"] and "cut at offset" in " ".join(summary["notices"])
    imported(content[:-3], "--strict", status=1)
    assert "unpacked, it is cut" in imported(gzip.compress(content, 0)[:-20])
    assert "nothing is lost" in imported(gzip.compress(content)[:-2], "--strict")


@pytest.mark.parametrize(
    "content, words",
    [
        (MEMRAY[:-1] + b"\x0f\x01", f"unknown kind at offset {len(MEMRAY) - 1}"),
        (MEMRAY[:-1] + b"\x1f\x01", "a return without a call"),
        (MEMRAY[:-1] + b"\x40\x7f\x02\x01", "a reference to nothing"),
        (MEMRAY + MEMRAY, "an early end mark"),
        (HEAPTRACK + b"+ 9\n", "a reference to nothing"),
        (HEAPTRACK + b"- 1\n- 1\n", "a free of no block"),
        (HEAPTRACK + b"+ 0x\n", "a malformed line"),
        (HEAPTRACK + b"c ffffffffffffffff\n", "an impossible time"),
        (gzip.compress(HEAPTRACK)[:-8] + b"wrongsum", "compression is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named_and_what_precedes_it_is_kept(content, words):
    assert words in imported(content, status=3)
    assert_sound(complete=False)
    assert len(calls()) >= 6


@pytest.mark.parametrize(
    "content, status, words",
    [
        (foreign.Memray(10).file(), 4, "memray's format version 10"),
        (foreign.Memray(14).file(), 4, "memray's format version 14"),
        (foreign.memray(11, layout=1).file(), 4, "aggregated"),
        (foreign.memray(12, start=1 << 62).file(), 4, "32-bit"),
        (MEMRAY[:30], 1, "inside its header"),
        (foreign.heaptrack(4), 4, "heaptrack's format version 4"),
        (b"v 10400 3\nx 4 /app\n", 4, "raw heaptrack"),
        (b"\x28\xb5\x2f\xfd....", 4, "before anything can be unpacked"),
        (b"\x89MPF\r\n\x1a\n", 4, "needs no import"),
        (b"desc: massif\n", 4, "massif"),
        (b"hello", 4, "no known kind"),
        (b"", 4, "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_is_one_line_that_names_the_cause(content, status, words):
    (line,) = imported(content, status=status).splitlines()
    assert line.startswith("mpimport: in: ") and words in line
    assert os.listdir() == ["in"]


def test_mistakes_of_use_touch_nothing():
    Path("in").write_bytes(MEMRAY)
    for flags, words in [
        (["in"], "-o"),
        (["in", "in", "-o", "out"], "mpmerge"),
        (["in", "-fo", "in"], "also an input"),
        (["in", "-o", "out", "--start=noon"], "noon"),
        (["missing", "-o", "out"], "No such file"),
        (["in", "-o", "/dev/full"], "No space"),
    ]:
        assert words in run("mpimport", *flags, status=2).stderr
    assert os.listdir() == ["in"] and Path("in").read_bytes() == MEMRAY


def test_a_module_that_is_another_file_now_gives_no_names():
    os.mkfifo("fifo")
    story = foreign.Memray(12, native=True)
    for path in "/bin/sh", os.path.abspath("fifo"):
        story.module(path, 0x10000, 0x100000)
        story.call("malloc", 8 * len(path), 1, story.node(0x15001, 0))
    imported(story.file())
    labels = [e["function"] for e in events("out.bin", kinds="alloc")]
    assert labels == ["sh+0x5000", "fifo+0x5000"]


@both_tools
def test_the_other_tools_give_a_command_that_imports(content):
    Path("in").write_bytes(content)
    subprocess.run(["zstd", "-q", "in", "-o", "heaptrack.app.1.zst"], check=True)
    path = f"{Path(run('mpimport', '-V').args[0]).parent}:{os.environ['PATH']}"
    for name in "in", "heaptrack.app.1.zst":
        command = run("mpreport", name, status=4).stderr.split("run: ")[1]
        subprocess.run(command, shell=True, check=True, env={**os.environ, "PATH": path})
        assert_sound("imported.bin")
        os.remove("imported.bin")
