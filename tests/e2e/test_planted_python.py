"""With no options, a fault planted in a Python program is the first row, at its true size."""
import json
import re
import shutil
import signal
import subprocess
import sys
import urllib.request

import pytest
from harness import HANG_SECONDS, run, tool
from pythons import PROGRAMS, SYSTEM, captures_in, each_python, events, record
from tables import assert_planted_first, planted_line

PLANTED = PROGRAMS / "planted"
RECORDS = PLANTED / "records.py"
ORDERS = 12000  # about 27 MiB, of which 15% is six standard deviations


def report(captures, *options):
    return json.loads(run("mpreport", *options, "--format=json", *captures).stdout)


def assert_first(rows, source, size):
    assert (rows[0]["file"].rpartition("/")[2], rows[0]["line"]) == (
        source.name,
        planted_line(source),
    )
    assert rows[0]["bytes"] == pytest.approx(int(size), rel=0.15)


def assert_found(captures, source, size):
    assert_planted_first(captures, source, size)
    assert_first(report(captures)["leaked"], source, size)


def orders(directory, *arguments, options=(), python=SYSTEM):
    return record(directory, python, RECORDS, ORDERS, *arguments, options=options)


@each_python
def test_a_cache_of_small_objects_is_the_peak_and_the_leak(tmp_path, python):
    done, captures = orders(tmp_path, python=python)
    assert_found(captures, RECORDS, done.stdout)
    assert sum(event["size"] for event in events(captures, "--events=map")) < 256 << 10
    run("mpcheck", "--strict", "--heap", *captures)


@pytest.mark.parametrize("ending, status", [("exit", 0), ("INT", -2), ("TERM", -15)])
def test_the_leak_is_the_same_however_the_program_ends(tmp_path, ending, status):
    done = run("mprun", "-o", "run.mp", "--", SYSTEM, RECORDS, ORDERS, ending, status=status)
    assert_found(["run.mp"], RECORDS, done.stdout)
    leaked = report(["run.mp"], "leaks")["totals"]["leaked_bytes"]
    said = re.search(r"(?:leaked|still live) about ([\d.]+) MiB", done.stderr)
    assert float(said[1]) == pytest.approx(leaked / 2**20, abs=0.06)
    run("mpreport", "--max-leaked=5M", "run.mp", status=1)


@pytest.mark.parametrize(
    "option", ["--sample=8K", "--min-lifetime=1min", "--stacks=python", "--rotate=16K"]
)
def test_other_options_keep_the_leak(tmp_path, option):
    done, captures = orders(tmp_path, options=[option])
    assert_first(report(captures, "leaks")["rows"], RECORDS, done.stdout)


def test_culled_objects_still_count_as_allocated(tmp_path):
    source = "for i in range(200_000): bytes(100)"
    _, captures = record(tmp_path, SYSTEM, "-c", source, options=["--min-lifetime=1min"])
    first = report(captures, "allocations")["rows"][0]
    each = sys.getsizeof(bytes(100)) + sys.getsizeof(1000) + 4
    assert first["bytes"] == pytest.approx(200_000 * each, rel=0.15)
    assert first["blocks"] == pytest.approx(400_000, rel=0.2)


def test_a_window_has_only_its_own_objects(tmp_path):
    done, captures = orders(tmp_path, "window", options=["--paused"])
    assert_found(captures, RECORDS, done.stdout)


def test_inherited_objects_leak_once(tmp_path):
    done, captures = orders(tmp_path, "fork")
    assert_first(report(captures, "leaks")["rows"], RECORDS, done.stdout)


def test_arenas_are_not_counted_beside_their_objects(tmp_path):
    done, captures = record(tmp_path, SYSTEM, RECORDS, 2 * ORDERS)
    resident = report(captures, "resident")
    assert_first(resident["rows"], RECORDS, done.stdout)
    causes = {row["cause"]: row["bytes"] for row in resident["causes"]}
    peak = report(captures, "peak")["totals"]["peak_bytes"]
    assert causes["blocks"] == pytest.approx(peak, rel=0.1)
    assert causes.get("anonymous", 0) < 1 << 20
    run("mpreport", f"--max-peak={peak + (1 << 20)}", *captures)
    run("mpreport", "--max-peak=10M", *captures, status=1)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_flask(tmp_path, ending):
    source = PLANTED / "flask_audit.py"
    command = [tool("mprun"), "-o", "run.mp", "--", SYSTEM, "-B", source]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/3000"
            held = sum(int(opener.open(url, timeout=HANG_SECONDS).read()) for _ in range(30))
        finally:
            server.send_signal(ending)
    captures = captures_in(tmp_path)
    assert_found(captures, source, held)
    totals = report(captures, "leaks")["totals"]
    assert totals["leaked_bytes"] == pytest.approx(held, rel=0.15)
    assert totals["startup_bytes"] > 5 << 20


def test_asyncio(tmp_path):
    source = PLANTED / "asyncio_tasks.py"
    done, captures = record(tmp_path, SYSTEM, source)
    assert_found(captures, source, done.stdout)


@each_python
def test_a_script_of_pass_leaks_nothing(tmp_path, python):
    (tmp_path / "idle.py").write_text("pass\n")
    done, captures = record(tmp_path, python, "idle.py", options=["--python-objects"])
    assert "leaked 0 B in 0 blocks" in done.stderr
    assert "Set apart" in run("mpreport", "leaks", "--max-leaked=0", *captures).stdout


def test_importing_a_library_is_no_leak(tmp_path):
    _, captures = record(tmp_path, SYSTEM, "-c", "import numpy, asyncio")
    totals = report(captures, "leaks")["totals"]
    assert totals["leaked_bytes"] < 100 << 10 and totals["startup_bytes"] > 5 << 20


IN_MAIN = "def main():\n    import runpy\n    return runpy.run_path({!r})\nkept = main()\n"


@pytest.mark.parametrize(
    "place, command",
    [
        ("own", ["-c", "import shop.preloaded"]),
        ("own", ["-m", "shop.preloaded"]),
        ("site-packages", ["-m", "shop.preloaded"]),
        ("site-packages", ["-m", "shop"]),
        ("site-packages", ["bin/shop"]),
        ("site-packages", ["-c", "import shop.serve"]),
    ],
    ids=lambda each: each if isinstance(each, str) else " ".join(each),
)
def test_an_application_that_leaks_in_an_import_does_not_vanish(tmp_path, place, command):
    source, package = PLANTED / "preloaded.py", tmp_path / place / "shop"
    package.mkdir(parents=True)
    shutil.copy(source, package)
    (tmp_path / "bin").mkdir()
    for launcher in package / "__main__.py", tmp_path / "bin" / "shop":
        launcher.write_text("import shop.preloaded\n")
    (package / "serve.py").write_text(IN_MAIN.format(str(package / source.name)))
    done, captures = record(tmp_path, SYSTEM, *command, PYTHONPATH=str(package.parent))
    leaked = report(captures, "leaks")["totals"]["leaked_bytes"]
    assert leaked == pytest.approx(int(done.stdout), rel=0.15)
    if place == "own":
        assert_found(captures, source, done.stdout)


def test_a_large_line_of_a_library_is_named_where_it_is_set_apart(tmp_path):
    source, directory = PLANTED / "preloaded.py", tmp_path / "site-packages"
    directory.mkdir()
    shutil.copy(source, directory)
    _, captures = record(tmp_path, SYSTEM, "-c", "import preloaded", PYTHONPATH=str(directory))
    text = run("mpreport", "leaks", "--max-leaked=1M", *captures).stdout
    assert f"/preloaded.py:{planted_line(source)}" in "".join(text.split())
    run("mpreport", "leaks", "--mine=preloaded", "--max-leaked=1M", *captures, status=1)


def test_without_python_frames_nothing_passes_for_start_up(tmp_path):
    done, captures = orders(tmp_path, options=["--stacks=native"])
    assert report(captures, "leaks")["totals"]["leaked_bytes"] > 0.85 * int(done.stdout)


@each_python
def test_threads_have_their_python_names(tmp_path, python):
    _, captures = record(tmp_path, python, PLANTED / "named_threads.py")
    names = [row["name"] for row in report(captures, "leaks", "--by=thread")["rows"]]
    assert names[:3] == ["importer of the größte catalogue", "thumbnails_0", "é" * 63]


def test_workers_have_their_titles(tmp_path):
    _, captures = record(
        tmp_path, SYSTEM, PLANTED / "titled_workers.py", options=["--compress=none"]
    )
    titles = ["shop: worker [mail] --password=***", "shop: worker [search]"]
    names = [row["name"] for row in report(captures, "leaks", "--by=process")["rows"]]
    assert names[:2] == titles
    assert titles[1] in run("mpreport", *captures, env={"COLUMNS": "200"}).stdout
    assert not any(b"hunter2" in capture.read_bytes() for capture in captures)


@pytest.mark.parametrize(
    "options, variable, mode",
    [
        ([], "", "sampled"),
        (["--python-objects=sampled"], "1", "sampled"),
        (["--python-objects"], "", "all"),
        (["--python-objects=all"], "", "all"),
        ([], "1", "all"),
        (["--python-objects=none"], "", "none"),
        ([], "0", "none"),
    ],
)
def test_each_way_to_choose_the_objects(tmp_path, options, variable, mode):
    command = [SYSTEM, "-S", "-c", "pass"]
    _, captures = record(tmp_path, *command, options=options, MP_PYTHON_OBJECTS=variable)
    blocks = events(captures, "--events=alloc")
    weighted = [block for block in blocks if block.get("weight", block["size"]) != block["size"]]
    assert any(block["kind"] == "py_malloc" for block in blocks) == (mode != "none")
    assert bool(weighted) == (mode == "sampled")
    assert all(block["size"] <= 512 and block["kind"].startswith("py_") for block in weighted)
    assert "pools" not in run("mpreport", "leaks", *captures).stdout


def test_a_wrong_choice_is_refused():
    done = run("mprun", "--python-objects=some", "--", "true", status=125)
    assert "all, sampled or none" in done.stderr


def test_margins_are_shown_only_where_they_matter(tmp_path):
    def text_of(*command, view="peak"):
        done, captures = record(tmp_path, *command, options=["-f"])
        return done.stderr, run("mpreport", view, *captures).stdout

    assert not re.search(r"\+/-|sampled|about", "".join(text_of("ls", "/")))
    closing, text = text_of(SYSTEM, "-c", "kept = bytes(500_000_000)")
    assert not re.search(r"\+/-|sampled|about [\d.]+ .iB", closing + text)
    text = text_of(
        SYSTEM, "-c", "a = 0\nbig = bytes(3 << 20)\nb = list(range(300_000))", view="leaks"
    )[1]
    assert "sampled" in text and "+/-" in text
    assert re.search(r"^ +3\.0 MiB +1 +objects +[\d.]+% .*<string>:2$", text, re.M)


def test_leaks_point_to_growth_where_main_has_freed_its_list(tmp_path):
    script = """if True:
        def main():
            return len([b"x" * (9000 + sum(range(3000)) % 2) for _ in range(9000)])
        main()"""
    (capture,) = record(tmp_path, SYSTEM, "-c", script)[1]
    assert "mpreport growth" in run("mpreport", "leaks", capture).stdout


def test_the_summary_does_not_warn_of_a_pool_that_ends_its_workers(tmp_path):
    script = """if True:
        import os, signal
        ready, teller = os.pipe()
        if not (worker := os.fork()):
            os.write(teller, bytes(1000))
            signal.pause()
        os.read(ready, 1)
        os.kill(worker, signal.SIGTERM)
        os.wait()"""
    captures = record(tmp_path, SYSTEM, "-c", script)[1]
    text = run("mpreport", *captures).stdout
    assert "killed by SIGTERM" in text and "did not exit" not in text
    assert "did not exit" in run("mpreport", "leaks", *captures).stdout


def test_a_failed_allocation_has_its_line(tmp_path):
    script = "try:\n  bytes(1 << 50)\nexcept MemoryError:\n  pass"
    (capture,) = record(tmp_path, SYSTEM, "-c", script)[1]
    said = " ".join(run("mpreport", capture).stdout.split())
    assert re.search(r" Failed .* <string>:2, at \S+ s; the process went on", said)
