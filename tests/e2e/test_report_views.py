"""What each view of mpreport says about captures whose history is known."""
import math
import random
from pathlib import Path

import pytest
from harness import run
from scripted import MINIMUM_LIFETIME, MMAP, MREMAP, MUNMAP, POOL_ALLOC, SAMPLE_INTERVAL
from scripted import EXEC, LINK, LINKED_STREAM, ORIGIN, PID
from scripted import SIGNAL, SIZE_CAP, STOP, Script, ranking, report
from specimens import batch, built, encoder, garbled, records, saved


@pytest.fixture
def shop():
    script = Script()
    script.alloc(0, 100, "main config")
    script.alloc(10, 5000, "main load:7", until=30)
    script.alloc(20, 3000, "main index load:9", until=40, thread=101)
    script.alloc(50, 7, "main serve reply", until=50)
    script.alloc(60, 40, "main serve cache")
    script.add("mark", 55, text="warm")
    script.add("thread", 0, 2, text="indexer", thread=101)
    script.add("gauge", 20, 1, size=9000)
    script.add("gauge", 45, 1, size=2000)
    return script.save("shop.bin", end=100)


def notices(result):
    return " ".join(result["notices"])


def test_the_summary_has_the_totals(shop):
    result = report(shop)
    expected = dict(peak_bytes=8100, peak_blocks=3, peak_time=0.02, leaked_bytes=140, duration=0.1)
    expected.update(allocated_bytes=8147, allocated_blocks=5, peak_rss=9000, processes=1)
    assert expected.items() <= result["totals"].items()
    assert (result["capture"], result["notices"]) == (["complete"], [])
    sizes = [(row["up_to"], row["blocks"]) for row in result["sizes"]]
    assert sizes == [(16, 1), (64, 1), (256, 1), (4096, 1), (16384, 1)]
    assert result["processes"][0]["ending"] == "exit 0"
    assert result["marks"] == [{"time": 0.055, "pid": 1, "name": "warm"}]


@pytest.mark.parametrize(
    "command, expected",
    [
        ("peak", [("load", 5000), ("load", 3000), ("config", 100)]),
        ("peak --by=function", [("load", 8000), ("config", 100)]),
        ("peak --skip=load", [("main", 5000), ("index", 3000), ("config", 100)]),
        ("peak --from=31ms", [("load", 3000), ("config", 100)]),
        ("peak --to=20ms", [("load", 5000), ("config", 100)]),
        ("peak --function=ind*", [("load", 3000)]),
        ("peak --tid=100", [("load", 5000), ("config", 100)]),
        ("peak --top=1", [("load", 5000)]),
        ("peak --pid=2", []),
        ("leaks", [("config", 100), ("cache", 40)]),
        ("leaks --from=warm", [("cache", 40)]),
        ("leaks --from=15ms --to=35ms", [("load", 3000)]),
        ("live --at=30ms", [("load", 3000), ("config", 100)]),
        ("live --at=0.1", [("config", 100), ("cache", 40)]),
        ("live --at=0.101", []),
        ("allocations --from=50ms", [("cache", 40), ("reply", 7)]),
        ("temporary", [("load", 5000), ("load", 3000), ("reply", 7)]),
    ],
)
def test_a_ranking_answers_its_question(shop, command, expected):
    assert ranking(*command.split(), shop) == expected


def test_rows_may_be_threads_or_processes_and_ranked_by_count(shop):
    assert ranking("peak", shop, "--by=thread", name="name") == [(None, 5100), ("indexer", 3000)]
    other = Script(pid=2).alloc(15, 9000, "main").save("other.bin", end=16)
    assert ranking("peak", shop, other, "--by=process", name="pid") == [(2, 9000), (1, 5100)]
    by_count = ("allocations", shop, other, "--by=process", "--sort=count")
    assert ranking(*by_count, name="pid", value="blocks") == [(1, 5), (2, 1)]


def test_each_python_file_is_a_module():
    script = Script().alloc(0, 5, "app.py:1 db.py:2 db.py:3").alloc(0, 4, "app.py:1 web.py:7")
    name = script.alloc(0, 2, "app.py:2 db.py:9").save("a.bin")
    assert ranking("peak", name, "--by=module", name="module") == [("db.py", 7), ("web.py", 4)]
    down, up = (report("tree", name, "--by=module", *how)["rows"] for how in ([], ["--inverted"]))
    assert [(row["module"], row["bytes"]) for row in down + up] == [
        *[("app.py", 11), ("db.py", 7), ("web.py", 4)],
        *[("db.py", 7), ("app.py", 7), ("web.py", 4), ("app.py", 4)],
    ]


def test_a_block_is_not_temporary_once_its_thread_has_allocated_again():
    script = Script().alloc(0, 10, "outer", until=3).alloc(1, 20, "inner", until=2)
    assert ranking("temporary", script.save("a.bin")) == [("inner", 20)]


def test_a_block_is_not_temporary_once_its_thread_has_freed_another():
    script = Script().alloc(0, 10, "outer", until=2).alloc(1, 20, "inner", until=3)
    assert ranking("temporary", script.save("a.bin")) == []


def test_the_timeline_has_a_row_for_each_interval(shop):
    keys = "time peak_bytes live_bytes rss allocated_blocks function".split()
    rows = report("timeline", shop, "--interval=40ms")["rows"]
    assert [[row[key] for key in keys] for row in rows] == [
        [0, 8100, 3100, 9000, 3, "load"],
        [0.04, 3100, 140, 9000, 2, "cache"],
        [0.08, 140, 0, 2000, 0, None],
    ]
    assert "100,000 rows" in run("mpreport", "timeline", shop, "--interval=1ns", status=2).stderr


def test_growth_lists_only_what_keeps_rising():
    script = Script()
    for time in range(0, 2200, 10):
        script.alloc(time, 10, "main leak", until=2199)
        script.alloc(time, 5000, "main sawtooth", until=min(time // 700 * 700 + 699, 2199))
        if time < 600:
            script.alloc(time, 900, "main warm_cache")
    assert ranking("growth", script.save("a.bin", end=2200), value="change") == [("leak", 2000)]


def test_the_tree_goes_down_or_up_and_sums_what_it_prunes(shop):
    def tree(*flags):
        rows = report("tree", shop, *flags)["rows"]
        return [(row["depth"], row["function"], row["bytes"]) for row in rows]

    assert tree("--threshold=5") == [
        *[(0, "main", 8100), (1, "load", 5000), (1, "index", 3000), (2, "load", 3000)],
    ]
    assert tree("--threshold=38") == [(0, "main", 8100), (1, "load", 5000), (1, "[2 more]", 3100)]
    assert tree("--inverted", "--by=function") == [
        *[(0, "load", 8000), (1, "main", 5000), (1, "index", 3000), (2, "main", 3000)],
        *[(0, "config", 100), (1, "main", 100)],
    ]
    assert tree("--measure=leaked", "--by=process")[:2] == [(0, "1 shop", 140), (1, "main", 140)]


def test_diff_compares_two_runs_or_two_times(shop):
    later = Script(pid=2).alloc(0, 100, "main config").alloc(1, 9000, "main load:7").save("b.bin")
    assert ranking("diff", shop, later, value="change") == [("load", 4000), ("load", -3000)]
    assert ranking("diff", shop, "--vs", later, shop, "--measure=leaked", value="change") == [
        ("load", 9000),
        ("config", 100),
    ]
    times = report("diff", shop, "--at=25ms", "--at=70ms", "--by=function")
    assert [(row["before"], row["after"]) for row in times["rows"]] == [(8000, 0), (0, 40)]
    assert times["totals"]["change_bytes"] == -7960
    assert ranking("diff", shop, later, "--by=process", name="name", value="change") == [
        ("shop", 1000)
    ]


def test_kinds_of_memory_stay_apart_through_partial_unmaps_and_mremap():
    script = Script().alloc(0, 500, "heap").alloc(0, 60, "pool", kind=POOL_ALLOC)
    script.add("map", 1, MMAP, "arena", address=0x10000, size=0x5000)
    script.add("unmap", 2, MUNMAP, address=0x11000, size=1)
    script.add("map", 3, MMAP, "open", address=0x20000, size=0x1000, value=1, text="/db")
    script.add("unmap", 4, MREMAP, address=0x20000, size=0x1000)
    script.add("map", 4, MREMAP, "grow", address=0x30000, size=0x3000)
    script.add("failed", 5, 1, "greedy", size=2**50, value=12)
    name = script.save("a.bin")
    left = {"heap": 500, "pool": 60, "anonymous": 0x4000, "file": 0x3000}
    for memory, size in left.items():
        assert report("leaks", name, f"--memory={memory}")["totals"]["leaked_bytes"] == size
    assert ranking("leaks", name, "--memory=anonymous", value="blocks") == [("arena", 2)]
    assert "the largest was 1.0 PiB in greedy" in run("mpreport", name).stdout


def test_a_sample_is_labelled_and_its_error_covers_the_truth():
    interval, size, count, covered = 4096, 100, 8000, 0
    chance = -math.expm1(-size / interval)
    for seed in range(20):
        script, dice = Script(fields=[(SAMPLE_INTERVAL, interval)]), random.Random(seed)
        for _ in range(sum(dice.random() < chance for _ in range(count))):
            script.alloc(0, size, "main", weight=round(size / chance))
        result = report("leaks", script.save("a.bin"))
        totals = result["totals"]
        covered += abs(totals["leaked_bytes"] - size * count) <= totals["leaked_error"]
        assert totals["leaked_error"] < size * count / 5
        assert totals["leaked_blocks"] == pytest.approx(totals["leaked_bytes"] / size, abs=1)
    assert covered >= 17 and result["capture"] == ["complete", "sampled"]
    assert "about" in run("mpreport", "leaks", "a.bin").stdout


def test_culled_blocks_count_as_allocated_and_the_report_says_what_is_hidden():
    script = Script(fields=[(MINIMUM_LIFETIME, 10**7)]).alloc(20, 8, "old", value=10**7)
    script.add("culled", 30, 1, "young", size=4000, value=100)
    result = report(script.save("a.bin"))
    assert [result["totals"][key] for key in ("allocated_blocks", "peak_bytes")] == [101, 8]
    assert "culled" in result["capture"] and "true peak may be higher" in notices(result)
    assert ranking("leaks", "a.bin", "--from=15ms") == []
    assert "culled" in run("mpreport", "a.bin", "--max-peak=1G", status=1).stderr


@pytest.mark.parametrize(
    "reason, words, capture",
    [
        (SIGNAL, "killed by SIGKILL", "complete"),
        (STOP, "capture stopped", "complete"),
        (SIZE_CAP, "size cap", "cut"),
        (None, "end missing", "cut"),
    ],
)
def test_leaks_of_a_process_that_did_not_exit_are_called_what_was_live(reason, words, capture):
    result = report("leaks", Script().alloc(0, 9, "main").save("a.bin", reason=reason, code=9))
    assert words in notices(result) and "what was live then" in notices(result)
    assert (result["capture"], result["totals"]["leaked_bytes"]) == ([capture], 9)


def test_after_a_gap_only_earlier_leaks_are_marked_as_maybe_false():
    whole = built(batches=4)
    saved("bad.bin", garbled(whole, batch(whole, 1).start + 80))
    run("mprepair", "bad.bin", "-o", "fixed.bin")
    for name, status, capture in ("bad.bin", 3, []), ("fixed.bin", 0, ["repaired"]):
        result = report("leaks", name, status=status)
        assert result["capture"] == ["damaged", *capture]
        assert [(row["bytes"], row["doubtful"]) for row in result["rows"]] == [(24, 8)]
        assert "lost 200 events from 0.099 s to 0.200 s" in notices(result)
        assert "may be false" in notices(result)
    assert "up to 8 B may be false" in run("mpreport", "leaks", "fixed.bin").stdout
    folded = run("mpreport", "leaks", "fixed.bin", "--format=folded")
    assert folded.stdout == "main 24\n" and "capture: damaged, repaired" in folded.stderr


def test_a_gap_that_took_no_events_casts_no_doubt_on_leaks():
    whole = built(batches=4)
    definitions = records(whole, encoder.DEFINITIONS)[0]
    saved("bad.bin", garbled(whole, definitions.start + 80))
    result = report("leaks", "bad.bin", status=3)
    assert "lost records without events" in notices(result)
    assert "may be false" not in notices(result)
    assert [(row["bytes"], row.get("doubtful", 0)) for row in result["rows"]] == [(32, 0)]


def test_notes_cut_stacks_and_waits_are_reported():
    script = Script().alloc(0, 8, "[cut] work.py:3").alloc(0, 8, "main")
    script.add("note", 0, text="unknown Python version")
    for gauge, reading in (9, 3), (10, 2_000_000), (11, 1_000_000):
        script.add("gauge", 1, gauge, size=reading)
    result = report(script.save("a.bin"))
    assert (result["totals"]["cut_stacks"], result["totals"]["wait_time"]) == (1, 0.002)
    assert "unknown Python version" in notices(result)


def test_a_budget_is_met_exactly_or_fails(shop):
    for flag, value in ("peak", 8100), ("leaked", 140), ("allocations", 5):
        run("mpreport", "live", "--at=0", shop, f"--max-{flag}={value}")
        failed = run("mpreport", "live", "--at=0", shop, f"--max-{flag}={value - 1}", status=1)
        assert f"{flag}: {value:,}" in failed.stderr


def test_no_budget_passes_with_loss_or_with_nothing_measured(shop):
    Path("cut.bin").write_bytes(Path(shop).read_bytes()[:-1])
    assert "events were lost" in run("mpreport", "cut.bin", "--max-leaked=1G", status=1).stderr
    assert "--pid 5" in run("mpreport", shop, "--pid=5", "--max-leaked=1G", status=1).stderr


@pytest.mark.parametrize(
    "text, leaked",
    [
        (b"leak:config\n", 40),
        (b"\xef\xbb\xbf# known\r\n\r\n  leak: serve \t\r\nleak:onfi", 0),
        ("leak:cache\r\n".encode("utf-16"), 100),
        (b"leak:^onfig\nleak:confi$\nleak:c*x\nleak:^con$\n", 140),
        (b"leak:^c*e$\n", 100),
        (b"leak:app.c\n", 0),
        (b"", 140),
    ],
)
def test_suppressions_match_any_frame_however_the_file_was_saved(shop, text, leaked):
    Path("known").write_bytes(text)
    result = report("leaks", shop, "--suppressions=known", f"--max-leaked={leaked}")
    assert result["totals"]["leaked_bytes"] == leaked
    assert result["totals"].get("suppressed_bytes", 0) == 140 - leaked


@pytest.mark.parametrize("line", ["config", "race:config", "leak:", "leak:a\0b"])
def test_a_line_that_is_no_suppression_is_refused(shop, line):
    Path("known").write_text(f"# fine\r\n{line}\n")
    assert "known:2:" in run("mpreport", shop, "--suppressions=known", status=2).stderr


@pytest.mark.parametrize(
    "command, words",
    [
        ("leak shop.bin", "no such view or file"),
        ("live shop.bin", "--at"),
        ("peak shop.bin --at=1", "live, resident, tree and diff"),
        ("diff shop.bin", "two runs"),
        ("diff shop.bin --at=2 --at=1", "earlier"),
        ("peak shop.bin --inverted", "for tree"),
        ("peak shop.bin --by=colour", "line, function, module, stack, process or thread"),
        ("peak shop.bin --from=2 --to=1", "later than"),
        ("peak shop.bin --from=cold", "no time or mark"),
        ("peak shop.bin --max-allocations=1,5", "whole number"),
        ("peak shop.bin --suppressions=none", "No such file"),
        ("peak shop.bin -fo shop.bin", "also an input"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(shop, command, words):
    done = run("mpreport", *command.split(), status=2)
    assert words in done.stderr and not done.stdout


@pytest.mark.parametrize("reason, link", [(EXEC, 2), (STOP, 4)])
def test_a_process_counts_once_across_execs_and_windows_and_its_rows_stand_together(reason, link):
    later = Script(3, start=20, fields=[(PID, 1), (LINK, link), (LINKED_STREAM, 1)])
    names = [
        Script(1).alloc(0, 1, "main").save("a.bin", end=10, reason=reason),
        Script(2, start=5).alloc(5, 2, "main").save("b.bin", end=30),
        later.alloc(20, 3, "main").save("c.bin", end=30),
    ]
    result = report(*names)
    assert result["totals"]["processes"] == 2
    assert [(row["pid"], row["peak_bytes"]) for row in result["processes"]] == [
        (1, 1),
        (1, 3),
        (2, 2),
    ]
    assert report(*names, "--from=0.015")["totals"]["processes"] == 2


def test_of_many_processes_the_summary_shows_the_largest_and_those_that_failed():
    names = [
        Script(pid, start=pid).alloc(pid, pid, "main").save(f"{pid}.bin", code=int(pid == 2))
        for pid in range(1, 10)
    ]
    result = report(*names, "--top=1")
    assert [row["pid"] for row in result["processes"]] == [2, 6, 7, 8, 9]
    assert "Leaks exceed the peak" in notices(result)
    assert "and 4 smaller" in run("mpreport", *names, "--top=1").stdout


def test_a_time_after_the_end_is_not_passed_off_as_an_empty_heap():
    name = Script().alloc(0, 9, "main").save("a.bin", end=1500)
    assert "the capture ends at 1.500 s" in notices(report("live", name, "--at=2"))
    assert notices(report("live", name, "--at=1.5")) == ""
    assert "after the capture's end at 1.500 s" in run("mpcat", name, "--from=14:00:00").stderr
    assert run("mpcat", name, "--from=1.5").stderr == ""
    assert "Ran " not in run("mpreport", name, "--from=2").stdout


def test_runs_that_a_glob_has_mixed_are_pointed_out_but_ranks_of_one_job_are_not():
    def second(start):
        script = Script(2, start=start, fields=[(ORIGIN, encoder.at(start))])
        return script.alloc(start, 9, "main").save("b.bin")

    first = Script().alloc(0, 9, "main").save("a.bin", end=100)
    assert "2 separate runs" in notices(report("peak", first, second(200)))
    assert notices(report("peak", first, second(50))) == ""


@pytest.mark.parametrize(
    "link, words",
    [(1, "the parent's file"), (3, "the earlier files"), (4, "began is not counted.")],
)
def test_a_late_start_asks_only_for_files_that_would_help(link, words):
    script = Script(fields=[(LINK, link), (LINKED_STREAM, 7)])
    assert words in notices(report("peak", script.alloc(0, 9, "main").save("a.bin")))


def test_a_missing_end_is_not_described_as_a_gap_and_an_unknown_pid_not_as_0():
    script = Script(fields=[(PID, 0)]).alloc(0, 9, "main")
    said = notices(report("leaks", script.save("a.bin", reason=0)))
    assert "Whatever the process did" in said and "The process did not exit" in said
    assert "gap" not in said


def test_a_culled_peak_is_called_a_lower_bound():
    name = Script(fields=[(MINIMUM_LIFETIME, 10**6)]).alloc(0, 9, "main").save("a.bin")
    assert run("mpreport", "peak", name).stdout.startswith("Peak heap  at least 9 B")


def test_the_view_may_follow_the_files_and_the_output_s_name_may_set_the_format():
    name = Script().alloc(0, 9, "main").save("a.bin")
    run("mpreport", name, "leaks", "-o", "out.folded")
    assert Path("out.folded").read_text() == "main 9\n"
    run("mpreport", name, "leaks", "--format=text", "-o", "out.html")
    assert Path("out.html").read_text().startswith("Leaked ")
    Script(2).alloc(0, 5, "main").save("leaks")
    assert report(name, "leaks")["totals"]["processes"] == 2
