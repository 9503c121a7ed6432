"""The very same events, whole and as `mprun --keep` leaves them."""
import json
import os
import signal
import subprocess

import pytest
from harness import BUILD, HANG_SECONDS, program, run
from pythons import SYSTEM
from test_keep import MIB, history_end, report

LONG_RUN = program("long_run")

# Its peak is early, and is memory that no hook sees.
JOB = """
import json, mmap, os, random, time
def fill(size):
    mapped = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    for offset in range(0, size, 4096):
        mapped[offset] = 1
    return mapped
kept, cache, lasting = [], {}, fill(10 << 20)
for step in range(100):
    for _ in range(3000):
        cache[random.randrange(3000)] = bytes(random.randrange(600, 3000))
    kept.append(json.dumps(list(range(2000))))
    if step == 10:
        brief = fill(30 << 20)
        time.sleep(0.3)
        brief.close()
os.kill(os.getpid(), 9)
"""


def record_twice(bound, *command, options=()):
    with open("stream.bin", "wb") as stream:
        fd = stream.fileno()
        done = run(
            "mprun", "-q", f"--output-fd={fd}", *options, *command, pass_fds=[fd], status=None
        )
        assert done.returncode in (0, -signal.SIGKILL)
    store_twice(bound)


def store_twice(bound):
    """Leaves whole.bin and c.bin. Neither has names embedded, so both get them alike."""
    for name, size in ("whole.bin", 1 << 40), ("c.bin", bound):
        with open("stream.bin", "rb") as stream:
            recorder = [BUILD / "tests" / "recorder", os.path.abspath(name), str(size)]
            subprocess.run(recorder, stdin=stream, check=True, timeout=HANG_SECONDS)
    assert history_end() and not history_end("whole.bin") and os.path.getsize("c.bin") <= bound
    run("mpcheck", "--heap", "c.bin")


def rows(view, path, *options):
    """In no order, since rows of one size may come in any."""
    found = report(view, path, options=["--top=1000", *options])["rows"]
    return sorted((str(row["function"]), row["line"] or 0, row["bytes"]) for row in found)


def assert_equal(*views, options=()):
    for view in views:
        assert rows(view, "c.bin", *options) == rows(view, "whole.bin", *options), view


@pytest.mark.parametrize("workers", [0, 3])
def test_peak_leaks_and_resident_are_equal(workers):
    record_twice(2 * MIB, LONG_RUN, 100 if workers else 300, 20, workers, "kill")
    assert_equal("peak", "leaks", "resident", "allocations")
    assert_equal("peak", "leaks", options=["--memory=anonymous"])
    whole, kept = (report("resident", path)["totals"] for path in ("whole.bin", "c.bin"))
    assert kept["resident_bytes"] == whole["resident_bytes"] > 0


def test_so_they_are_for_python_with_memory_that_no_hook_sees():
    record_twice(3 * MIB // 2, SYSTEM, "-c", JOB)
    summary = report("summary", "c.bin", options=["--memory=all"])
    assert summary["totals"]["peak_time"] < history_end()
    assert summary["totals"]["peak_unseen_bytes"] > 39 * MIB
    assert_equal("peak", "leaks", "resident", options=["--memory=all"])
    assert_equal("peak")


def test_imports_are_set_apart_in_a_history_too():
    script = "import flask\nfor i in range(400_000): block = bytes(600 + i * 7919 % 5000)"
    record_twice(MIB, SYSTEM, "-c", script)
    whole, kept = (report("leaks", path)["totals"] for path in ("whole.bin", "c.bin"))
    assert kept["startup_bytes"] == pytest.approx(whole["startup_bytes"], rel=0.2)
    assert kept["leaked_bytes"] < MIB < 10 * MIB < kept["startup_bytes"]


def test_a_timeline_and_an_excerpt_see_into_the_history():
    record_twice(MIB, LONG_RUN, 300, 20, 0, "exit")
    whole, kept = (report("timeline", path)["rows"] for path in ("whole.bin", "c.bin"))
    assert max(row["peak_bytes"] for row in kept) == max(row["peak_bytes"] for row in whole)
    near = [abs(a["live_bytes"] / b["live_bytes"] - 1) < 0.1 for a, b in zip(kept, whole[:-1])]
    assert len(kept) == len(whole) and sum(near) >= len(near) * 0.7
    assert [row["function"] for row in report("growth", "c.bin")["rows"]] == ["leak"]

    start, at = (f"{history_end() * share:.3f}" for share in (0.6, 0.8))
    run("mpmerge", f"--from={start}", "c.bin", "-o", "cut.bin")
    for time in start, at:
        cut, kept = (report("live", f, options=[f"--at={time}"]) for f in ("cut.bin", "c.bin"))
        assert cut["totals"]["live_bytes"] == kept["totals"]["live_bytes"] > MIB
    assert "only a few hundred moments" in run("mpreport", "live", f"--at={at}", "c.bin").stdout
    assert "moments" not in run("mpreport", "c.bin").stdout


def test_five_days_fit_in_a_megabyte_with_their_peak_their_waves_and_their_leak():
    with open("stream.bin", "wb") as stream:
        subprocess.run([BUILD / "tests" / "days"], stdout=stream, check=True)
    store_twice(MIB)
    assert history_end() > 4 * 86400
    assert_equal("peak", "leaks", options=["--top=5000"])
    whole, kept = (report("timeline", path)["rows"] for path in ("whole.bin", "c.bin"))
    for key in "peak_bytes", "live_bytes":
        assert [row[key] for row in kept] == pytest.approx([row[key] for row in whole], rel=0.08)
    [whole], [kept] = (report("growth", path)["rows"] for path in ("whole.bin", "c.bin"))
    assert kept["function"] == "leak"
    assert kept["change"] == pytest.approx(whole["change"], rel=0.03)


def test_a_live_set_that_does_not_fit_is_thinned_without_bias():
    record_twice(MIB, LONG_RUN, 100, 6000, 0, "kill")
    whole, kept = (report("leaks", path) for path in ("whole.bin", "c.bin"))
    assert "sampled" in kept["capture"] and "sampled" not in whole["capture"]
    assert kept["rows"][0]["bytes"] == pytest.approx(whole["rows"][0]["bytes"], rel=0.002)
    assert kept["rows"][0]["blocks"] == pytest.approx(600_000, rel=0.03)
    truth = {row["function"]: row["bytes"] for row in whole["rows"]}
    for row in kept["rows"]:
        assert abs(row["bytes"] - truth[row["function"]]) <= 2 * row["error"]
    assert_equal("allocations")


def test_blocks_keep_their_ages_and_a_reader_that_knows_no_history_sees_a_gap():
    def births(path, kinds):
        lines = run("mpcat", "--format=jsonl", f"--events={kinds}", "--max-size=215", path).stdout
        blocks = map(json.loads, lines.splitlines())
        return {(b["address"], round(b["time"] - b.get("age", 0), 3)) for b in blocks}

    record_twice(MIB, LONG_RUN, 100, 20, 0, "exit")
    assert len(births("c.bin", "held")) > 1000
    assert births("c.bin", "held") <= births("whole.bin", "alloc")
    check = json.loads(run("mpcheck", "--json", "--strict", "c.bin", status=1).stdout)
    assert "compacted" in str(check)
    said = run("mpcat", "--events=free", "c.bin").stderr
    assert "compacted" in said and "lost" not in said
    assert "compacted" in report("peak", "c.bin", options=["--max-peak=1G"])["capture"]
