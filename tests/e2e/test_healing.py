"""What the tools finish has parity, and every tool gives back all that damage took."""
import json
import os
import random
import resource
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from agreement import CASES, assert_mpcat_agrees, assert_mpcheck_agrees
from harness import ROOT, program, rows, run, tool, wait_until
from specimens import batch, built, checked, encoder, flipped, garbled, killed, overwritten
from specimens import records, saved, story

import foreign  # isort: skip  (specimens has put the corpus on the path)

KIB, MIB = 1 << 10, 1 << 20
FROZEN = ROOT / "tests" / "corpus" / "frozen"


def parity_size(data):
    return sum(record.end - record.start for record in records(data, encoder.PARITY))


def content(name):
    """The records that a repair must give back, bit for bit."""
    data, made_anew = Path(name).read_bytes(), (encoder.FILE, encoder.SEAL, encoder.INDEX)
    kept = [record for record in records(data) if record.type not in (*made_anew, encoder.PARITY)]
    return sorted(data[record.start : record.end] for record in kept)


def damaged(data, kind, offset, size):
    noise = random.Random(offset).randbytes(size)
    added = {"overwritten": noise, "zeroed": bytes(size), "deleted": b"", "inserted": noise}[kind]
    return data[:offset] + added + data[offset + size * (kind != "inserted") :]


def assert_heals(original, data):
    report = checked(saved("hurt", data), status=3)
    assert report["healable"] and not report["complete"]
    assert report["events"] == checked(original, status=0)["events"]
    strict = run("mprepair", "--strict", original, "-fo", "fixed", status=None).returncode
    said = run("mprepair", "--strict", "hurt", "-fo", "fixed", status=strict).stdout
    assert "healed:" in said and (strict or "lost:  nothing" in said)
    assert content("fixed") == content(original)


def assert_protected(name):
    data = Path(name).read_bytes()
    run("mpcheck", name)
    cost, run_size = parity_size(data), min(len(data) // 8, 4 * KIB)
    assert 0 < cost <= (len(data) - cost) / 4 + KIB
    assert_heals(name, damaged(data, "overwritten", len(data) // 3, run_size))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Over 12 MiB, with the parity of its first groups put in while it grew."""
    path = tmp_path_factory.mktemp("large") / "large.bin"
    churning = f"{program('churn')} 1 1900000"
    script = f"import os; os.system('true'); os.execv('/bin/sh', ['sh', '-c', 'exec {churning}'])"
    options = "--no-children", "--no-resident", "--no-find-lost", "--compress=none"
    run("mprun", "-qo", path, *options, sys.executable, "-S", "-c", script)
    assert path.stat().st_size > 12 * MIB
    return path


def test_every_process_of_a_run_gets_parity():
    run("mprun", "-o", "a.bin", "sh", "-c", "ls / | sort; exec sort /dev/null")
    names = sorted(Path().glob("a*.bin"))
    assert len(names) >= 3
    for name in names:
        assert_protected(name)


def test_rotated_files_get_parity():
    run("mprun", "-o", "a.bin", "--rotate=200K", program("churn"), 1, 100_000)
    names = sorted(Path().glob("a*.bin"))
    assert len(names) >= 2
    for name in names:
        assert_protected(name)


def test_a_stream_gets_parity():
    with open("a.bin", "wb") as out:
        command = "--output-fd", out.fileno(), "sh", "-c", "ls / | sort"
        run("mprun", *command, pass_fds=[out.fileno()])
    assert_protected("a.bin")


def test_a_file_that_is_kept_within_a_bound_gets_parity():
    run("mprun", "-o", "a.bin", "--keep=1M", program("churn"), 1, 300_000)
    assert os.path.getsize("a.bin") <= MIB
    assert_protected("a.bin")


@pytest.mark.parametrize("cap", [16 * KIB, 300 * KIB])
def test_parity_fits_under_the_size_cap(cap):
    run("mprun", "-o", "a.bin", f"--max-size={cap}", program("churn"), 1, 100_000)
    data = Path("a.bin").read_bytes()
    assert 0.7 * cap < len(data) <= cap
    assert checked(saved("hurt", damaged(data, "zeroed", 500, 1500)), status=3)["healable"]


def test_a_large_file_gets_most_of_its_parity_as_it_grows():
    options = "-qo", "a.bin", "--compress=none", "--no-resident", "--no-find-lost"
    table = b"\x8fMPR\x01" + bytes([encoder.PARITY])
    with subprocess.Popen([tool("mprun"), *options, program("churn"), "1", str(10**9)]) as mprun:
        try:
            wait_until(lambda: Path("a.bin").exists() and os.path.getsize("a.bin") > 5 * MIB)
            wait_until(lambda: Path("a.bin").read_bytes().count(table) >= 3)
            copy = Path("a.bin").read_bytes()
        finally:
            mprun.terminate()
    run("mpcheck", "--quick", "a.bin")
    whole = checked(saved("copy", copy), status=1)
    hurt = checked(saved("hurt", damaged(copy, "deleted", MIB, 64 * KIB)), status=3)
    assert hurt["events"] == whole["events"] and not hurt["healable"]


@pytest.mark.parametrize("kind", ["overwritten", "zeroed", "deleted", "inserted"])
def test_a_run_in_each_four_mebibytes_of_a_real_capture_heals(large, kind):
    data = large.read_bytes()
    assert parity_size(data) + 112 <= 0.03 * (len(data) - parity_size(data))
    on_parity = records(data, encoder.PARITY)[1].start % (4 * MIB)
    for offset in reversed(range(on_parity, len(data), 4 * MIB)):
        data = damaged(data, kind, offset, 64 * KIB)
    assert_heals(large, data)
    run("mprepair", "--strict", "hurt", "-fo", "fixed")


def test_beyond_its_parity_the_other_groups_still_heal(large):
    hopeless = damaged(large.read_bytes(), "zeroed", 9 * MIB, MIB)
    lost = checked(saved("a.bin", hopeless), status=3)["lost_events"]
    report = checked(saved("b.bin", damaged(hopeless, "deleted", MIB, 64 * KIB)), status=3)
    assert report["lost_events"] == lost > 0 and not report["healable"]
    said = run("mprepair", "--strict", "b.bin", "-o", "fixed.bin", status=1).stdout
    assert "healed:" in said and "more than its parity covers [parity.shards]" in said
    assert set(content("fixed.bin")) - set(content(large)) == {
        record for record in content("fixed.bin") if record[5] == encoder.GAP
    }


def test_what_the_other_tools_write_has_parity():
    saved("plain.bin", built())
    saved("peer", foreign.files()["heaptrack-3"])
    for number, command in enumerate(
        [
            "mpmerge plain.bin",
            "mpmerge plain.bin --from=0.1",
            "mpmerge plain.bin --redact",
            "mpmerge plain.bin --from=0.1 --embed-symbols",
            "mprepair plain.bin",
            f"mprepair {killed('killed.bin', 10)}",
            "mpimport peer",
            f"mpmerge {FROZEN / 'mprun-python.bin'}",
        ]
    ):
        run(*command.split(), "-o", f"{number}.bin")
        assert_protected(f"{number}.bin")
        run(*command.split(), "--parity=0", "-fo", "none.bin")
        assert not parity_size(Path("none.bin").read_bytes())


def test_a_merge_replaces_the_parity_of_its_inputs():
    run("mpmerge", saved("plain.bin", built()), "-o", "once.bin")
    run("mpmerge", "once.bin", "-o", "twice.bin")
    run("mpmerge", "once.bin", "--parity=0", "-o", "none.bin")
    assert Path("twice.bin").read_bytes() == Path("once.bin").read_bytes()
    assert not parity_size(Path("none.bin").read_bytes())


@pytest.mark.parametrize("percent", [0, 20, 100])
def test_more_parity_or_none_can_be_asked_for(percent):
    run("mprun", "-o", "a.bin", f"--parity={percent}", program("churn"), 1, 100_000)
    data = Path("a.bin").read_bytes()
    plain = len(data) - parity_size(data)
    assert 0.9 * percent <= 100 * parity_size(data) / plain <= percent
    hurt = damaged(data, "zeroed", 1000, plain * max(percent, 1) // 125)
    assert checked(saved("hurt", hurt), status=3)["healable"] == bool(percent)


@pytest.mark.parametrize("name", ["mprun", "mpmerge", "mprepair", "mpimport"])
@pytest.mark.parametrize("value", ["101", "-1", "2.5", "much", "18446744073709551619"])
def test_a_bad_percent_is_refused(name, value):
    done = run(name, f"--parity={value}", "-o", "out", "true", status=125 if name == "mprun" else 2)
    assert "a whole percent up to 100" in done.stderr and not os.listdir()


def test_the_other_tools_heal_as_they_read_and_say_so():
    run("mpmerge", saved("plain.bin", built()), "-o", "a.bin")
    data = Path("a.bin").read_bytes()
    saved("hurt.bin", damaged(data, "zeroed", batch(data, 2).start - 100, 800))
    assert rows("hurt.bin") == rows("a.bin")
    reports = [
        run("mpreport", "leaks", "--strict", "--format=json", name)
        for name in ("a.bin", "hurt.bin")
    ]
    whole, healed = (json.loads(done.stdout) for done in reports)
    assert healed["capture"] == [*whole["capture"], "healed"] and healed["rows"] == whole["rows"]
    assert "hurt.bin: healed its damage at offset" in reports[1].stderr
    assert "2 records with 400 events, from its parity" in run("mpcat", "hurt.bin").stderr
    assert rows("hurt.bin", "--from=0.25", "--to=0.26") == rows("a.bin", "--from=0.25", "--to=0.26")
    run("mpmerge", "--strict", "hurt.bin", "-o", "merged.bin")
    assert Path("merged.bin").read_bytes() == data
    piped = subprocess.run(["gzip", "-c", "hurt.bin"], stdout=subprocess.PIPE).stdout
    assert run("mpmerge", "-o", "-", input=piped, text=False).stdout == data


def test_mpcheck_says_whether_a_repair_will_lose_anything():
    whole = built()
    said = run("mpcheck", saved("a.bin", flipped(whole, batch(whole, 2).start + 99)), status=3)
    assert "healed: 1 record with 200 events, by flipping a bit back" in said.stdout
    assert "a repair loses nothing" in said.stdout and "lost:" not in said.stdout
    said = run("mpcheck", saved("b.bin", garbled(whole, batch(whole, 2).start + 99)), status=3)
    assert "lost:  200 events" in said.stdout and "loses nothing" not in said.stdout


def test_a_flipped_bit_in_a_large_record_needs_no_parity():
    run("mprun", "-o", "a.bin", "--parity=0", program("churn"), 1, 300_000)
    data = Path("a.bin").read_bytes()
    largest = max(records(data), key=lambda record: record.end - record.start)
    assert largest.end - largest.start > 57_000
    offset = largest.end - 50_000
    assert_heals("a.bin", flipped(data, offset, 3))
    said = run("mpcheck", "hurt", status=3).stdout
    assert f"bit 3 of the byte at offset {offset} is flipped" in said


def test_copies_that_are_hurt_in_the_same_record_heal_each_other():
    whole = built()
    start = batch(whole, 2).start
    saved("1.bin", damaged(whole, "zeroed", start + 100, 200))
    saved("2.bin", damaged(whole, "deleted", start + 600, 200))
    assert not checked("1.bin", status=3)["healable"] and not checked("2.bin", status=3)["healable"]
    done = run("mpmerge", "--strict", "1.bin", "2.bin", "-o", "both.bin")
    assert done.stderr.count("from another copy") == 2
    assert content("both.bin") == content(saved("whole.bin", whole))


@pytest.mark.parametrize("name", ["mpmerge-zstd-parity", "good-parity-masked"])
def test_both_readers_heal_a_frozen_file(name):
    data = (FROZEN / f"{name}.bin").read_bytes()
    events = assert_mpcat_agrees(FROZEN / f"{name}.bin")
    assert_heals(FROZEN / f"{name}.bin", damaged(data, "deleted", 400, 150))
    assert assert_mpcheck_agrees("hurt").verdict == "corrupt"
    assert assert_mpcat_agrees("hurt") == events


def test_both_readers_heal_stale_blocks_that_hold_a_table_of_another_capture():
    name = FROZEN / "mpmerge-zstd-parity.bin"
    data, other = name.read_bytes(), (FROZEN / "good-parity-masked.bin").read_bytes()
    table = records(other, encoder.PARITY)[0]
    events = assert_mpcat_agrees(name)
    assert_heals(name, data[:900] + other[table.start : table.end] + data[900:])
    assert assert_mpcat_agrees("hurt") == events


@pytest.mark.parametrize("offset", [20, 2000])
def test_a_capture_that_was_joined_between_another_and_its_merge_is_not_healed_away(offset):
    for name in "a.bin", "b.bin":
        run("mprun", "-qo", name, "--parity=0", "ls")
    run("mpmerge", "a.bin", "-o", "merged.bin")
    parts = [Path(name).read_bytes() for name in ("a.bin", "b.bin", "merged.bin")]
    parts[2] = damaged(parts[2], "overwritten", offset, 30)
    run("mprepair", saved("joined.bin", b"".join(parts)), "-o", "fixed.bin")
    assert set(content("fixed.bin")) >= {*content("a.bin"), *content("b.bin")}


@pytest.mark.parametrize("rule", ["table", "shards", "checks", "keeps"])
def test_mpcheck_names_the_rule_that_keeps_a_file_from_healing(rule):
    cases = [case for name, case in CASES.items() if name.startswith(f"bad-parity-{rule}-")]
    assert cases and f"`parity.{rule}`" in (ROOT / "spec/format.md").read_text()
    for case in cases:
        assert f"[parity.{rule}]" in run("mpcheck", saved("a.bin", case.data), status=3).stdout


def test_hostile_tables_are_refused_under_the_memory_cap():
    file = encoder.File()
    for number in range(2000):
        head = struct.pack("<4I2B", number, 8 * MIB, 65536, 2**32 - 1, 128, 1)
        file.record(encoder.PARITY, b"\1\0" + head + bytes(2048))
    saved("a.bin", overwritten(bytes(file.data), 200, b"damage"))

    def limit():
        if "address" not in os.environ.get("MP_BUILD", ""):
            resource.setrlimit(resource.RLIMIT_AS, (64 * MIB, 64 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    assert not checked("a.bin", status=3, preexec_fn=limit)["healable"]


def test_zstd_makes_smaller_captures_that_both_readers_read():
    script = "import json, decimal, argparse"
    for codec in "lz4", "zstd":
        run("mprun", "-o", f"{codec}.bin", f"--compress={codec}", sys.executable, "-Sc", script)
    run("mpmerge", "lz4.bin", "--compress=zstd", "-o", "merged.bin")
    assert rows("merged.bin") == rows("lz4.bin")
    for name in "zstd.bin", "merged.bin":
        data = Path(name).read_bytes()
        assert len(data) < 0.95 * os.path.getsize("lz4.bin")
        large = [record for record in records(data, encoder.EVENTS) if record.events > 500]
        assert {data[record.start + 6] for record in large} == {encoder.ZSTD}
    assert assert_mpcheck_agrees("zstd.bin").verdict == "valid"


@pytest.mark.parametrize("fault, status", [("events", 0), ("type", 4)])
def test_a_large_file_with_a_record_that_was_written_wrong_is_repaired_as_a_small_one(
    fault, status
):
    stream = story.Stream(encoder.File()).begin()
    stream.events(story.block(1))
    if fault == "events":
        stream.events(story.block(3), raw=b"\1")
    else:
        stream.events([encoder.Event(63, 3)])
    for number in range(9):
        stream.record(200, bytes([number]) * MIB)
    stream.end()
    stream.file.seal()
    saved("a.bin", bytes(stream.file.data))
    piped = run("mprepair", "a.bin", "-o", "-", text=False, status=status).stdout
    run("mprepair", "a.bin", "-o", "fixed.bin", status=status)
    assert [path.read_bytes() for path in Path().glob("[f.]*")] == ([] if status else [piped])
