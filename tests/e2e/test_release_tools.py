"""The tools of release 0.1.0 read, check and merge what today's write."""
import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import HANG_SECONDS, ROOT, program, run
from hosts import CAPTURE, events, execute, recorded
from specimens import checked, encoder, garbled, records, saved

RELEASE = "cff1045"
TOOLS = "mpcheck", "mpmerge", "mprepair", "mpreport"


@pytest.fixture(scope="module")
def release():
    """Runs a tool of the release. Its build is kept, since the commit never changes."""
    tree = ROOT / "build" / f"release-{RELEASE}"
    if not (tree / "Makefile").exists():
        archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
        if archive.returncode:
            pytest.skip("this is not a git checkout")
        tree.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", tree], input=archive.stdout, check=True)
    goals = [f"build/bin/{name}" for name in TOOLS]
    make = ["flock", tree, "make", "-s", "-C", tree, "CFLAGS=-O0", *goals]
    subprocess.run(make, env={"PATH": os.environ["PATH"]}, check=True)

    def run_tool(name, *words, status=0):
        command = [tree / "build/bin" / name, *words]
        done = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)
        assert done.returncode == status, done.stderr
        return done

    return run_tool


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    """The second has a group's parity among its events."""
    small, large = (tmp_path_factory.mktemp("new") / name for name in ("small.bin", "large.bin"))
    run("mprun", "-qo", small, program("churn"), 2, 5000)
    run("mprun", "-qo", large.with_suffix(".0"), "--compress=none", program("churn"), 1, 1_000_000)
    run("mpmerge", large.with_suffix(".0"), "-o", large)
    assert len(records(large.read_bytes(), encoder.PARITY)) >= 6
    return small, large


def totals(runner, *names):
    report = json.loads(runner("mpreport", "allocations", "--format=json", *names).stdout)
    return [sum(row[key] for row in report["rows"]) for key in ("bytes", "blocks")]


def test_they_find_new_files_valid_with_the_same_totals(release, captures):
    for path in *captures, captures[1].with_suffix(".0"):
        theirs = json.loads(release("mpcheck", "--strict", "--json", path).stdout)
        assert theirs["events"] == checked(path, status=0)["events"]
    assert totals(release, captures[0]) == totals(run, captures[0]) > [0, 0]


def test_the_parity_that_their_merge_leaves_stale_does_no_harm(release, captures):
    release("mpmerge", *captures, "-o", "stale.bin")
    data = Path("stale.bin").read_bytes()
    assert records(data, encoder.PARITY)
    assert checked("--strict", "stale.bin", status=0)["complete"]
    assert totals(run, "stale.bin") == totals(run, *captures)
    events = records(data, encoder.EVENTS)
    for record in records(data)[0], events[0], events[len(events) // 2], records(data)[-1]:
        saved("hurt.bin", garbled(data, record.start + 75))
        theirs = json.loads(release("mpcheck", "--quick", "--json", "hurt.bin", status=3).stdout)
        ours = checked("--quick", "hurt.bin", status=3)
        assert all(ours[key] == theirs[key] for key in ("streams", "rule", "offset"))
        assert ours["events"] in (theirs["events"], theirs["events"] + record.events)
    run("mpmerge", "stale.bin", "-o", "fresh.bin")
    fresh = Path("fresh.bin").read_bytes()
    assert checked("--quick", saved("hurt.bin", garbled(fresh, 5000)), status=3)["healable"]


def test_their_redaction_leaves_no_parity_that_could_give_names_back(release, captures):
    release("mpmerge", captures[0], "--redact", "-o", "public.bin")
    assert not records(Path("public.bin").read_bytes(), encoder.PARITY)


def test_their_repair_of_a_new_tail_gives_the_same_stacks_or_says_that_it_lost_them(release):
    def allocations(name):
        return [(e["size"], e["frames"]) for e in events("alloc", "--stacks", files=[name])]

    assert execute(recorded("preload", ["bash", "-c", "kill -9 $$"])).returncode == -9
    run("mprepair", CAPTURE, "-o", "ours.bin")
    said = release("mprepair", CAPTURE, "-o", "pointer.bin")
    assert "was not used" in said.stdout + said.stderr
    [tail] = Path().glob(f".{CAPTURE}.*.tail")
    tail.replace(f"{CAPTURE}.tail")
    release("mprepair", CAPTURE, "-o", "theirs.bin")
    ours = allocations("ours.bin")
    assert len(ours) > len(allocations("pointer.bin")) and all(frames for _, frames in ours)
    assert allocations("theirs.bin") == ours


def test_they_refuse_zstd_plainly(release, captures):
    run("mpmerge", captures[0], "--compress=zstd", "-o", "zstd.bin")
    assert "record.codec" in release("mpcheck", "zstd.bin", status=4).stdout
