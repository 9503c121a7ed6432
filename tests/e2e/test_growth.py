"""`growth` finds a leak wherever it hides, and nothing else."""
import itertools
import random

import pytest
from growth_rates import HELD_OUT, wrong_runs
from harness import run
from scripted import FLAGS, SAMPLE_INTERVAL, Script, ranking, report
from specimens import story

END, LATE_START, RSS = 2200, 0x008, 1


def growth(*args):
    return ranking("growth", *args, value="change")


def folded(*args):
    lines = run("mpreport", "growth", "--format=folded", *args).stdout.splitlines()
    return [line.rsplit(" ", 2)[0] for line in lines]


def serve(script, frames="main serve", start=0, end=END, size=8000):
    """Up to 40 buffers come and go."""
    choose = random.Random(script.pid)
    for time in range(start, end - 10, 10):
        for _ in range(choose.randrange(40)):
            script.alloc(time, size, frames, until=time + 10)
    return script


def leak(script, frames="main audit", start=0, end=END, size=100, **more):
    for time in range(start, end, 10):
        script.alloc(time, size, frames, **more)
    return script


@pytest.mark.timeout(900)
@pytest.mark.parametrize("leaks", [True, False], ids=["misses", "false_alarms"])
def test_it_is_wrong_in_under_two_percent_of_seeded_runs(leaks):
    wrong = wrong_runs(range(HELD_OUT, HELD_OUT + 500), leaks)
    assert len(wrong) < 10, "\n".join(wrong)


def test_traffic_through_the_same_helper_hides_no_leak():
    path = leak(serve(Script(), "main serve helper"), "main audit helper").save("a.bin", end=END)
    (row,) = report("growth", path)["rows"]
    assert (row["function"], row["change"], row["rises"]) == ("helper", 20_000, 20)
    assert folded(path) == ["main;audit;helper"]


def test_nor_does_traffic_through_the_same_stack():
    path = leak(serve(Script()), "main serve", size=2000).save("a.bin", end=END)
    assert folded(path) == ["main;serve"]


def test_a_long_teardown_is_not_watched():
    script = Script()
    for time in range(0, 1500, 10):
        script.alloc(time, 100, "main audit", until=1500 + time * 7 // 15)
    result = report("growth", script.save("a.bin", end=END))
    assert 1.45 < result["totals"]["after_time"] <= 1.5
    assert 13_500 <= result["totals"]["growth_bytes"] <= 14_000


def test_a_little_work_after_the_teardown_hides_no_leak():
    script = leak(Script(), end=1800, until=1850).alloc(2000, 100, "main farewell", until=2010)
    assert folded(script.save("a.bin", end=END)) == ["main;audit"]


def test_a_leak_that_stops_with_the_traffic_is_found_but_a_load_is_no_leak():
    assert folded(leak(serve(Script(), end=800), end=800).save("a.bin", end=END)) == ["main;audit"]
    loaded = leak(Script(), "main load", end=800).save("b.bin", end=END)
    assert growth(loaded) == []
    assert "most in load" in run("mpreport", "growth", loaded).stdout


def test_a_busy_start_before_quiet_traffic_is_no_growth():
    script = Script()
    for time in range(500):
        script.alloc(time, 1000, "main configure")
        for _ in range(60):
            script.alloc(time, 10, "main parse", until=time + 1)
    for time in range(500, END - 10, 10):
        script.alloc(time, 100, "main serve", until=time + 5)
    assert not growth(script.save("a.bin", end=END))


def test_a_leak_over_many_stacks_adds_up():
    script = serve(Script())
    for time in range(0, END, 10):
        script.alloc(time, 1000, f"main route:{time + 1} remember")
    assert growth(script.save("a.bin", end=END)) == [("remember", 200_000)]


def test_an_array_that_doubles_is_found():
    script = serve(Script())
    for time, until in itertools.pairwise([50, 100, 200, 400, 800, 1600, END]):
        script.alloc(time, time * 100, "main append", until=until)
    assert folded(script.save("a.bin", end=END)) == ["main;append"]


def test_workers_that_leak_and_are_replaced_are_found_but_one_short_job_is_not():
    master = serve(Script(pid=1)).save("master.bin", end=END)
    workers = []
    for pid, start in enumerate(range(0, 2000, 500), 2):
        script = leak(Script(pid, start), start=start, end=start + 500)
        workers.append(script.save(f"{pid}.bin", end=start + 500))
    assert folded(master, *workers) == ["main;audit"]
    assert report("growth", master, *workers)["totals"]["after_time"] > 1.9
    assert folded(master, workers[1]) == []


@pytest.mark.parametrize("end", [2200, 40_000])
def test_a_library_that_is_imported_for_most_of_the_run_is_set_apart(end):
    script = Script()
    frames = ["app.py:1", "/lib/importlib/_bootstrap.py:1", "/lib/site-packages/big.py:1"]
    for time in range(0, end - 400, 10):
        script.alloc(time, 1 << 20, frames)
    path = leak(script, "app.py:9", start=end - 400, end=end).save("a.bin", end=end)
    result = report("growth", path, "--max-leaked=4000")
    assert [(row["file"], row["line"]) for row in result["rows"]] == [("app.py", 9)]
    assert result["totals"]["growth_bytes"] == pytest.approx(4000, rel=0.15)
    assert result["totals"]["startup_bytes"] == (end - 400) // 10 << 20
    run("mpreport", "growth", path, "--max-leaked=3999", status=1)


@pytest.mark.parametrize("scan, search", [(450, 10), (10, 450)])
def test_waiting_for_the_profiler_at_the_end_hides_no_short_leak(scan, search):
    begin, longest_wait, shutdown = 1, 11, 1
    script = Script()
    frames = ["app.py:1", "/lib/importlib/_bootstrap.py:1", "/lib/site-packages/big.py:1"]
    for time in range(700):
        script.alloc(time, 1 << 16, frames)
    for time in range(700, 760):
        script.alloc(time, 1 << 16, "app.py:9")
    end = 760 + scan + search
    script.add("search", 760 + scan, begin, value=1)
    script.add("gauge", end, longest_wait, size=scan * 1_000_000)
    script.add("mark", end, shutdown)
    rows = report("growth", script.save("a.bin", end=end))["rows"]
    assert [(row["file"], row["line"]) for row in rows] == [("app.py", 9)]


def test_a_queue_that_falls_behind_is_found_though_its_blocks_all_leave():
    script, choose = Script(), random.Random(1)
    for time in range(0, END, 2):
        until = 2 * time + choose.randrange(1, 50)
        script.alloc(time, choose.randrange(2000), "main put", until=min(until, END))
    assert folded(script.save("a.bin", end=END)) == ["main;put"]


def test_rows_have_the_columns_of_the_first_release():
    path = leak(Script()).save("a.bin", end=END)
    header = run("mpreport", "growth", path, "--format=csv").stdout.splitlines()[0]
    assert header == "change,error,before,after,blocks_change,rises,line,module,file,function"
    totals = report("growth", path)["totals"]
    assert [totals[key] for key in ("before_time", "after_time")] == [0.1, 2.1]
    assert totals["growth_bytes"] == 20_000


def window(sampled=False, leaks=False):
    """A store that overwrites old values, of which the capture has not seen one allocated."""
    script = Script(fields=[(FLAGS, LATE_START), *[(SAMPLE_INTERVAL, 100)] * sampled])
    for time in range(0, END, 10):
        for old in range(5):
            script.alloc(time, 10_000, "main overwrite")
            if not sampled:
                script.add("free", time, story.FREE, address=16 * (5 * time + old + 1))
        script.add("gauge", time, RSS, size=(50 << 20) + leaks * time * 300)
    return (leak(script, size=3000) if leaks else script).save("a.bin", end=END)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("leaks", [False, True])
def test_replacing_older_blocks_is_not_growth(sampled, leaks):
    path = window(sampled, leaks)
    assert growth(path) == [("audit", 600_000)] * leaks
    assert report("growth", path)["totals"]["replaced_bytes"] == 10_000_000
    totals = report("leaks", path)["totals"]
    assert totals["leaked_bytes"] == 11_000_000 + leaks * 660_000
    assert totals["replaced_bytes"] == pytest.approx(11_000_000, rel=0.15)
    assert "replaced blocks from before the capture" in run("mpreport", "leaks", path).stdout


@pytest.mark.parametrize("leaks", [False, True])
def test_an_allocators_overhead_does_not_bear_out_a_stack_that_only_replaces(leaks):
    script = Script(fields=[(FLAGS, LATE_START)])
    for time in range(0, END, 10):
        for old, (size, frames) in enumerate([(10_000, "main value"), (200, "main key")] * 5):
            script.alloc(time, size, frames)
            script.add("free", time, story.FREE, address=16 * (10 * time + old + 1))
        script.add("gauge", time, RSS, size=(50 << 20) + time * (150 + 300 * leaks))
    path = (leak(script, size=3000) if leaks else script).save("a.bin", end=END)
    assert growth(path) == [("audit", 600_000)] * leaks


def test_a_window_that_frees_nothing_older_has_replaced_nothing():
    path = leak(Script(fields=[(FLAGS, LATE_START)])).save("a.bin", end=END)
    assert growth(path) == [("audit", 20_000)]
    assert "replaced_bytes" not in report("leaks", path)["totals"]


def test_a_run_that_is_too_short_gets_no_all_clear():
    path = Script().alloc(1, 100, "main").save("a.bin", end=5)
    assert "cannot tell" in run("mpreport", "growth", path).stdout


def test_a_budget_still_sees_the_peak():
    path = leak(Script().alloc(5, 1 << 20, "main spike", until=6)).save("a.bin", end=END)
    assert report("growth", path, "--max-peak=1M", status=1)["rows"]
    assert report("growth", path, "--max-peak=2M")["totals"]["budgets"] == "met"
