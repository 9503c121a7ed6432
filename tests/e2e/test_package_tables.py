"""mp_profiler.open gives what the tools give, to any Python and to the libraries for tables."""
import csv
import gc
import io
import json
import os
import subprocess
import threading
from collections import Counter
from datetime import datetime, timedelta, timezone
from pathlib import Path

import mp_profiler
import pytest
from harness import HANG_SECONDS, PACKAGES, environment, program, rows, run
from pythons import SYSTEM, each_python
from scripted import MINIMUM_LIFETIME, POOL_ALLOC, Script, report
from test_build import plain_build_only

pytestmark = [plain_build_only, pytest.mark.filterwarnings("error::mp_profiler.CaptureWarning")]

FORKING = """\
import ctypes, os, threading
def keep(n): return [bytearray(5000) for _ in range(n)]
kept = keep(300)
ctypes.CDLL(None).mp_capture_mark(b"loaded")
thread = threading.Thread(target=keep, args=[50]); thread.start(); thread.join()
if os.fork(): os.wait()
else: del kept[:100]; more = keep(20)
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("forking")
    (directory / "app.py").write_text(FORKING)
    run("mprun", "-q", "-o", "app.bin", SYSTEM, "-S", "app.py", cwd=directory)
    found = sorted(map(str, directory.glob("app*.bin")))
    assert len(found) == 2
    return found


def python_with(python, source, *arguments, status=0):
    words = [python, "-B", *(["-c", source] if source else []), *map(str, arguments)]
    variables = dict(os.environ, PYTHONPATH=str(PACKAGES))
    done = subprocess.run(
        words, env=variables, capture_output=True, text=True, timeout=HANG_SECONDS
    )
    assert done.returncode == status, done.stderr
    return done


def with_libraries(source, *arguments, **options):
    return python_with(environment("tables") / "bin/python", source, *arguments, **options)


def flags(options):
    return [f"--{name.strip('_').replace('_', '-')}={value}" for name, value in options.items()]


def by_line(table, column):
    sums = Counter()
    for row in table:
        sums[row["function"], row["file"] or "", row["line"] or 0] += row[column]
    return +sums


def story(name="a.bin", **options):
    script = Script(**options).alloc(1, 100, "main:1 load:7", until=5)
    return script.alloc(2, 3000, "main:2 parse:9").alloc(8, 50, "main:1 load:7").save(name)


@pytest.mark.parametrize(
    "options",
    [{}, {"min_size": "4K", "max_size": 6000}, {"function": "keep", "from_": "loaded"}]
    + [{"events": "all", "to": "loaded"}],
)
def test_events_are_those_of_mpcat(files, options):
    ours = list(mp_profiler.open(files).events(**options).rows())
    theirs = rows(*flags(options), *files)
    numbers = "pid", "tid", "stream", "address", "size", "weight"
    assert ours and [[row[key] for key in ("event", "kind", *numbers)] for row in ours] == [
        [row["event"], row["kind"], *(int(row[key] or "0", 0) for key in numbers)] for row in theirs
    ]
    if "events" not in options:
        assert (ours[-1]["time"] - ours[0]["time"]) / 1e9 == pytest.approx(
            float(theirs[-1]["time"]) - float(theirs[0]["time"])
        )


@pytest.mark.parametrize("options", [{}, {"function": "keep"}, {"from_": "loaded"}])
def test_totals_by_line_are_those_of_mpreport(files, options):
    capture = mp_profiler.open(os.path.dirname(files[0]) + "/app*.bin")
    assert capture.complete and capture.verdict == ", ".join(report(*files)["capture"])
    stacks = list(capture.stacks(memory="heap", **options).rows())
    for view, measure in ("peak", "peak"), ("leaks", "leaked"), ("allocations", "allocated"):
        expected = by_line(report(view, *flags(options), *files)["rows"], "bytes")
        assert expected and by_line(stacks, f"{measure}_bytes") == expected
    blocks = list(capture.blocks(**options).rows())
    assert by_line(blocks, "weight") == expected
    assert by_line(capture.events(events="alloc", **options).rows(), "weight") == expected
    ids = [stack["stack"] for stack in stacks]
    assert len(set(ids)) == len(ids) and {block["stack"] for block in blocks} <= set(ids)


VIEWS = "peak leaks lost allocations temporary resident fragmentation timeline growth tree".split()


@pytest.mark.parametrize(
    "view, options",
    [(view, {}) for view in VIEWS]
    + [("live", {"at": "loaded", "by": "thread"}), ("peak", {"top": 2, "skip": "keep"})],
)
def test_a_report_has_the_rows_of_its_csv(files, view, options):
    everything = [] if view in ("temporary", "lost") else ["--memory=all"]
    text = run("mpreport", view, "--format=csv", *everything, *flags(options), *files).stdout
    theirs = list(csv.DictReader(io.StringIO(text)))
    ours = list(mp_profiler.open(files).report(view, **options).rows())
    if text.startswith("key,value"):
        theirs = [{row["key"]: row["value"] for row in theirs}]
    assert len(ours) == len(theirs) and (ours or view in ("lost", "growth", "fragmentation"))
    for mine, other in zip(ours, theirs):
        assert list(mine) == list(other)
        for key, value in mine.items():
            nothing = 0 if key == "line" else "" if isinstance(value, str) else None
            assert value == (type(value)(other[key]) if other[key] else nothing), key


def test_the_other_tables_of_a_report_and_a_diff(files):
    capture, expected = mp_profiler.open(files), report("--memory=all", *files)
    (totals,) = capture.report().rows()
    assert {key: None if value == "" else value for key, value in totals.items()} == expected[
        "totals"
    ]
    processes = capture.report(table="processes").rows()
    assert [row["pid"] for row in processes] == [row["pid"] for row in expected["processes"]]
    Script().alloc(1, 1000, "main:2 parse:9").save("b.bin")
    changes = mp_profiler.open(story()).report("diff", vs="b*.bin").rows()
    assert {row["function"]: row["change"] for row in changes} == {"parse": -2000, "load": -100}


def test_a_block_has_its_lifetime_and_a_stack_its_frames():
    capture = mp_profiler.open(Path(story()))
    (stream,) = capture.streams().rows()

    def lives(**filters):
        return [
            (row["size"], *(row[key] and (row[key] - stream["origin"]) // 10**6 for key in keys))
            for keys in [("allocated", "freed")]
            for row in sorted(capture.blocks(**filters).rows(), key=lambda row: row["allocated"])
        ]

    assert lives() == [(100, 1, 5), (3000, 2, None), (50, 8, None)]
    assert lives(to=0.002) == [(100, 1, 5)]
    assert lives(from_=timedelta(milliseconds=2), max_size=99) == [(50, 8, None)]
    assert lives(to=datetime.fromtimestamp(0, timezone.utc)) == lives(pid=[7, 8]) == []
    assert lives(tid=100, pid=1) == lives() and lives(tid=101) == []
    (stack,) = capture.stacks(function="parse").rows()
    assert [(frame["function"], frame["line"]) for frame in stack["frames"]] == [
        ("parse", 9),
        ("main", 2),
    ]
    other = Script(pid=2).alloc(1, 1, "other").alloc(2, 1, "main:2 parse:9").save("b.bin")
    assert stack["stack"] in [row["stack"] for row in mp_profiler.open(other).blocks().rows()]


def test_pools_failures_marks_and_odd_names_have_rows():
    script = Script().alloc(1, 64, [' =a\n"é" ']).alloc(2, 8, "carve", kind=POOL_ALLOC)
    script.add("failed", 3, 1, "greedy:4", size=2**64 - 1, value=12)
    script.add("mark", 4, text="here")
    capture = mp_profiler.open(script.save("[a].bin"))
    assert [row["function"] for row in capture.blocks().rows()] == [' =a\n"é" ']
    assert [row["function"] for row in capture.blocks(memory="pool").rows()] == ["carve"]
    failed, mark = capture.events(events=["failed", "mark"]).rows()
    assert (failed["function"], failed["size"], failed["value"]) == ("greedy", 2**64 - 1, 12)
    assert mark["text"] == "here"


def test_what_is_missing_gives_a_warning(files):
    with pytest.warns(mp_profiler.CaptureWarning, match="(?s)partial.*was not named") as caught:
        assert not mp_profiler.open(files[1]).complete
    assert caught[0].filename == __file__
    Script().alloc(1, 100, "main").save("cut.bin", reason=None)
    with pytest.warns(mp_profiler.CaptureWarning, match="cut.bin: unfinished"):
        capture = mp_profiler.open("cut.bin")
    assert "cut" in capture.verdict and [row["size"] for row in capture.blocks().rows()] == [100]
    with pytest.warns(mp_profiler.CaptureWarning, match="No process matches"):
        mp_profiler.open(story()).report("peak", pid=9)
    with pytest.warns(mp_profiler.CaptureWarning, match="culled"):
        mp_profiler.open(story(fields=[(MINIMUM_LIFETIME, 10**6)])).blocks()


def test_bad_input_raises_an_error_that_names_the_cause():
    Path("notes.bin").write_text("some notes, and no capture at all\n" * 9)
    with pytest.raises(mp_profiler.CaptureError) as caught:
        mp_profiler.open(story(), "notes.bin")
    assert (
        run("mpreport", Path("notes.bin").absolute(), status=4).stderr
        == f"mpreport: {caught.value}\n"
    )
    for name in "gone.bin", "gone*.bin":
        with pytest.raises(FileNotFoundError, match="gone"):
            mp_profiler.open(name)
    with mp_profiler.open("a.bin") as capture:
        for cause, call in {
            "no view is called 'peek'": lambda: capture.report("peek"),
            "blocks takes no --top": lambda: capture.blocks(top=3),
            "'big' is not a size": lambda: capture.events(min_size="big"),
            "'later' is no time or mark": lambda: capture.stacks(to="later"),
            "live at what time": lambda: capture.report("live"),
            "needs a value": lambda: capture.blocks(pid=True),
            "empty list": lambda: capture.blocks(pid=[]),
            "only the heap and pools": lambda: capture.blocks(memory="file"),
            "no table 'x' here; it has: totals": lambda: capture.report(table="x"),
            "gone.txt: cannot read": lambda: capture.stacks(suppressions="gone.txt"),
        }.items():
            with pytest.raises(ValueError, match=cause):
                call()
        blocks = capture.blocks()
    with pytest.raises(ValueError, match="closed"):
        capture.blocks()
    assert len(list(blocks.rows())) == 3


def test_a_file_that_changes_fails_the_stream():
    run("mprun", "-q", "-o", "a.bin", program("churn"), 1, 100_000)
    blocks = mp_profiler.open("a.bin").blocks()
    os.truncate("a.bin", 20)
    with pytest.raises(OSError, match="a.bin: cannot read"):
        list(blocks.rows())


def test_streams_are_read_at_once_and_leave_no_descriptor(files):
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    blocks, counts = mp_profiler.open(files).blocks(), []
    threads = [
        threading.Thread(target=lambda: counts.append(len(list(blocks.rows())))) for _ in "abcd"
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts == [len(list(blocks.rows()))] * 4
    blocks.__arrow_c_stream__()
    next(blocks.rows())
    blocks = None
    assert len(os.listdir("/proc/self/fd")) == before


@each_python
def test_every_python_reads_with_no_other_package(python):
    source = """if True:
        import mp_profiler
        blocks = mp_profiler.open("a.bin").blocks(min_size=60)
        print(sum(row["weight"] for row in blocks.rows()), blocks.__arrow_c_stream__())"""
    story()
    assert python_with(python, source).stdout.startswith(
        '3100 <capsule object "arrow_array_stream"'
    )


LIBRARIES = """\
import duckdb, json, mp_profiler, pandas, polars, pyarrow, sys
duckdb.sql("set enable_progress_bar = false")
capture = mp_profiler.open(sys.argv[1:])
for table in (capture.events(events="all", min_size=4096), capture.stacks(by="process"),
              capture.streams(), capture.report(), capture.report("tree"), capture.blocks(pid=1)):
    whole = pyarrow.table(table)
    whole.validate(full=True)
    (count,) = duckdb.sql('select count(*) from "table"').fetchone()
    assert len(whole) == count == len(polars.DataFrame(table)) == len(table.to_pandas())
blocks, stacks = capture.blocks(), capture.stacks()
whole = pyarrow.table(blocks)
whole.validate(full=True)
assert whole["size"].num_chunks > 1
sums = [
    zip(*whole.group_by("function").aggregate([("weight", "sum")]).to_pydict().values()),
    blocks.to_pandas().groupby("function", observed=True)["weight"].sum().items(),
    pandas.DataFrame.from_arrow(blocks).groupby("function", observed=True)["weight"].sum().items(),
    polars.DataFrame(blocks).group_by("function").agg(polars.sum("weight")).rows(),
    duckdb.sql("select s.function, sum(weight) from blocks join stacks s using (stack) "
               "where size <= (select max(size) from blocks) group by 1").fetchall(),
]
(kept,) = duckdb.sql("select count(*) from blocks where freed is null").fetchone()
assert 0 < kept == whole["freed"].null_count
print(json.dumps([{name: int(total) for name, total in pairs} for pairs in sums]))
"""


def test_four_libraries_add_up_several_batches_as_mpreport_does(files):
    run("mprun", "-q", "-o", "churn.bin", program("churn"), 2, 280_000)
    expected = Counter()
    for row in report("allocations", "churn.bin", *files)["rows"]:
        expected[row["function"]] += row["bytes"]
    assert json.loads(with_libraries(LIBRARIES, "churn.bin", *files).stdout) == [expected] * 5


def parquet(*arguments, status=0):
    return with_libraries(None, "-m", "mp_profiler", "parquet", *arguments, status=status).stderr


def test_parquet_has_a_partition_for_each_family(files):
    content = Path(story("bad.bin", pid=5)).read_bytes()
    Path("bad.bin").write_bytes(content[:-40] + b"\xff" * 9 + content[-31:])
    assert "bad.bin: corrupt" in parquet(*files, "bad.bin", "-o", "out", status=3)
    assert sorted(os.listdir("out")) == ["blocks", "events", "stacks", "streams"]
    source = """if True:
        import duckdb, json, pyarrow.dataset
        duckdb.sql("set enable_progress_bar = false")
        blocks = pyarrow.dataset.dataset("out/blocks", partitioning="hive").to_table()
        sites = blocks.group_by(["host", "function", "file", "line"])
        print(json.dumps([
            sites.aggregate([("weight", "sum")]).to_pylist(),
            duckdb.sql("select sum(leaked_bytes) from 'out/stacks/*/*.parquet'").fetchone()[0],
            duckdb.sql("select count(*), min(verdict) from 'out/streams/*/*.parquet' "
                       "group by family order by 1").fetchall()]))"""
    blocks, leaked, families = json.loads(with_libraries(source).stdout)
    expected = report("allocations", "bad.bin", *files, status=3)
    assert by_line(blocks, "weight_sum") == by_line(expected["rows"], "bytes")
    assert {row["host"] for row in blocks} == {"example", os.uname().nodename}
    assert leaked == report("bad.bin", *files, status=3)["totals"]["leaked_bytes"]
    assert [(count, "damaged" in verdict) for count, verdict in families] == [(1, True), (2, False)]

    assert "--force replaces it" in parquet(*files, "-o", "out", status=2)
    assert "not a capture" in parquet(__file__, "-fo", "out", status=4)
    assert len(os.listdir("out/blocks")) == 2
    parquet(*files, "-fo", "out", "--tables=stacks")
    assert os.listdir("out") == ["stacks"] and len(os.listdir("out/stacks")) == 1
    Path("out/stacks/mine.txt").touch()
    assert "is no table of ours" in parquet(*files, "-fo", "out", status=2)


def test_parquet_says_what_to_install():
    words = "-S", "-m", "mp_profiler", "parquet", story(), "-o", "out"
    assert "pip install pyarrow" in python_with(SYSTEM, None, *words, status=2).stderr
