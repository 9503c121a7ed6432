"""mpmerge joins and cuts captures."""
import os
import resource
from collections import Counter
from pathlib import Path

import pytest
from harness import program, rows, run
from specimens import BATCH_EVENTS, batch, built, checked, encoder, garbled, generate
from specimens import records, saved, story

A, B = built(), built(id=0xB2, batches=2, fields=[(1, 1002)])


def folded(view, *args):
    return sorted(run("mpreport", view, "--format=folded", *args).stdout.splitlines())


def total(view, *args):
    return sum(int(line.rsplit(" ", 1)[1]) for line in folded(view, *args))


def test_a_merge_reads_as_its_inputs_do_in_any_order():
    done = run("mpmerge", saved("a.bin", A), saved("b.bin", B), "-o", "ab.bin")
    assert done.stdout + done.stderr == ""
    assert "2 streams from 2 files" in run("mpmerge", "-v", "b.bin", "a.bin", "-o", "ba.bin").stderr
    assert Path("ab.bin").read_bytes() == Path("ba.bin").read_bytes()
    assert rows("ab.bin") == rows("a.bin", "b.bin")
    run("mpcheck", "--strict", "--heap", "ab.bin")


def test_two_thousand_inputs_with_corrupt_ones_need_few_descriptors():
    names = []
    for number in range(2000):
        stream = story.Stream(encoder.File(), id=number + 1, rank=number).begin()
        stream.events(story.block(1))
        damage = stream.file.last + 80
        stream.events(story.block(3))
        stream.end()
        stream.file.seal()
        data = bytes(stream.file.data)
        names.append(saved(f"{number}.bin", data if number % 100 else garbled(data, damage)))

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    done = run("mpmerge", *names, "-o", "all.bin", preexec_fn=limit, status=3)
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == names[::100]
    report = checked("all.bin", status=0)
    assert (report["streams"], report["events"], report["lost_events"]) == (2000, 7960, 40)


def test_equal_pids_and_addresses_on_several_hosts_stay_apart():
    names = [saved(f"{n}.bin", built(id=n, fields=[(7, f"node{n}")])) for n in (1, 2, 3)]
    run("mpmerge", *names, "-o", "all.bin")
    streams = Counter((row["pid"], row["stream"]) for row in rows("all.bin"))
    assert streams == {("1001", stream): len(rows(names[0])) for stream in "123"}
    assert total("leaks", "all.bin") == 3 * total("leaks", names[0]) > 0
    run("mpcheck", "--heap", "all.bin")


def test_a_whole_copy_fills_the_gap_of_a_damaged_one():
    one, other = garbled(A, batch(A, 1).end - 1), garbled(A, batch(A, 4).end - 1)
    run("mpmerge", saved("1.bin", one), saved("2.bin", other), "-o", "all.bin")
    run("mpcheck", "--strict", "all.bin")
    assert rows("all.bin") == rows(saved("a.bin", A))


def test_an_unfinished_input_gets_one_line_and_fails_only_when_strict():
    saved("cut.bin", A[: batch(A, 2).start + 5])
    (line,) = run("mpmerge", "cut.bin", saved("b.bin", B), "-o", "all.bin").stderr.splitlines()
    assert line.startswith("mpmerge: cut.bin: unfinished")
    assert checked("all.bin", status=0)["events"] == 4 * BATCH_EVENTS
    run("mpmerge", "--strict", "cut.bin", "-o", "strict.bin", status=1)


def test_every_input_that_cannot_be_used_is_named_and_nothing_is_written():
    names = ["absent", saved("a.bin", A), saved("notes", b"hello")]
    done = run("mpmerge", *names, "-o", "all.bin", status=4)
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == ["absent", "notes"]
    assert sorted(os.listdir()) == ["a.bin", "notes"]


def test_each_codec_keeps_the_events():
    run("mprun", "-o", "a.bin", "--", program("churn"), 1, 5000)
    expected, sizes = rows("a.bin"), []
    for codec in "none", "lz4", "zstd", "zlib":
        run("mpmerge", "a.bin", f"--compress={codec}", "-o", codec)
        run("mpcheck", "--strict", codec)
        assert rows(codec) == expected
        sizes.append(os.path.getsize(codec))
    assert sizes[0] > sizes[1] > sizes[2]


def test_records_are_copied_as_they_are_by_default():
    run("mpmerge", saved("a.bin", A), "-o", "all.bin")
    merged = Path("all.bin").read_bytes()
    assert all(A[start:end] in merged for start, end, *_ in records(A, encoder.EVENTS))


def test_a_cut_around_the_peak_reports_the_same_peak():
    run("mpmerge", saved("a.bin", A), "--from=550ms", "--to=0.6", "--parity=0", "-o", "cut.bin")
    run("mpcheck", "--strict", "--heap", "cut.bin")
    assert folded("peak", "cut.bin") == folded("peak", "a.bin") != []
    assert os.path.getsize("cut.bin") < len(A) / 4
    times = [row["time"] for row in rows("cut.bin")]
    assert times == [row["time"] for row in rows("a.bin", "--from=550ms", "--to=0.6")]


def test_a_cut_of_a_real_capture_keeps_names_and_peak():
    run("mprun", "-o", "a.bin", "--", program("churn"), 2, 20_000)
    times = [row["time"] for row in rows("a.bin")]
    since = f"--from={times[len(times) // 2]}"
    run("mpmerge", "a.bin", since, "-o", "cut.bin")
    assert folded("peak", "cut.bin") == folded("peak", "a.bin", since) != []


def test_a_cut_still_says_how_many_processes_are_missing():
    saved("a.bin", generate.cases()["good-missing-streams"].data)
    run("mpmerge", "a.bin", "--from=1ms", "-o", "cut.bin")
    said = run("mpcheck", "--strict", "cut.bin", status=1).stdout
    assert [line for line in said.splitlines() if "lost:" in line] == [
        "  lost:  every event of 2 processes"
    ]


def test_pid_keeps_only_those_processes():
    saved("c.bin", built(id=0xC3, batches=1, fields=[(1, 1003)]))
    run("mpmerge", saved("a.bin", A), saved("b.bin", B), "c.bin", "-o", "all.bin")
    for flags in ["--pid=1002,1003"], ["--pid", "1003", "--pid", "1002"]:
        run("mpmerge", "all.bin", *flags, "-fo", "cut.bin")
        assert {row["pid"] for row in rows("cut.bin")} == {"1002", "1003"}
        assert folded("leaks", "cut.bin") == folded("leaks", "b.bin", "c.bin")


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--compress=xz", "lz4, zstd, zlib or none"),
        ("--parity=101", "a whole percent up to 100"),
        ("--pid=7", "no process in the input has pid 7"),
        ("--pid=1001,", "is not an id"),
        ("--pid=-1", "is not an id"),
        ("--pid=4294968297", "is not an id"),
        ("--from=soon", "'soon' is no time"),
        ("--from=2 --to=1", "later"),
        ("--from=1 --to=1", "earlier"),
        ("--sysroot=.", "for --embed-symbols and --redact"),
        ("--embed-symbols --debug-dir=absent", "absent: No such file"),
        ("--from=1h", "between 0.000 and 0.599"),
        ("--from", "--from needs a value"),
        ("--strict=yes", "--strict takes no value"),
        ("--frobnicate", "unknown option --frobnicate"),
        ("--f=1", "--f is short for several options"),
        ("--to=1 -xf", "unknown option -x"),
    ],
)
def test_a_wrong_request_gets_one_line_and_no_file(flags, words):
    done = run("mpmerge", saved("a.bin", A), "-o", "out.bin", *flags.split(), status=2)
    (line,) = done.stderr.splitlines()
    assert words in line and os.listdir() == ["a.bin"]
