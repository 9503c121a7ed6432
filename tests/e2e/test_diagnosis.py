"""mpcheck tells apart the things that happen to captures."""
import json
import os
import random
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, program, run, tool
from specimens import BATCH_EVENTS, BATCHES, batch, built, causes, checked, encoder, flipped
from specimens import garbled, generate, killed, on_small_disk, overwritten, records, saved, story
from specimens import waiting

GOOD = built()
THIRD = batch(GOOD, 2)
EVENTS = BATCHES * BATCH_EVENTS


def message(report):
    return " ".join(found["message"] + " " + found["advice"] for found in report["findings"])


def test_a_good_file_gets_one_line():
    done = run("mpcheck", "--strict", saved("a.bin", GOOD))
    assert done.stdout == "a.bin: valid: 1,200 events over 0.599 s in 1 process\n"
    assert done.stderr == ""


def test_json_has_exactly_the_documented_keys():
    assert checked(saved("a.bin", GOOD), status=0) == {
        "file": "a.bin",
        "verdict": "valid",
        "rule": None,
        "offset": None,
        "complete": True,
        "size": len(GOOD),
        "unreadable_bytes": 0,
        "streams": 1,
        "events": EVENTS,
        "lost_events": 0,
        "seconds": 0.599,
        "healable": True,
        "findings": [],
    }


def test_damage_is_reported_with_offset_rule_loss_cause_and_next_step():
    name = saved("a b.bin", garbled(GOOD, THIRD.start + 100))
    lines = run("mpcheck", name, status=3).stdout.splitlines()
    assert lines[0].startswith(f"a b.bin: corrupt at offset {THIRD.start}: ")
    assert lines[0].endswith("[record.payload-hash]")
    text = " ".join(" ".join(lines).split())
    assert "1,000 events over 0.599 s" in text
    assert "200 events of process 1001, from 0.199 s to 0.300 s" in text
    assert "mprepair 'a b.bin' -o fixed.bin" in text


@pytest.mark.parametrize("flags, step", [([], 3), (["--quick"], 29)])
def test_a_flip_anywhere_in_a_file_is_found_exactly(flags, step):
    data = built(batches=1, index=True)
    places = [(offset, offset % 8) for offset in range(0, len(data), step)]
    names = [saved(str(offset), flipped(data, offset, bit)) for offset, bit in places]
    reports = run("mpcheck", "--json", *flags, *names, status=3).stdout.splitlines()
    for (offset, bit), report in zip(places, map(json.loads, reports), strict=True):
        assert f"bit {bit} of the byte at offset {offset} " in message(report), report


def test_random_damage_always_gets_a_cause():
    chance, names = random.Random(3), []
    for number in range(500):
        data = GOOD
        for _ in range(chance.choice([1, 1, 3, 30])):
            start, size = chance.randrange(len(data)), chance.choice([1, 8, 72, 500])
            patch = chance.choice([b"", bytes(size), chance.randbytes(size), GOOD[8 : 8 + size]])
            data = data[:start] + patch + data[start + chance.choice([0, size]) :]
        names += [saved(str(number), data)] if data != GOOD else []
    reports = run("mpcheck", "--json", *names, status=None).stdout.splitlines()
    assert len(reports) == len(names)
    for report in map(json.loads, reports):
        assert report["verdict"] != "valid" and report["findings"], report


@pytest.mark.parametrize("first, second", [(100, 200), (10, 20), (10, 200)])
def test_two_flips_in_a_record_are_not_called_one(first, second):
    data = flipped(flipped(GOOD, THIRD.start + first), THIRD.start + second)
    assert causes(checked(saved("a.bin", data), status=3)) == {"flipped-bits?", "overwritten?"}


def test_each_kind_of_damage_in_one_file_is_named():
    data = overwritten(flipped(GOOD, batch(GOOD, 0).start + 99), THIRD.start + 80, bytes(512))
    report = checked(saved("a.bin", data[: batch(GOOD, 5).start + 90]), status=3)
    assert causes(report) >= {"flipped-bits", "zeros", "cut?"}
    assert report["events"] == 4 * BATCH_EVENTS and report["lost_events"] == BATCH_EVENTS
    assert not report["healable"]


def unfinished_by(writer):
    file = encoder.File(header=False)
    file.record(encoder.FILE, encoder.fields((1, writer)))
    return bytes(file.data)


DAMAGE = {
    "zeros at the end": (GOOD[: THIRD.start + 99] + bytes(9000), 1, {"zeros"}),
    "zeros that end inside a record": (
        GOOD[: THIRD.start + 99] + bytes(200),
        1,
        {"zeros?", "cut?", "killed?", "disk-full?"},
    ),
    "cut, from another writer": (unfinished_by("libmpfmt 1"), 1, {"cut?", "killed?"}),
    "only zeros": (bytes(9000), 1, {"zeros"}),
    "hole": (overwritten(GOOD, THIRD.start - 100, bytes(512)), 3, {"zeros"}),
    "long hole": (GOOD[: THIRD.start] + bytes(3 << 20) + GOOD[THIRD.end :], 3, {"zeros"}),
    "noise": (
        overwritten(GOOD, THIRD.start - 100, random.Random(1).randbytes(512)),
        3,
        {"overwritten"},
    ),
    "deleted bytes": (GOOD[: THIRD.end - 50] + GOOD[THIRD.end - 40 :], 3, {"missing-bytes"}),
    "lost start": (GOOD[THIRD.start - 33 :], 3, {"missing-bytes?", "overwritten?"}),
    "start at a record": (GOOD[THIRD.start :], 3, {"missing-bytes"}),
    "log line": (GOOD[: THIRD.start] + b"Listening\n" + GOOD[THIRD.start :], 3, {"stray-bytes"}),
    "banner": (b"Welcome!\n" + GOOD, 3, {"stray-bytes"}),
    "trailer": (GOOD + b"done\n", 3, {"stray-bytes"}),
    "long trailer": (GOOD + b"done\n" * 30, 3, {"stray-bytes?", "overwritten?"}),
    "missing record": (GOOD[: THIRD.start] + GOOD[THIRD.end :], 3, {"missing-records"}),
    "repeated record": (GOOD[: THIRD.end] + GOOD[THIRD.start :], 3, {"repeated-records"}),
    "to DOS": (GOOD.replace(b"\n", b"\r\n"), None, {"text-mode"}),
    "from DOS": (GOOD.replace(b"\r\n", b"\n"), None, {"text-mode"}),
    "seven bits": (bytes(byte & 127 for byte in GOOD), 4, {"text-mode"}),
    "decoded": (GOOD.decode(errors="replace").encode(), 4, {"text-mode"}),
    "UTF-16": (GOOD.decode("cp437").encode("utf-16"), 4, {"text-mode"}),
    "cut in a record": (GOOD[: THIRD.start + 99], 1, {"cut?", "killed?", "disk-full?"}),
    "cut between records": (GOOD[: THIRD.start], 1, {"cut?", "killed?"}),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_each_kind_of_damage_gets_its_own_cause(name):
    data, status, expected = DAMAGE[name]
    report = checked(saved("a.bin", data), status=status)
    assert report["verdict"] != "valid"
    assert causes(report) == expected
    assert all(found["advice"] for found in report["findings"])


@pytest.mark.parametrize("before, after", [(10, 20), (10, 100), (90, 70), (30, 1)])
def test_a_deletion_across_records_is_told_with_its_size(before, after):
    data = GOOD[: THIRD.start - before] + GOOD[THIRD.start + after :]
    (found,) = checked(saved("a.bin", data), status=3)["findings"][:1]
    assert (found["cause"], found["certain"]) == ("missing-bytes", True)
    assert f"lacks {before + after} B" in found["message"]


def test_the_advice_for_added_carriage_returns_gives_the_file_back():
    report = checked(saved("a b", GOOD.replace(b"\n", b"\r\n")), status=3)
    subprocess.run(report["findings"][0]["advice"].split("run: ")[1], shell=True, check=True)
    assert Path("fixed.bin").read_bytes() == GOOD
    assert report["events"] == 0 and "mprepair" not in run("mpcheck", "a b", status=3).stdout


def test_every_file_of_the_corpus_that_is_not_complete_gets_a_documented_cause():
    cases = generate.cases()
    names = [saved(name, case.data) for name, case in cases.items()]
    reports = run("mpcheck", "--json", *names, status=4).stdout.splitlines()
    manual = (ROOT / "docs/checking.md").read_text()
    for case, report in zip(cases.values(), map(json.loads, reports), strict=True):
        assert case.complete or report["findings"], report
        assert all(f"| `{found['cause']}` |" in manual for found in report["findings"])
    assert "breaks a rule" not in run("mpcheck", *names, status=4).stdout


def test_a_cut_merge_is_not_blamed_on_a_process():
    run("mpmerge", saved("a.bin", GOOD), "-o", "all.bin")
    os.truncate("all.bin", 3000)
    assert causes(checked("all.bin", status=1)) == {"cut"}


def test_a_payload_that_was_written_wrong_is_blamed_on_its_writer_and_needs_a_full_check():
    stream = story.Stream(encoder.File()).begin()
    stream.events(story.block(1), raw=b"\x01\x7f")
    stream.end()
    stream.file.seal()
    report = checked(saved("a.bin", stream.file.data), status=3)
    assert causes(report) == {"bad-writer"} and "corpus 1" in message(report)
    assert "hashes only" in run("mpcheck", "--quick", "a.bin").stdout


def test_a_newer_format_names_both_versions_and_the_writer():
    file = encoder.File(header=False)
    file.record(encoder.FILE, encoder.fields((1, "mprun 9.1\x1b[2J")), version=2)
    saved("a.bin", file.data)
    assert causes(checked("a.bin", status=4)) == {"newer-format"}
    for done in run("mpcheck", "a.bin", status=4), run("mpcat", "a.bin", status=4):
        (line,) = (done.stdout + done.stderr).splitlines()
        assert "version 2" in line and "version 1" in line and "mprun 9.1\\x1b[2J" in line


@pytest.mark.parametrize(
    "ending, cause, strict, words",
    [
        ((2, 9), "killed", 0, "SIGKILL"),
        ((0, 0), "killed?", 0, "process 1001"),
        ((4, 0), "stopped", 0, "stopped"),
        ((6, 0), "size-cap", 1, "size cap"),
        ((7, 28), "disk-full", 1, "No space left"),
        ((7, 27), "size-cap", 1, "ulimit -f"),
        ((7, 5), "write-error", 1, "Input/output error"),
    ],
)
def test_an_early_end_is_valid_and_explained(ending, cause, strict, words):
    report = checked(saved("a.bin", built(ending=ending)), status=0)
    assert causes(report) == {cause} and words in message(report)
    run("mpcheck", "--strict", "a.bin", status=strict)


def test_events_that_the_writer_dropped_are_shown_and_fail_only_a_strict_check():
    stream = story.Stream(encoder.File()).begin()
    stream.events([encoder.Event("gap", 5, 3, size=2 * encoder.TICK, value=17)])
    stream.end()
    stream.file.seal()
    report = checked(saved("a.bin", stream.file.data), status=0)
    assert causes(report) == {"gap"} and report["lost_events"] == 17
    run("mpcheck", "--strict", "a.bin", status=1)
    run("mpmerge", "--strict", "a.bin", "-o", "b.bin", status=1)


def test_a_live_capture_and_a_copy_of_it_are_told_apart():
    with waiting("a.bin", 10) as process:
        report = checked("a.bin", status=1)
        assert causes(report) == {"being-written"} and str(process.pid) in message(report)
        shutil.copy("a.bin", "copy.bin")
        assert "cut?" in causes(checked("copy.bin", status=1))
        assert "killed?" not in causes(checked("copy.bin", status=1))
    run("mpcheck", "--strict", "a.bin")


def test_a_killed_process_is_known_by_its_tail_and_every_tool_points_to_repair():
    report = checked(killed("a.bin", 1000), status=1)
    assert causes(report) == {"killed"} and "a.bin.tail" in message(report)
    assert "mprepair a.bin -o" in message(report)
    for command in ["mpcat"], ["mpreport"], ["mpmerge", "-o", "all.bin"]:
        (line,) = run(*command, "a.bin").stderr.splitlines()
        assert "a.bin.tail" in line and "mprepair a.bin -o" in line


def test_a_kill_under_mprun_leaves_a_valid_file_that_says_so():
    run("mprun", "-o", "a.bin", "--", "sh", "-c", "kill -KILL $$", status=-signal.SIGKILL)
    assert causes(checked("--strict", "a.bin", status=0)) == {"killed"}


def test_a_real_write_failure_is_named():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))

    run("mprun", "-o", "a.bin", "--", program("churn"), 1, 200_000, preexec_fn=limit, status=None)
    assert {"size-cap", "size-cap?"} & causes(checked("--strict", "a.bin", status=1))


def test_a_real_full_disk_is_named():
    script = '"$1" -o disk/a.bin -- "$2" 1 100000; cp disk/a.bin .'
    on_small_disk("200k", script, tool("mprun"), program("churn"))
    assert causes(checked("--strict", "a.bin", status=1)) == {"disk-full"}


def memray_file(*flags):
    if shutil.which("memray"):
        subprocess.run(["memray", "run", "-q", *flags, "-o", "out", "-c", "pass"], check=True)
        return "out"
    start = b"memray\0\x0c\0\0\0" + bytes(100)
    packer = ["cat"] if flags else ["lz4"]
    return saved("out", subprocess.run(packer, input=start, stdout=subprocess.PIPE).stdout)


def made_by(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    if subprocess.run([*command, "/bin/true"], capture_output=True).returncode:
        pytest.skip(f"{command[0]} cannot run here")
    (path,) = Path().iterdir()
    return path.name


def renamed_heaptrack_file():
    return Path(made_by("heaptrack")).rename("out")


def unpacked_heaptrack_file():
    unpacked = subprocess.run(["zstd", "-dc", made_by("heaptrack")], stdout=subprocess.PIPE)
    return saved("out", unpacked.stdout)


@pytest.mark.parametrize(
    "maker, make",
    [
        ("memray", memray_file),
        ("memray", lambda: memray_file("--no-compress")),
        ("heaptrack", lambda: made_by("heaptrack")),
        ("heaptrack", renamed_heaptrack_file),
        ("heaptrack", unpacked_heaptrack_file),
        ("massif", lambda: made_by("valgrind", "--tool=massif", "--massif-out-file=out")),
        ("perf", lambda: made_by("perf", "record", "-N", "-o", "out")),
    ],
)
def test_another_tools_file_is_named(maker, make):
    name = make()
    (line,) = run("mpcheck", name, status=4).stdout.splitlines()
    assert maker in line.removeprefix(str(name))
    for command in ["mpcat"], ["mpreport"], ["mpmerge", "-o", "b.bin"], ["mprepair", "-o", "b.bin"]:
        (line,) = run(*command, name, status=4).stderr.splitlines()
        assert maker in line.removeprefix(f"{command[0]}: {name}")
    assert not Path("b.bin").exists()


@pytest.mark.parametrize(
    "name, status, words",
    [
        ("missing", 2, "No such file"),
        ("folder", 2, "directory"),
        ("empty", 1, "empty"),
        ("text", 4, "not a capture"),
        ("program", 4, "mprun"),
    ],
)
def test_a_missing_empty_or_foreign_file_gets_one_line(name, status, words):
    os.mkdir("folder")
    saved("empty", b"")
    saved("text", b"hello\n")
    shutil.copy("/bin/true", "program")
    done = run("mpcheck", name, status=status)
    (line,) = (done.stdout + done.stderr).splitlines()
    assert f"{name}: " in line and words in line.split(f"{name}: ", 1)[1]


def test_every_file_is_checked_and_the_worst_sets_the_exit_status():
    names = [
        saved("bad", flipped(GOOD, 999)),
        "absent",
        saved("cut", GOOD[:999]),
        saved("ok", GOOD),
    ]
    lines = run("mpcheck", "--json", *names, status=3).stdout.splitlines()
    verdicts = [(report["file"], report["verdict"]) for report in map(json.loads, lines)]
    assert verdicts == list(zip(names, ["corrupt", "I/O error", "unfinished", "valid"]))
    last = run("mpcheck", *names, status=3).stdout.splitlines()[-1]
    assert last == "4 files: 1 valid, 1 unfinished, 1 corrupt, 1 not read"


def test_a_hostile_name_stays_text():
    name = saved(os.fsdecode(b'\x1b[31m"\n\xff.bin'), GOOD[: records(GOOD)[-1].start])
    text = run("mpcheck", name, status=1).stdout
    assert "\x1b" not in text and text.startswith('\\x1b[31m"\\n\\xff.bin: unfinished')
    assert checked(name, status=1)["file"] == '\x1b[31m"\n\\xff.bin'


def test_heap_check_finds_what_makes_no_sense_in_a_valid_file():
    stream = story.Stream(encoder.File()).begin()
    stream.stacks = {**story.STACKS, 99: []}
    twice = encoder.Event("alloc", 1, story.MALLOC, 0x1000, size=8, stack=1)
    unnamed = encoder.Event("alloc", 3, story.MALLOC, 0x3000, size=8, stack=99)
    stream.events([twice, twice, encoder.Event("free", 2, story.FREE, 0x2000), unnamed])
    stream.end()
    stream.file.seal()
    run("mpcheck", saved("a.bin", stream.file.data))
    heap = checked("--heap", "a.bin", status=3)["heap"]
    assert heap["unexpected"] == {"live_twice": 1, "free_of_nothing": 1, "undefined_stack": 1}
    text = run("mpcheck", "--heap", "a.bin", status=3).stdout
    assert "0x1000" in text and "0x2000" in text and "stack 99" in text


def test_heap_check_passes_a_real_capture_with_threads():
    run("mprun", "-o", "a.bin", "--", program("churn"), 4, 5000)
    assert "makes sense" in run("mpcheck", "--heap", "a.bin").stdout
