"""mprun adds a run up while it goes on, and its closing line has mpreport's figures."""
import fcntl
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from harness import program, run, state_of, tool, wait_until
from hosts import captures, dialogue, events
from test_search_running import children

HEAP = program("busy_heap")
ENOUGH = "150000"  # blocks, for a follower to start
UNITS = ["B", "KiB", "MiB", "GiB"]


def mprun(command, *options):
    return [tool("mprun"), "-o", "c.bin", *options, "--", *command]


def heap(steps):
    return [HEAP, *steps.split()]


def as_text(size):
    power = max(size.bit_length() - 1, 0) // 10
    return f"{size / 1024**power:.1f} {UNITS[power]}" if power else f"{size} B"


def estimate(said, label):
    number, unit = re.search(rf"{label} about ([\d.]+) (\w+)", said).groups()
    return float(number) * 1024 ** UNITS.index(unit)


def reported():
    return json.loads(run("mpreport", "--format=json", *captures()).stdout)["totals"]


def assert_as_reported(said):
    totals = reported()
    (line,) = [line for line in said.splitlines() if line.startswith("mprun: peak")]
    assert re.match(rf"mprun: peak (heap )?{as_text(totals['peak_bytes'])}", line)
    assert line.endswith(f", {totals['allocated_blocks']:,} allocations")
    assert sum(int(n.replace(",", "")) for n in re.findall(r"in ([\d,]+) block", line)) == (
        totals["leaked_blocks"]
    )
    if totals["lost_blocks"]:
        assert f", lost {as_text(totals['lost_bytes'])} in {totals['lost_blocks']:,} block" in line
    return totals


def bytes_read(pid):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])


def await_follower(job, share=0.5):
    """Waits until it has been through a share of the files, and gives its pid."""
    wait_until(lambda: children(job.pid, "mp-follow"))
    (follower,) = children(job.pid, "mp-follow")
    size = sum(map(os.path.getsize, captures()))
    wait_until(lambda: bytes_read(follower) > share * size and state_of(follower) == "S")
    return follower


@contextmanager
def paused(command, *options):
    """Gives the dialogue and the follower, at the program's first pause."""
    with dialogue(mprun(command, *options)) as job:
        job.reach("ready")
        yield job, await_follower(job.process, share=0)


def closing_words(job):
    job.resume()
    status, _, said = job.finish()
    assert status == 0
    return said


def is_writing_to_stderr(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/syscall").read_text().split()[1:2] == ["0x2"]


@pytest.mark.parametrize("options", [[], ["--no-find-lost"], ["--rotate=64K"]])
def test_the_figures_are_the_followers(options):
    """A full pipe holds mprun at its line. Had it replayed, the follower would be gone by then."""
    out, full = os.pipe()
    filling = os.write(full, bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
    command = mprun(heap(f"lose 3 hold 5000 churn {ENOUGH} pause 0 hold 7 lose 2"), *options)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": full}
    with subprocess.Popen(command, **pipes) as job, open(out, "rb") as errors:
        os.close(full)
        try:
            assert job.stdout.readline() == b"ready\n"
            follower = await_follower(job, share=0)
            job.stdin.close()
            wait_until(lambda: is_writing_to_stderr(job.pid) and state_of(job.pid) == "S")
            was_kept = children(job.pid, "mp-follow") == [follower]
        finally:
            said = errors.read()[filling:].decode()
    # On a loaded machine, a rotation's new file may be announced too late.
    assert was_kept or "--rotate=64K" in options
    assert assert_as_reported(said)["lost_blocks"] == (None if "--no-find-lost" in options else 5)


@pytest.mark.parametrize(
    "command",
    [
        heap(f"hold 3000 churn {ENOUGH} pause 0 fork 3 lose 2 hold 900 churn 60000"),
        heap(f"hold 3000 late 20000 churn {ENOUGH} pause 0 lose 2 churn 20000"),
        [
            "sh",
            "-c",
            f"{HEAP} churn {ENOUGH} pause 0 lose 4; {HEAP} hold 9000 churn 50000 & "
            f"env {HEAP} hold 5000 churn 50000 lose 1; wait",
        ],
    ],
    ids=["workers", "late child", "script"],
)
def test_several_processes_add_up_as_in_a_report(command):
    with paused(command, "--find-lost") as (job, _):
        assert assert_as_reported(closing_words(job))["lost_blocks"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_nothing_depends_on_the_follower(number):
    with paused(heap(f"lose 3 churn {ENOUGH} pause 0 lose 2")) as (job, follower):
        os.kill(follower, number)
        assert assert_as_reported(closing_words(job))["lost_blocks"] == 5
    assert not Path(f"/proc/{follower}").exists()


def test_the_follower_holds_no_tail_and_ends_with_mprun():
    with paused(heap(f"churn {ENOUGH} pause 0")) as (job, follower):
        proc = Path(f"/proc/{follower}")
        wait_until(lambda: ".tail" not in (proc / "maps").read_text())
        assert (proc / "oom_score_adj").read_text() == "1000\n"
        job.process.kill()

        def has_ended():
            with suppress(OSError):
                return state_of(follower) == "Z"
            return True

        wait_until(has_ended)
        job.resume()


def test_an_idle_follower_keeps_no_deleted_files_space():
    with paused(heap(f"churn {ENOUGH} pause 0")) as (job, follower):

        def holds_no_capture():
            with suppress(FileNotFoundError):
                opened = Path(f"/proc/{follower}/fd").iterdir()
                return not any("c.bin" in os.readlink(fd) for fd in opened)

        wait_until(holds_no_capture)
        assert_as_reported(closing_words(job))


@pytest.mark.parametrize("steps", ["hold 1", f"churn {ENOUGH}"])
@pytest.mark.parametrize("stranger", ["capture", "fifo"])
def test_a_file_that_took_a_captures_name_is_not_added_up(stranger, steps):
    """The shell's file is finished and replaced before any follower starts."""
    if stranger == "fifo":
        os.mkfifo("other")
    else:
        run("mprun", "-o", "other", "--", *heap("hold 77777"))
    script = f"{HEAP} hold 1 & wait; mv other c.$!.bin; {HEAP} {steps} pause 0"
    with dialogue(mprun(["sh", "-c", script])) as job:
        job.reach("ready")
        said = closing_words(job)
    assert re.search(r"^mprun: peak heap [\d.]+ K?i?B,", said, re.M), said


def test_a_run_too_long_for_a_searcher_to_replay_is_searched():
    # A sanitized keeper holds on to parity's buffers, and its searcher would be charged for them.
    with dialogue(mprun(heap("lose 3 churn 10100000 pause 0"), "--parity=0")) as job:
        job.reach("ready")
        await_follower(job.process, share=1)
        assert "lost 605 B in 3 blocks, 10,100,003 allocations" in closing_words(job)


def test_a_search_of_a_running_process_sees_its_own_moment():
    steps = f"lose 3 churn {ENOUGH} pause 0 lose 2 churn 30000 pause 0 lose 1"
    with paused(heap(steps), "--max-pause=60s") as (job, _):
        run("mprun", "--find-lost-in", job.process.pid)
        job.resume()
        job.reach("ready")
        run("mprun", "--find-lost-in", job.process.pid)
        assert assert_as_reported(closing_words(job))["lost_blocks"] == 6
    kinds = "".join(event["event"][0] for event in events("search,unreached"))
    assert [len(found) for found in kinds.split("s") if found] == [3, 5, 6]


@pytest.mark.parametrize("objects", ["sampled", "all"])
def test_pointers_past_the_headers_of_python_objects_count(objects):
    script = (
        "import sys\n"
        "kept = [tuple(range(n, n + 100)) for n in range(300)]\n"
        f"for _ in range({ENOUGH}): bytes(600)\n"
        "print('ready', flush=True); sys.stdin.readline()"
    )
    with paused([sys.executable, "-c", script], f"--python-objects={objects}") as (
        job,
        _,
    ):
        said = closing_words(job)
    assert [event["kind"] for event in events("search")] == ["begin", "end"]
    assert len(events("unreached")) < 100
    assert f"{reported()['allocated_blocks']:,} allocations" in said


def test_past_the_bound_for_blocks_the_line_is_an_estimate():
    count = 3_000_000
    with paused(heap(f"hold {count} lose 1 pause 0"), "--no-find-lost") as (job, _):
        run("mprun", "--find-lost-in", job.process.pid, "--max-pause=60s")
        said = closing_words(job)
    # The lost block is most likely not among the samples.
    assert "nothing" not in said
    assert estimate(said, "peak heap") == pytest.approx(40 * count, rel=0.02)
    assert estimate(said, "(?:leaked|reachable)") == pytest.approx(40 * count, rel=0.02)
    assert f" blocks, {count + 1:,} allocations\n" in said


def test_blocks_take_no_more_of_the_bound_for_being_in_many_processes():
    # Processes are in order only to a tick, and the first exit comes soon after the last block.
    command = mprun(heap("fork 11 scatter 55000 pause 0"), "--no-find-lost", "--tick=1us")
    with dialogue(command) as job:
        for _ in range(12):
            job.reach("ready")
        for _ in range(11):
            job.resume()
        assert assert_as_reported(closing_words(job))["peak_blocks"] == 12 * 55000


def test_stacks_that_hold_nothing_give_way_and_change_no_figure():
    assert_as_reported(run("mprun", "-o", "c.bin", "--", program("many_stacks"), 17).stderr)


def test_past_the_bound_for_stacks_only_the_leaks_are_in_doubt():
    said = run("mprun", "--no-find-lost", "--", *heap("spread 19")).stderr
    assert "peak heap 12.0 MiB" in said
    assert ", leaked at most 12.0 MiB in 524,288 blocks, 524,288 allocations\n" in said
