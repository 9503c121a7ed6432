"""Every release reads the frozen files of version 1, and gives them the same meaning."""
import json
import lzma
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from agreement import KIND_NAMES, assert_mpcat_agrees, assert_mpcheck_agrees, dump, read, validity
from harness import BUILD, ROOT, rows, run
from scripted import report

DIRECTORY = ROOT / "tests" / "corpus" / "frozen"
FROZEN = sorted(DIRECTORY.glob("*.bin"))
SPEC = (ROOT / "spec/format.md").read_text()
PAGE, MIB = 4096, 1 << 20


def expected_dump(path):
    return [json.loads(line) for line in path.with_suffix(".jsonl").read_text().splitlines()]


def first_column(heading):
    """The numbers that start the rows of a table in format.md."""
    table = SPEC[SPEC.index(heading) :].split("\n\n")[heading.startswith("#")]
    numbers = {int(number, 0) for number in re.findall(r"^\| (\d\w*) ", table, re.M)}
    assert numbers
    return numbers


@pytest.mark.parametrize("path", FROZEN, ids=lambda path: path.stem)
def test_both_readers_still_read_it(path):
    assert list(dump.dump(read(path)[1])) == expected_dump(path)
    assert assert_mpcheck_agrees(path).verdict == "valid"
    assert_mpcat_agrees(path)


def test_the_files_hold_every_type_and_kind_of_event_of_their_release():
    later = "running", "search", "unreached", "total", "territory", "claim"
    released = {name: kinds for name, kinds in KIND_NAMES.items() if name not in later}
    released["mark"] = released["note"] = {}
    for event, last in ("gap", 4), ("gauge", 12):
        released[event] = {n: name for n, name in released[event].items() if int(n) <= last}
    lines = [line for path in FROZEN for line in expected_dump(path) if "event" in line]
    assert {line["event"] for line in lines} == set(released)
    found = {KIND_NAMES[line["event"]].get(str(line.get("kind"))) for line in lines}
    assert found >= {name for kinds in released.values() for name in kinds.values()}
    for event in "gap", "thread", "scan", "region", "pages":  # these share names with others
        kinds = {str(line.get("kind")) for line in lines if line["event"] == event}
        assert kinds >= set(released[event])
    frames = {frame.get("kind") for line in lines for frame in line.get("frames", [])}
    assert frames >= first_column("| Frame kind |")


def test_the_files_hold_every_record_field_flag_and_ending():
    files = [validity.read(path.read_bytes()) for path in FROZEN]
    records = [record for file in files for part in file.segments for record in part.records]
    assert {record.header.type for record in records} >= first_column("| Type | Name | Belongs")
    assert {record.header.codec for record in records} == {0, 1, 2, 3}
    streams = [line for path in FROZEN for line in expected_dump(path) if "end" in line]
    fields = {key for stream in streams for key in stream} - {"id", "end"}
    assert len(fields) == len(first_column("### 4.2 STREAM"))
    assert {stream.get("link", 0) for stream in streams} >= set(range(5))
    assert sum(first_column("| Flag |")) in {stream.get("flags") for stream in streams}
    reasons = {stream["end"].get("reason", 0) for stream in streams if stream["end"] != "cut"}
    assert reasons >= first_column("| Reason |")


def test_the_library_exports_the_functions_of_its_first_release_and_those_added_since():
    names = {
        "mp_": "event_kind_name event_type_name fd_sink merge status_name",
        "mp_reader_": "add_fd add_path add_source error frame free input input_count"
        " load_definitions misses_streams module new next origin select stack start stream"
        " stream_count string symbols unload_definitions verify"
        " follow_path next_before refresh unfollow",
        "mp_writer_": "begin_stream end_stream error events finish flush frame free module new"
        " stack string symbols",
    }
    listed = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "lib/libmpfmt.so"])
    exported = set(re.findall(r" T (\w+)", listed.decode()))
    assert exported == {start + name for start in names for name in names[start].split()}


def test_a_roster_and_notes_keep_their_meaning():
    found = report(DIRECTORY / "good-roster-and-notes.bin")
    assert found["capture"] == ["partial"]
    assert {"process 4242", "allocator built in"} <= set(
        re.findall("process 4242|allocator built in", " ".join(found["notices"]))
    )


# What the program or the generator did, by its source.
@pytest.mark.parametrize(
    "name, request_, function, size",
    [
        ("good-scans-of-two-scanners", "resident --at=2.5ms", "main", 4 * PAGE),
        ("good-scans-of-two-scanners", "resident", "main", 6 * PAGE),
        ("mprun-calls", "leaks --memory=pool", "calls", 32),
        ("mprun-calls", "leaks --memory=anonymous", "map", 3 * PAGE),
        ("mprun-calls", "leaks --memory=file", "map", PAGE),
        ("mprun-culled", "leaks", "inlined", 1200),
        ("mprun-culled", "allocations", "churn", 300),
        ("mprun-resident", "resident --at=one", "touch", MIB + PAGE - 16),
        ("mprun-resident", "resident --at=three", "touch", 3 * MIB + PAGE - 16),
        ("mprun-rotated", "peak", "inlined", 1200),
        ("mprun-sampled", "leaks", "inlined", 64 * MIB),
        ("mprun-streamed", "peak", "inlined", 1200),
        ("mprun-windows", "allocations", "inlined", 300),
        ("mprun-python", "leaks", "grow", 5057),
        ("mpmerge-excerpt", "leaks", "inlined", 1200),
        ("mpmerge-excerpt", "allocations", "inlined", 200),
    ],
)
def test_a_report_finds_what_was_done(name, request_, function, size):
    rows = report(*request_.split(), DIRECTORY / f"{name}.bin")["rows"]
    assert sum(row["bytes"] for row in rows if row["function"] == function) == size


@pytest.mark.parametrize("linked", [False, True], ids=["beside", "linked"])
@pytest.mark.parametrize("name", ["alone", "culled", "with-mprun"])
def test_a_tail_of_the_first_release_folds(name, linked):
    def sizes(capture):
        return [row["size"] for row in rows("--events=alloc", capture)]

    shutil.copy(DIRECTORY / "tails" / f"{name}.bin", "a.bin")
    tail = lzma.decompress((DIRECTORY / "tails" / f"{name}.bin.tail.xz").read_bytes())
    Path("elsewhere" if linked else "a.bin.tail").write_bytes(tail)
    if linked:
        Path("a.bin.tail").symlink_to("elsewhere")
    assert "200" not in sizes("a.bin")
    run("mprepair", "--strict", "a.bin", "-o", "fixed.bin")
    run("mpcheck", "--strict", "--heap", "fixed.bin")
    assert sorted(size for size in sizes("fixed.bin") if size in ("200", "1000")) == ["1000", "200"]
    allocated = [row["bytes"] for row in report("allocations", "fixed.bin")["rows"]]
    assert max(allocated) == (3 * 120 + 40) * 100
