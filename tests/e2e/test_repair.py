"""mprepair keeps all that is intact, says what is not, and invents nothing."""
import os
import shutil
from pathlib import Path

import pytest
from harness import rows, run
from specimens import BATCH_EVENTS, BATCHES, batch, built, causes, checked, encoder, garbled
from specimens import hidden_tail, kept_blocks, killed, mutants, overwritten, records, saved
from specimens import snapshot, waiting

GOOD = built(index=True)
THIRD = batch(GOOD, 2)
DAMAGED = garbled(GOOD, THIRD.start + 100)


def events(name, status=0):
    found = [row for row in rows(name, status=status) if row["event"] != "gap"]
    return [(row["event"], row["address"], row["size"], row["function"]) for row in found]


def repaired(data, *flags):
    said = run("mprepair", *flags, saved("in.bin", data), "-fo", "fixed.bin").stdout
    assert Path("in.bin").read_bytes() == data
    run("mpcheck", "fixed.bin")
    run("mpreport", "fixed.bin")
    return " ".join(said.split())


def without_batches(*lost):
    whole = events(saved("good.bin", GOOD))
    size = len(whole) // BATCHES
    return [event for number, event in enumerate(whole) if number // size not in lost]


def zeroed(start, end):
    return overwritten(GOOD, start, bytes(end - start))


@pytest.mark.parametrize(
    "data, lost",
    [
        (GOOD[records(GOOD)[0].end :], []),
        (zeroed(0, records(GOOD)[0].end), []),
        (zeroed(0, batch(GOOD, 0).end), [0]),
        (zeroed(*records(GOOD, encoder.INDEX)[0][:2]), []),
        (DAMAGED, [2]),
        (GOOD[: THIRD.end] + GOOD[THIRD.start :], []),
        (GOOD[: THIRD.end + 9], [3, 4, 5]),
    ],
    ids=["no header", "zeroed header", "first chunk", "index", "two bits", "repeat", "cut"],
)
def test_damage_costs_only_the_records_that_it_touched_and_a_second_repair_nothing(data, lost):
    repaired(data)
    assert events("fixed.bin") == without_batches(*lost)
    first = Path("fixed.bin").read_bytes()
    repaired(first)
    assert Path("fixed.bin").read_bytes() == first


def test_it_says_what_it_kept_and_lost():
    said = repaired(DAMAGED)
    assert "kept: 1,000 events over 0.599 s" in said
    assert "lost: 200 events of process 1001, from 0.199 s to 0.300 s" in said
    assert "lost: nothing" in repaired(GOOD)
    assert repaired(DAMAGED, "-q") == ""


def test_the_gap_stays_on_record_and_reports_warn_of_it():
    repaired(DAMAGED)
    report = checked("--strict", "fixed.bin", status=1)
    assert causes(report) == {"gap"} and report["lost_events"] == BATCH_EVENTS
    assert [row["event"] for row in rows("fixed.bin")].count("gap") == 1
    leaks = run("mpreport", "leaks", "fixed.bin")
    assert "200 events" in leaks.stdout and "false" in leaks.stdout


def test_strict_fails_only_if_something_was_lost_and_still_writes():
    run("mprepair", "--strict", saved("a.bin", GOOD[:-1]), "-o", "whole.bin")
    run("mprepair", "--strict", saved("b.bin", DAMAGED), "-o", "part.bin", status=1)
    run("mpcheck", "whole.bin", "part.bin")


def test_truncate_stops_before_the_first_damage():
    said = repaired(garbled(DAMAGED, batch(GOOD, 4).start), "--truncate")
    assert events("fixed.bin") == without_batches(2, 3, 4, 5)
    assert "400 intact events" in said
    repaired(GOOD, "--truncate", "--strict")
    assert events("fixed.bin") == without_batches()


def test_truncate_also_stops_at_a_missing_record():
    repaired(GOOD[: THIRD.start] + GOOD[THIRD.end :], "--truncate")
    assert events("fixed.bin") == without_batches(2, 3, 4, 5)


@pytest.mark.parametrize(
    "data, flags",
    [(b"", []), (bytes(5000), []), (GOOD[:40], []), (garbled(GOOD, 20), ["--truncate"])],
    ids=["empty", "zeros", "torn header", "truncated to nothing"],
)
def test_nothing_to_salvage_writes_nothing(data, flags):
    done = run("mprepair", *flags, saved("a.bin", data), "-o", "fixed.bin", status=3)
    assert "nothing to salvage" in done.stderr and list(snapshot()) == ["a.bin"]


@pytest.mark.parametrize("blocks", [1, 100_000])
def test_an_orphaned_tail_gives_back_every_event_and_is_left_as_it_was(blocks):
    killed("a.bin", blocks)
    before = snapshot()
    assert "a.bin.tail" in run("mprepair", "--strict", "a.bin", "-o", "fixed.bin").stdout
    assert kept_blocks("fixed.bin") == blocks
    assert causes(checked("--strict", "--heap", "fixed.bin", status=0)) == {"killed?"}
    assert before.items() <= snapshot().items()


def test_a_tail_is_known_by_its_stream_when_the_file_header_is_damaged():
    whole = Path(killed("a.bin", 100)).read_bytes()
    run("mprepair", saved("a.bin", garbled(whole, 20)), "-o", "fixed.bin")
    assert kept_blocks("fixed.bin") == 100
    run("mprepair", "--truncate", saved("a.bin", whole + b"junk"), "-fo", "fixed.bin")
    assert kept_blocks("fixed.bin") < 100


@pytest.mark.parametrize("packer, name", [("gzip", "a.bin.gz"), ("zstd -q --rm", "a.bin.zst")])
def test_a_packed_capture_finds_its_tail_under_its_first_name(packer, name):
    assert os.system(f"{packer} {killed('a.bin', 100)}") == 0
    run("mprepair", name, "-o", "fixed.bin")
    assert kept_blocks("fixed.bin") == 100


def test_the_tail_of_a_running_process_is_left_to_it():
    with waiting("a.bin", 100):
        assert "still running" in run("mprepair", "a.bin", "-o", "fixed.bin").stdout
        assert kept_blocks("fixed.bin") == kept_blocks("a.bin")
    assert kept_blocks("a.bin") == 100


def test_events_folded_from_a_copied_tail_yield_to_the_finished_capture():
    with waiting("a.bin", 100):
        shutil.copy("a.bin", "early.bin")
        shutil.copy(hidden_tail("a.bin"), "early.bin.tail")
    run("mprepair", "early.bin", "-o", "fixed.bin")
    assert kept_blocks("fixed.bin") == 100
    assert rows("fixed.bin", "a.bin") == rows("a.bin")


def test_a_ruined_tail_costs_only_itself():
    killed("a.bin", 100)
    os.remove("a.bin.tail")
    saved("a.bin.tail", b"ruined" * 1000)
    assert "a.bin.tail" in run("mprepair", "a.bin", "-o", "fixed.bin").stdout
    run("mpcheck", "fixed.bin")


def test_the_tail_is_no_output():
    killed("a.bin", 1)
    assert "input" in run("mprepair", "a.bin", "-fo", "a.bin.tail", status=2).stderr


def test_the_report_keeps_out_of_a_piped_capture():
    done = run("mprepair", "-o", "-", input=DAMAGED, text=False)
    assert b"kept:" in done.stderr
    run("mpcheck", input=done.stdout, text=False)


def test_several_inputs_are_refused():
    assert "one capture" in run("mprepair", "a", "b", "-o", "c", status=2).stderr


@pytest.mark.parametrize("record", records(mutants.original()), ids=lambda record: record.start)
def test_whichever_record_is_lost_the_repair_passes_and_opens_in_a_report(record):
    """Which records are left is all that a repair depends on. format_sweeps.c tries every byte."""
    whole = mutants.original()
    damaged = garbled(whole, record.start)
    for data, flags in (damaged, []), (damaged, ["--truncate"]), (whole[: record.end - 1], []):
        done = run("mprepair", saved("a.bin", data), *flags, "-fo", "b.bin", status=None)
        if done.returncode:
            assert done.returncode == 3 and record.type in (encoder.FILE, encoder.STREAM)
        else:
            run("mpcheck", "b.bin")
            run("mpreport", "b.bin")
