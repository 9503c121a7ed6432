"""What mpreport makes of scans whose every page is known beforehand."""
import pytest
from harness import run
from scripted import FLAGS, Script, report

PAGE, BASE = 4096, 0x10_0000
BEGIN, END, RESTART = 1, 2, 3
HEAP, FILE = 2, 4
ABSENT, RESIDENT, SWAPPED, SHARED = 1, 2, 3, 4
MALLOC, FREE, RSS, RSS_ANON, RSS_PEAK, DROPPED = 1, 10, 1, 2, 6, 3
LINK, LINKED_STREAM, FORK_TOKEN, FORK = 11, 12, 13, 1


class Scanned(Script):
    def block(self, time, site, offset, size):
        self.add("alloc", time, MALLOC, site, address=BASE + offset, size=size)
        return self

    def scan(self, time, *runs, rss, step=BEGIN, end=0, scanner=0, region=(HEAP, None)):
        """A run is a state, a first page and a count. With `end` None, the scan has no end."""
        self.add("scan", time, step, thread=scanner)
        if step == RESTART:
            whole = {"address": BASE, "size": 20_000 * PAGE}
            self.add("region", time, region[0], text=region[1], thread=scanner, **whole)
        for state, first, count in runs:
            pages = {"address": BASE + first * PAGE, "size": count * PAGE}
            self.add("pages", time, state, thread=scanner, **pages)
        if end is not None:
            self.add("gauge", time + end, RSS, size=rss * PAGE, thread=0)
            self.add("scan", time + end, END, thread=scanner)
        return self


def resident(*args):
    found = report("resident", *args)
    found["sites"] = {row["function"]: row["bytes"] for row in found["rows"]}
    found["by_cause"] = {row["cause"]: row["bytes"] for row in found["causes"]}
    return found


def test_a_page_is_split_by_overlap_and_the_whole_rss_is_accounted_for():
    script = Scanned().block(1, "a", 0, 1000).block(1, "b", 1016, 2 * PAGE)
    script.add("gauge", 1, RSS_PEAK, size=9 * PAGE, thread=0)
    script.scan(2, (RESIDENT, 0, 1), (SWAPPED, 1, 1), (RESIDENT, 5, 1), rss=3, step=RESTART)
    found = resident(script.save("c.bin"))
    assert found["sites"] == {"a": 1000, "b": PAGE - 1016}
    assert (found["rows"][0]["requested"], found["rows"][0]["swapped"]) == (2 * PAGE, PAGE)
    assert found["by_cause"] == dict(blocks=PAGE - 16, overhead=16, freed=PAGE, remainder=PAGE)
    assert found["totals"]["below_high_water"] == 6 * PAGE


def test_the_timeline_has_a_peak_that_fell_between_two_readings():
    script = Scanned().block(1, "a", 0, 1000)
    for time, rss, mark in (1, 5, 5), (15, 6, 90), (25, 7, 90):
        script.add("gauge", time, RSS, size=rss * PAGE, thread=0)
        script.add("gauge", time, RSS_PEAK, size=mark * PAGE, thread=0)
    rows = report("timeline", "--interval=10ms", script.save("c.bin", end=29))["rows"]
    assert [row["rss"] // PAGE for row in rows] == [5, 90, 7]


def rise_and_fall():
    script = Scanned().block(1, "a", 0, 100 * PAGE)
    script.scan(10, (RESIDENT, 0, 10), rss=10, step=RESTART, scanner=7)
    script.scan(20, (RESIDENT, 10, 40), rss=50, scanner=7)
    script.scan(25, (RESIDENT, 50, 50), rss=100, scanner=7, end=None)
    script.scan(27, (RESIDENT, 50, 50), rss=100, scanner=0)
    script.scan(30, (ABSENT, 5, 20), rss=30, scanner=7, end=5)
    return script.scan(40, (RESIDENT, 90, 1), rss=31, scanner=7).save("c.bin", end=50)


def test_the_highest_scan_or_the_last_by_a_time_is_used_and_no_unfinished_or_foreign_one():
    path = rise_and_fall()
    for options, pages in [
        ([], 50),
        (["--at=19ms"], 10),
        (["--at=34ms"], 50),
        (["--at=50ms"], 31),
        (["--to=20ms"], 10),
        (["--from=21ms"], 31),
        (["--from=45ms"], 31),
    ]:
        assert resident(path, *options)["sites"] == {"a": pages * PAGE}, options
    assert "no scan" in " ".join(resident(path, "--at=5ms")["notices"])


def test_diff_compares_what_was_resident_at_two_times():
    command = "diff", rise_and_fall(), "--measure=resident"
    (row,) = report(*command, "--at=19ms", "--at=50ms")["rows"]
    assert (row["before"], row["after"]) == (10 * PAGE, 31 * PAGE)
    early = report(*command, "--at=5ms", "--at=20ms")
    assert early["totals"]["change_bytes"] == 50 * PAGE
    assert "no scan of resident pages at 0.005 s" in early["notices"][0]


def test_an_excerpt_keeps_the_picture_and_a_scan_that_it_cuts():
    run("mpmerge", rise_and_fall(), "--from=33ms", "-o", "cut.bin")
    assert resident("cut.bin")["sites"] == {"a": 50 * PAGE}
    assert resident("cut.bin", "--at=40ms")["sites"] == {"a": 31 * PAGE}


def test_a_large_block_freed_during_a_scan_keeps_its_pages():
    script = Scanned().block(1, "a", 0, 100 * PAGE)
    script.add("free", 3, FREE, address=BASE)
    script.scan(2, (RESIDENT, 0, 100), rss=100, step=RESTART, end=2)
    assert resident(script.save("c.bin"))["sites"] == {"a": 100 * PAGE}


def test_a_gap_casts_doubt_until_a_restart_even_through_an_excerpt():
    script = Scanned().scan(1, (RESIDENT, 0, 1), rss=1, step=RESTART)
    script.add("gap", 2, DROPPED, value=5)
    script.scan(3, rss=1).scan(9, (RESIDENT, 0, 1), rss=1, step=RESTART)
    run("mpmerge", script.save("c.bin"), "--from=5ms", "-o", "cut.bin")
    for path in "c.bin", "cut.bin":
        doubts = ["may be wrong" in str(resident(path, f"--at={t}ms")["notices"]) for t in (6, 9)]
        assert doubts == [True, False]
    assert "untracked" in resident("c.bin", "--at=9ms")["by_cause"]


def test_unrelated_processes_share_a_files_pages_but_not_an_address():
    for region, pages in ((FILE, "/lib/x.so"), 15), ((HEAP, None), 20):
        for pid, first in (1, 0), (2, 5):
            script = Scanned(pid).scan(
                pid, (SHARED, first, 10), rss=10, step=RESTART, region=region
            )
            script.save(f"{pid}.bin", end=9)
        assert resident("1.bin", "2.bin")["totals"]["total_bytes"] == pages * PAGE


def test_long_after_the_last_scan_the_blocks_are_those_of_the_time_asked():
    script = Scanned().block(1, "a", 0, PAGE).scan(2, (RESIDENT, 0, 1), rss=1, step=RESTART)
    script.add("free", 3, FREE, address=BASE)
    path = script.block(4, "b", 0, PAGE).save("c.bin", end=9000)
    assert resident(path, "--at=5s")["sites"] == {"b": PAGE}


def test_a_scan_from_before_a_fork_does_not_count_the_childs_pages_twice():
    parent = Scanned(1).block(1, "a", 0, 10 * PAGE)
    parent.scan(2, (RESIDENT, 0, 10), rss=10, step=RESTART).add("fork", 3, value=1)
    child = Scanned(2, start=4, fields=[(LINK, FORK), (LINKED_STREAM, 1), (FORK_TOKEN, 1)])
    child.scan(5, (SHARED, 0, 10), (RESIDENT, 20, 5), rss=15, step=RESTART)
    found = resident(parent.save("1.bin", end=9), child.save("2.bin", end=9))
    assert found["sites"] == {"a": 10 * PAGE}
    assert (found["totals"]["total_bytes"], found["totals"]["rss"]) == (15 * PAGE, 25 * PAGE)


def test_a_scan_while_a_child_waits_for_its_last_search_does_not_displace_the_highest():
    parent = Scanned(1).scan(2, (RESIDENT, 0, 1000), rss=1000, step=RESTART)
    parent.add("fork", 3, value=1)
    child = Scanned(2, start=4, fields=[(LINK, FORK), (LINKED_STREAM, 1), (FORK_TOKEN, 1)])
    child.scan(5, (SHARED, 0, 1000), (RESIDENT, 2000, 1000), rss=2000, step=RESTART)
    child.add("search", 6, BEGIN, value=1)
    parent.scan(7, (SHARED, 0, 1000), (RESIDENT, 1000, 40), rss=1040)
    found = resident(parent.save("1.bin", end=9), child.save("2.bin", end=9))
    assert found["totals"]["scan_time"] == 0.005


def test_workers_that_forked_before_the_recording_began_still_share_their_pages():
    def total(flags):
        workers = [Scanned(pid, fields=[(FLAGS, flags)]) for pid in (1, 2, 3)]
        for worker in workers:
            worker.scan(2, (SHARED, 0, 30), (RESIDENT, 30, 1), rss=31, step=RESTART)
        names = [worker.save(f"{worker.pid}.bin", end=9) for worker in workers]
        return sum(resident(*names)["by_cause"].values()) // PAGE

    late_start = 0x008
    assert (total(late_start), total(0)) == (33, 93)


@pytest.mark.parametrize("pages, words", [(5000, None), (10240, "40.0 MiB above the peak heap")])
def test_a_file_that_ranks_share_counts_once_in_the_divergence(pages, words):
    ranks = [Scanned(pid) for pid in (1, 2, 3)]
    for rank in ranks:
        rank.scan(2, (SHARED, 0, pages), rss=pages, step=RESTART, region=(FILE, "/model"))
    said = report(*(rank.save(f"{rank.pid}.bin", end=9) for rank in ranks))["totals"]["divergence"]
    assert words in said if words else said is None


def test_a_peak_that_goes_between_a_reading_and_its_scan_still_fails_a_budget():
    script = Scanned().block(1, "a", 0, PAGE)
    for time, pages, mark in (1, 100, 100), (5, 14_000, 17_000):
        for gauge, size in (RSS, pages), (RSS_ANON, pages), (RSS_PEAK, mark):
            script.add("gauge", time, gauge, size=size * PAGE, thread=0)
    path = script.scan(5, (RESIDENT, 0, 1), rss=14_000, step=RESTART).save("c.bin", end=9)
    assert "that no hook saw" in run("mpreport", "--max-peak=55M", path, status=1).stderr
    run("mpreport", "--max-peak=70M", path)
