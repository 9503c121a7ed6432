"""The program's descriptors are its own, and capture goes on whatever it does to ours."""
import signal
from pathlib import Path

import pytest
from harness import program, run
from hosts import (
    CAPTURE,
    FIRST,
    assert_readable_but_lossy,
    assert_whole,
    both_ways,
    count,
    dialogue,
    events,
    recorded,
    totals,
    unharmed,
)

HOST = program("host_descriptors")
ROUNDS = 150_000


@both_ways
@pytest.mark.parametrize("scenario, files", [("closes_all", 1), ("replaces_all", 2)])
def test_no_byte_of_ours_lands_in_its_files(way, scenario, files):
    unharmed(way, [HOST, scenario])
    assert Path("own.txt").read_bytes() == b"mine"
    assert_whole(files)
    assert count(FIRST) == 3 and totals()["allocated_blocks"] >= 3 * ROUNDS


@both_ways
def test_it_may_close_them_all_while_other_threads_write(way):
    unharmed(way, [HOST, "closes_among_threads"])
    assert_whole()
    assert count(FIRST) == 3


@both_ways
def test_we_never_take_a_standard_descriptor(way):
    unharmed(way, [HOST, "closes_standard_ones"])
    assert_whole(files=2)
    assert count(FIRST) == 3


def test_mprun_writes_for_a_process_with_no_descriptor_left():
    unharmed("mprun", [HOST, "has_none_left"])
    assert_whole()
    assert count(FIRST) == 3


def assert_the_gap_counts_what_is_missing():
    assert_readable_but_lossy()
    gaps = events("gap")
    assert {gap["kind"] for gap in gaps} == {"dropped"}
    kept = run("mpcat", "--format=csv", "--events=alloc,free", CAPTURE).stdout.count("\n") - 1
    lost = sum(gap["lost"] for gap in gaps)
    assert kept + lost == 8 * ROUNDS + 3
    assert count(FIRST) >= 2
    return lost


def test_with_nobody_to_write_events_are_counted_as_lost():
    unharmed("preload", [HOST, "has_none_left"])
    assert_the_gap_counts_what_is_missing()


@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL], ids=["stopped", "killed"])
def test_it_does_not_wait_for_an_mprun_that_cannot_write(blow):
    with dialogue(recorded("mprun", [HOST, "has_none_left"])) as talk:
        talk.reach("none left")
        talk.process.send_signal(blow)
        talk.resume()
        talk.reach("went on")
        talk.process.send_signal(signal.SIGCONT)
        status, _, said = talk.finish()
    lost = assert_the_gap_counts_what_is_missing()
    if blow == signal.SIGSTOP:
        assert status == 0 and f"{lost:,} events could not be recorded" in said
