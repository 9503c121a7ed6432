"""Resident memory of real programs, from the scan to the report."""
import glob
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import HANG_SECONDS, LIBRARY, program, run, tool, wait_until
from hosts import need_namespaces, needs_root
from pytest import approx
from scripted import report

MIB = 2**20
RESIDENTS = program("residents")
LAUNCHERS = {
    "mprun": [tool("mprun"), "-q", "-o", "c.bin"],
    "preload": ["env", f"LD_PRELOAD={LIBRARY}", "MP_OUTPUT=c.bin"],
}
every_way = pytest.mark.parametrize(
    "way", ["mprun", "preload", "mprun old_kernel", "preload old_kernel"]
)
KERNELS = {
    "": [],
    "old_kernel": [RESIDENTS, "old_kernel"],
    "unnamed_guards": ["env", f"LD_PRELOAD={program('libunnamed_guards.so')}"],
}
needs_guard_bit = pytest.mark.skipif(
    tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 15),
    reason="needs a pagemap that shows guards, of Linux 6.15",
)
every_way_to_see_guards = pytest.mark.parametrize(
    "way",
    [
        "mprun",
        "preload",
        "mprun unnamed_guards",
        pytest.param("mprun old_kernel", marks=needs_guard_bit),
    ],
)


def command(*scenario, way="mprun", options=(), around=()):
    launcher, _, kernel = way.partition(" ")
    return [*around, *KERNELS[kernel], *LAUNCHERS[launcher], *options, RESIDENTS, *scenario]


def record(*scenario, **how):
    done = subprocess.run(command(*scenario, **how), capture_output=True, timeout=HANG_SECONDS)
    if done.returncode == 77:
        pytest.skip(done.stderr.decode())
    assert done.returncode == 0, done.stderr
    run("mpcheck", "--strict", *glob.glob("c*.bin"))
    return done.stdout


def resident(*args):
    return report("resident", *glob.glob("c*.bin"), "--by=function", *args)


def sites(found, value="bytes", table="rows"):
    return {row["function"]: row[value] for row in found[table]}


def causes(found):
    return {row["cause"]: row["bytes"] for row in found["causes"]}


def events(kinds, path="c.bin"):
    lines = run("mpcat", "--format=jsonl", f"--events={kinds}", path).stdout.splitlines()
    return [json.loads(line) for line in lines]


def about(mebibytes):
    return approx(mebibytes * MIB, rel=0.02, abs=64 * 1024)


@every_way
def test_peak_ranks_a_reservation_first_and_resident_what_was_written(way):
    record("reservation", way=way)
    assert report("peak", "c.bin")["rows"][0]["function"] == "reserve"
    found = resident()
    assert found["rows"][0]["function"] == "work" and sites(found)["work"] == about(200)
    assert sites(found)["reserve"] <= 2 * MIB
    assert sites(found, "requested")["reserve"] == 5120 * MIB
    assert sum(causes(found).values()) == approx(found["totals"]["rss"], rel=0.01)
    assert causes(found)["remainder"] < 2 * MIB
    assert found["totals"]["below_high_water"] < 2 * MIB
    assert "most in reserve" in report("c.bin")["totals"]["divergence"]


@every_way
def test_zero_pages_and_pages_given_back_are_not_resident_and_huge_ones_are(way):
    record("kinds_of_page", way=way)
    full, later = sites(resident("--at=full")), sites(resident("--at=given back"))
    assert full["only_read"] <= 2 * MIB and full["huge"] == about(16)
    assert (full["give_back"], later["give_back"]) == (about(40), about(10))
    assert sites(resident())["give_back"] == about(40)


@pytest.mark.skipif(len(Path("/proc/swaps").read_text().splitlines()) < 2, reason="no swap")
@every_way
def test_swapped_pages_are_shown_apart(way):
    record("swap", way=way)
    found = resident("--at=out")
    assert sites(found, "swapped")["give_back"] > 0
    assert sites(found, "swapped")["give_back"] + sites(found)["give_back"] == about(40)


@every_way_to_see_guards
def test_guard_pages_are_not_swap(way):
    record("guard_pages", way=way)
    found = resident()
    assert sites(found, table="mappings")["map"] == about(8)
    assert sites(found, "swapped", "mappings")["map"] == 0
    assert "swapped" not in {event["kind"] for event in events("pages")}


@every_way_to_see_guards
def test_a_stack_reaches_from_its_guard_page_to_the_end_of_its_mapping(way):
    record("guarded_stacks", way=way)
    found = causes(resident())
    assert found["stacks"] == about(64)
    assert found["freed"] == approx((6 + 8) * MIB, abs=MIB)


def test_a_stack_at_the_boundary_of_an_arena_is_told_from_an_arena():
    record("aligned_stack")
    found = causes(resident())
    assert (found["stacks"], found["freed"]) == (about(16), about(8))


def test_a_mapping_of_the_zero_device_is_anonymous():
    record("zero_device")
    assert [event["mapping"] for event in events("map")] == ["anonymous", "shared-anonymous"]
    assert not report("peak", "--memory=file", "c.bin")["rows"]
    found = resident()
    assert (causes(found)["anonymous"], causes(found)["shared"]) == (about(24), about(8))
    assert sum(row["bytes"] for row in found["mappings"]) == about(32)


def under_outer_proc():
    """LeakSanitizer, in a sanitized mprun, would itself take the wrong process from /proc."""
    return [*need_namespaces("--pid", "--fork"), "env", "LSAN_OPTIONS=detect_leaks=0"]


def assert_the_keeper_read_the_program(mebibytes):
    """Only the keeper's scans have no thread id. The process adds its own if the keeper lags."""
    assert {event["tid"] for event in events("scan") if event["kind"] == "end"} >= {0}
    assert resident()["totals"]["rss"] == approx((mebibytes + 4) * MIB, abs=4 * MIB)


@pytest.mark.parametrize("scenario", [["exec", "true"], ["headless"]], ids=" ".join)
def test_the_right_process_is_read_where_proc_is_of_an_outer_pid_namespace(scenario):
    record(*scenario, around=under_outer_proc())
    assert_the_keeper_read_the_program(40)


def test_mprun_stays_for_a_silent_process_where_proc_is_of_an_outer_pid_namespace():
    """It knows of such a process only by a lock on one of its own descriptors."""
    mprun = [*LAUNCHERS["mprun"], "grep", "-c", "mprun-presence", "/proc/self/maps"]
    assert subprocess.check_output([*under_outer_proc(), *mprun]) == b"1\n"


@needs_root
@pytest.mark.parametrize("groups", [350, 65536])
@pytest.mark.parametrize("way", ["mprun", "preload"])
def test_rss_is_read_for_a_user_in_many_groups(way, groups):
    record("exec", "true", way=way, around=[RESIDENTS, "in_groups", str(groups)])
    assert sites(resident())["work"] == about(40)
    assert resident()["totals"]["rss"] == approx(44 * MIB, abs=4 * MIB)


def test_reserved_huge_pages_count_though_rss_leaves_them_out():
    record("hugetlb")
    assert causes(resident())["anonymous"] == about(8)


@pytest.mark.parametrize(
    "scenario, cause, size, words",
    [
        (["file", "big\tdata"], "files", 64, "file mappings"),
        (["shared"], "shared", 80, "mostly /memfd:table"),
        (["anonymous"], "anonymous", 64, "anonymous mappings"),
        (["statics"], "static", 64, "static data"),
        (["stack"], "stacks", 64, "stacks"),
        (["fragmentation"], "freed", 84, "freed memory that the allocator keeps"),
    ],
)
def test_rss_outside_the_heap_is_put_down_to_its_cause(scenario, cause, size, words):
    record(*scenario)
    found = resident()
    assert found["causes"][0]["cause"] == cause
    assert causes(found)[cause] == approx(size * MIB, rel=0.1)
    assert words in report("c.bin")["totals"]["divergence"]
    if cause == "files":
        assert (found["files"][0]["name"], found["files"][0]["bytes"]) == (
            os.path.abspath(scenario[1]),
            about(64),
        )
    if cause == "anonymous":
        assert sites(found, table="mappings")["map"] == about(64)


@pytest.mark.parametrize("way", ["mprun", "preload"])
def test_the_profilers_memory_is_not_taken_for_the_allocators(way):
    record("many_blocks", way=way)
    found = resident()
    assert report("c.bin")["totals"]["divergence"] is None
    assert sites(found)["small"] == about(64)
    assert causes(found)["profiler"] > MIB > 2 * causes(found)["freed"]
    assert not [row for row in found["files"] if "libmpcapture" in row["name"]]
    gauges = {event["kind"]: event["size"] for event in events("gauge")}
    assert gauges["profiler"] == approx(causes(resident())["profiler"], rel=0.5)


@pytest.mark.parametrize("option", ["--sample=64K", "--min-lifetime=1h"])
def test_blocks_that_were_not_recorded_are_not_called_freed(option):
    record("many_blocks", options=[option])
    found = causes(resident())
    assert "freed" not in found
    assert found.get("blocks", 0) + found.get("untracked", 0) == approx(64 * MIB, rel=0.05)
    if "sample" in option:
        row = resident()["rows"][0]
        assert abs(row["bytes"] - 64 * MIB) < 3 * row["error"] < 32 * MIB


@pytest.mark.parametrize("way", ["mprun", "preload"])
def test_a_program_that_grows_until_it_is_killed_has_a_useful_last_scan(way):
    def seen():
        done = run("mpreport", "resident", "c.bin", "--by=function", "--format=json", status=None)
        return done.returncode == 0 and sites(json.loads(done.stdout)).get("work", 0)

    with subprocess.Popen(command("growth", way=way)) as process:
        try:
            wait_until(lambda: seen() > 90 * MIB)
        finally:
            os.kill(events("start")[0]["pid"], signal.SIGKILL)
            process.wait(HANG_SECONDS)
    assert sites(resident())["work"] > 90 * MIB


def test_the_peak_of_a_killed_program_has_the_rise_that_no_reading_saw():
    subprocess.run(command("killed"), timeout=HANG_SECONDS)
    assert report("c.bin")["totals"]["peak_rss"] == approx(102 * MIB, rel=0.05)


def test_a_killed_program_is_not_given_the_peak_of_its_child():
    subprocess.run(command("killed", "after a child"), timeout=HANG_SECONDS)
    assert report("c.bin")["totals"]["peak_rss"] < 110 * MIB


@pytest.mark.parametrize("way", ["mprun", "mprun old_kernel", "preload"])
def test_pages_that_workers_share_count_once(way):
    record("workers", way=way)
    for found in resident("--at=all"), resident():
        assert sites(found)["work"] == about(48) and sites(found, "requested")["work"] == 48 * MIB
        assert sites(found)["own"] == approx(24 * MIB, rel=0.05)
    found = resident("--at=all")
    totals = found["totals"]
    assert totals["scanned_processes"] == 4 and totals["rss"] > 4 * 48 * MIB
    assert totals["total_bytes"] == approx(totals["pss"], rel=0.5)
    assert "(PSS, an estimate)" in run("mpreport", "resident", *glob.glob("c*.bin")).stdout


def test_pages_count_once_also_if_the_workers_forked_before_the_window():
    record("workers", options=["--paused"])
    totals = resident("--at=all")["totals"]
    assert totals["scanned_processes"] == 4 and totals["rss"] > 4 * 48 * MIB
    assert totals["total_bytes"] == approx(totals["pss"], rel=0.5)


@every_way
def test_a_large_picture_is_whole_and_later_scans_store_only_changes(way):
    assert record("checkers", way=way) == b"3\n"
    assert sites(resident("--at=first"), table="mappings")["map"] == 32 * MIB
    kinds = [event["event"] for event in events("pages,mark")]
    assert kinds.index("mark") > 8192 and len(kinds) - kinds.index("mark") < 500


@every_way
def test_pages_that_the_kernel_is_moving_stay_resident(way):
    block = int(record("moving", way=way))
    changes = [event for event in events("pages") if event["kind"] != "resident"]
    assert not [event for event in changes if 0 <= int(event["address"], 16) - block < 8 * MIB]
    assert sites(resident())["huge"] == 8 * MIB


def test_the_process_scans_itself_while_the_keeper_is_stopped():
    record("takeover")
    assert len({event["tid"] for event in events("scan") if event["kind"] == "restart"}) == 2
    for mark, size in ("kept", 40), ("alone", 0), ("kept again", 10):
        assert sites(resident(f"--at={mark}"))["give_back"] == about(size)


def test_a_process_whose_main_thread_has_ended_is_still_scanned():
    record("headless")
    assert sites(resident())["work"] == about(40)


@pytest.mark.parametrize("way", ["mprun", "preload"])
def test_a_program_is_scanned_before_its_exec(way):
    record("exec", "true", way=way)
    assert sites(resident())["work"] == about(40)


@pytest.mark.parametrize("way", ["mprun", "preload"])
def test_a_large_block_is_scanned_before_its_free_lowers_rss(way):
    record("spike", way=way)
    assert sites(resident())["work"] == about(100)


def test_the_tree_and_folded_stacks_take_the_measure():
    record("kinds_of_page")
    folded = run("mpreport", "tree", "--measure=resident", "--format=folded", "c.bin").stdout
    assert folded == run("mpreport", "resident", "--format=folded", "c.bin").stdout
    weights = {
        line.split(";")[-1].split()[0]: int(line.split()[-1]) for line in folded.splitlines()
    }
    assert weights["give_back"] == about(40)
    tree = report("tree", "--measure=resident", "--at=given back", "c.bin")
    assert sites(tree)["give_back"] == about(10)


def test_no_resident_records_no_scan_and_reports_say_so():
    record("anonymous", options=["--no-resident"])
    assert not events("scan,region,pages")
    assert "--no-resident" in run("mpreport", "resident", "c.bin").stdout
    assert "no scan" in report("c.bin")["totals"]["divergence"]
