"""Spare memory over time and page by page, in captures whose every figure is known beforehand."""
import csv
import re

import pytest
from harness import run
from scripted import report
from test_resident_report import ABSENT, BASE, END, FILE, FREE, MALLOC, PAGE
from test_resident_report import RESIDENT, RESTART, Scanned

MIB, PAGES, RSS_ANON, STACK, BEGIN, IS_LAST = 2**20, 256, 2, 3, 1, 1


def freed(start, end, over=0, scans=True, search=None, file_mib=0):
    """64 MiB are freed from `start` on, under a small block, and stay in RAM."""
    script = Scanned().block(1, "keep", 64 * MIB + 16, 24)
    for i in range(64):
        script.block(1, "work", i * MIB + 16, MIB - 8)
        script.add("free", start + over * i // 64, FREE, address=BASE + i * MIB + 16)
    script.add("gauge", 2, RSS_ANON, size=64 * MIB, thread=0)
    script.add("gauge", 2, 1, size=64 * MIB + PAGE, thread=0)
    if search:
        script.add("search", search, BEGIN, value=IS_LAST)
    if scans:
        script.scan(2, (RESIDENT, 0, 64 * PAGES + 1), rss=64 * PAGES + 1, step=RESTART)
    if file_mib:
        mapped = {"address": BASE + 128 * MIB, "size": file_mib * MIB}
        script.scan(3, rss=0, end=None)
        script.add("region", 3, FILE, text="/data", thread=0, **mapped)
        script.add("pages", 3, RESIDENT, thread=0, **mapped)
        script.add("gauge", 3, 1, size=(64 + file_mib) * MIB + PAGE, thread=0)
        script.add("scan", 3, END, thread=0)
    return script.save("c.bin", end=end)


def divergence(path, *options):
    return report(path, *options)["totals"]["divergence"]


@pytest.mark.parametrize(
    "start, end, over, percent",
    [
        (2000, 10_000, 0, 80),
        (8800, 10_000, 0, 12),
        (9200, 10_000, 0, None),
        (100, 400, 0, None),  # too short to matter
        (3_500_000, 3_600_000, 0, 3),  # over a minute
        (3000, 10_000, 7000, None),  # a slow teardown
    ],
)
def test_rss_diverges_if_it_stays_far_above_the_heap(start, end, over, percent):
    said = divergence(freed(start, end, over))
    if percent:
        assert f"For {percent}% of the run" in said and "64.0 MiB that malloc_trim" in said
    else:
        assert said is None


@pytest.mark.parametrize("file_mib, blame", [(30, "the largest"), (100, "one"), (400, None)])
def test_the_allocator_gets_no_more_blame_than_its_share(file_mib, blame):
    said = re.search(r"For .*; (.*) cause is", divergence(freed(2000, 10_000, file_mib=file_mib)))
    assert (said and said[1]) == blame


def test_the_wait_for_the_search_at_the_exit_does_not_count():
    assert divergence(freed(1000, 1600))
    assert divergence(freed(1000, 1600, search=1010)) is None


def test_only_the_range_counts_and_no_scan_is_needed():
    assert divergence(freed(2000, 10_000), "--to=2s") is None
    assert "100% of the range" in divergence("c.bin", "--from=3s")
    assert "no scan" in divergence(freed(2000, 10_000, scans=False))
    found = report("fragmentation", "c.bin")
    assert "no scan" in found["notices"][0]
    assert (found["totals"]["pinned_bytes"], found["totals"]["remedy"]) == (None, None)


def test_the_default_moment_is_after_the_frees_and_at_chooses_another():
    found = report("fragmentation", freed(2000, 10_000))["totals"]
    assert found["time"] > 2 and found["remedy"] == "malloc_trim"
    assert (found["live_bytes"], found["returnable_bytes"]) == (24, 64 * MIB)
    assert report("fragmentation", "c.bin", "--at=1s")["totals"]["remedy"] == "none"


def test_frees_just_before_the_end_get_a_pointer_that_works():
    shown = run("mpreport", "fragmentation", freed(990, 1000)).stdout
    assert "None is needed" in shown
    (option,) = re.findall(r"--at=[\d.]+", shown)
    assert report("fragmentation", "c.bin", option)["totals"]["remedy"] == "malloc_trim"


def test_rss_above_the_peak_gets_a_pointer_that_works():
    script = Scanned().block(1, "a", 16, 24)
    script.scan(7, (RESIDENT, 0, 40 * PAGES), rss=40 * PAGES, step=RESTART)
    script.scan(9, (ABSENT, 1, 40 * PAGES - 1), rss=1)
    (option,) = re.findall(r"see mpreport fragmentation (\S+)", divergence(script.save("c.bin")))
    found = report("fragmentation", "c.bin", option)["totals"]
    assert found["returnable_bytes"] == 40 * MIB - PAGE


def test_a_page_is_shared_among_the_blocks_that_pin_it():
    script = Scanned().block(1, "a", 16, 1000).block(1, "b", 2048 + 16, 20)
    script.block(1, "b", 5 * PAGE + 16, 20)
    path = script.scan(2, (RESIDENT, 0, 8), rss=8, step=RESTART).save("c.bin")
    totals = report("fragmentation", path)["totals"]
    assert (totals["rounding_bytes"], totals["returnable_bytes"]) == (8 + 12 + 12, 6 * PAGE)
    table = run("mpreport", "fragmentation", path, "--format=csv").stdout.splitlines()
    between = 2048 - 1008
    assert [(row["function"], int(row["bytes"])) for row in csv.DictReader(table)] == [
        ("b", between // 2 + (PAGE - 2056 - 32) + (PAGE - 32)),
        ("a", 8 + between // 2),
    ]


def test_a_thread_arenas_heap_is_not_taken_for_a_stack():
    """The end of a nearly full heap below it looks like a guard."""
    heap, script = 2**40, Scanned()
    script.add("alloc", 1, MALLOC, "a", address=heap + 2256, size=24)
    script.add("alloc", 1, MALLOC, "a", address=heap + 9 * PAGE + 32, size=24)
    script.add("scan", 2, RESTART, thread=0)
    script.add("region", 2, STACK, address=heap, size=12 * PAGE, thread=0)
    script.add("pages", 2, RESIDENT, address=heap, size=12 * PAGE, thread=0)
    script.add("scan", 2, 2, thread=0)
    totals = report("resident", script.save("c.bin"))["totals"]
    assert (totals["returnable_bytes"], totals["arena_tops_bytes"]) == (8 * PAGE, 2 * PAGE)


def test_blocks_that_a_history_has_only_as_a_total_are_not_called_free():
    compacted, total, live = 5, 96, 1
    script = Scanned().block(1, "a", 16, 24)
    script.add("gap", 0, compacted, size=9 * 10**9, thread=0)
    script.scan(2, (RESIDENT, 0, 40 * PAGES), rss=40 * PAGES, step=RESTART)
    script.add(total, 5000, live, "b", address=MALLOC, size=32 * 9000, value=9000 << 16)
    script.scan(5500, rss=40 * PAGES)
    path = script.save("c.bin", end=9000)
    early, late = (report("fragmentation", path, f"--at={t}")["totals"] for t in (4, 6))
    assert (early["returnable_bytes"], late["returnable_bytes"]) == (40 * MIB - PAGE, None)


def test_other_formats_hold_the_pinned_bytes():
    path = freed(2000, 10_000)
    assert run("mpreport", "fragmentation", path, "--format=folded").stdout == "keep 4064\n"
    page = run("mpreport", "fragmentation", path, "--format=html").stdout
    assert '"name":"pinned"' in page and "Call malloc_trim(0)" in page
    assert (
        "about the heap" in run("mpreport", "fragmentation", path, "--memory=file", status=2).stderr
    )
