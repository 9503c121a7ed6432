"""Sampling, culling, windows, size limits, rotation, streaming and <mp/capture.h>."""
import csv
import fcntl
import math
import os
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from agreement import validity
from harness import HANG_SECONDS, program, rows, run, state_of, tool, wait_until
from puppets import Puppet, captures, events, folded, sizes, verdict
from scripted import report

both_ways = pytest.mark.parametrize("keeper", [True, False], ids=["mprun", "preload"])


def endings(*files):
    return [e["kind"] for e in events(*files, kinds="end")]


def all_are_closed():
    return captures() and all(verdict(name)["verdict"] == "valid" for name in captures())


def longer_and_longer():
    """Durations to try, since a busy machine may not run the program at all during a short one."""
    for seconds in 0.25, 2, 16, 64:
        yield seconds
        for name in captures():
            os.unlink(name)
    pytest.fail("no window had the events that were meant for it")


def test_sampled_estimates_match_a_full_capture():
    script = "leak 200000 40\nchurn 200000 1000\nleak 20 3000000\nfree 10\n"
    run("mprun", "-o", "full.bin", program("puppet"), input=script)
    errors = run("mprun", "-o", "c.bin", "--sample=16K", program("puppet"), input=script).stderr
    assert "about" in errors and "estimate" in run("mpreport", "c.bin").stdout
    for view in ("leaks", "allocations"):
        estimates = folded(view, "c.bin")
        exact = folded(view, "full.bin")
        assert estimates.keys() == exact.keys()
        for function, amount in exact.items():
            # Six standard deviations.
            assert abs(estimates[function] - amount) < 6 * math.sqrt(amount * 16384)
    assert verdict("c.bin")["events"] < verdict("full.bin")["events"] / 10


@pytest.mark.parametrize("option", ["--sample=4K", "--min-lifetime=1ms", "--min-lifetime=1h"])
def test_thinning_leaves_no_false_leak_among_threads(option):
    count = int(run("mprun", "-o", "c.bin", option, program("relay"), 8, 30_000).stdout)
    run("mpcheck", "--heap", "--strict", "c.bin")
    assert "relay" not in folded("leaks", "c.bin")
    if "lifetime" in option:
        assert folded("allocations", "--sort=count", "c.bin").keys() >= {"relay"}
        culled = [e for e in events("--function=relay", "c.bin", kinds="culled")]
        assert sum(e["blocks"] for e in culled) + len(sizes("c.bin", function="relay")) == count


def test_culling_holds_a_lasting_block_back_only_until_the_next_sweep():
    script = """if True:
        import time
        kept = []
        for _ in range(20):
            kept.append(bytearray(99_999))
            time.sleep(0.06)  # longer than the lifetime, and than the time between sweeps"""
    run("mprun", "-o", "c.bin", "--min-lifetime=1ms", sys.executable, "-Sc", script)
    blocks = events("--min-size=100000", "--max-size=100000", "c.bin", kinds="alloc")
    assert len(blocks) == 20 and len({block["time"] for block in blocks}) >= 15


def test_a_thread_drains_costly_events_a_quarter_record_at_a_time():
    run("mprun", "-q", "-o", "c.bin", "--sample=16", program("churn"), 1, 40_000, 2)
    (segment,) = validity.read(Path("c.bin").read_bytes()).segments
    assert max(record.header.event_count for record in segment.records) <= 16_384


def test_forked_workers_sample_differently_and_free_what_they_inherit():
    puppet = Puppet(sample="4K")
    puppet("leak 1000 400")
    children = []
    for _ in range(2):
        children.append(puppet("fork"))
        puppet("free 1000", "churn 2000 400", "exit 0")
    puppet.end()
    picks = [sizes(f"c.{child}.bin", function="churn_on_command") for child in children]
    assert picks[0] != picks[1]
    assert len(rows("--events=free", f"c.{children[0]}.bin")) == len(picks[0]) + len(sizes("c.bin"))


@both_ways
def test_culling_keeps_leaks_and_totals_exact(keeper):
    script = ["leak 500 64", "churn 50000 100", "fork", "free 100", "leak 7 32", "exit 0"]
    script += ["leak 200000 16", "free 150000", "churn 1000 100"]
    results = []
    for settings in ({}, {"min_lifetime": "10 min"}):
        puppet = Puppet(keeper, **settings)
        puppet(*script)
        puppet.end()
        run("mpcheck", "--heap", "--strict", *captures())
        results.append([folded(view, *captures()) for view in ("leaks", "allocations")])
        churned = len(sizes(*captures(), function="churn_on_command"))
        report = run("mpreport", *captures()).stdout
        for name in captures():
            os.unlink(name)
    assert results[0] == results[1] and churned == 0 and "culled" in report


def test_old_blocks_keep_their_birth_time_and_a_kill_loses_no_young_one():
    puppet = Puppet(min_lifetime="20ms")
    puppet("leak 1 100", "sleep 60", "free 1", "leak 3 200")
    puppet.send("raise 9")
    puppet.end(-9)
    found = events("--function=leak", "c.bin", kinds="alloc")
    assert [e["size"] for e in found] == [100, 200, 200, 200] and found[0]["age"] >= 0.059


@both_ways
def test_each_window_is_its_own_closed_file(keeper):
    puppet = Puppet(keeper, paused=True, toggle_signal="USR1")
    puppet("leak 1 10")
    assert os.listdir() == []
    assert puppet("handle 10") == 1, "the program should have seen the default action"
    for size in (20, 40, 60):
        puppet("raise 10", f"leak 1 {size}", "free 2", "raise 10", f"leak 2 {size + 10}")
        assert not [name for name in os.listdir() if name.endswith(".tail")]
        run("mpcheck", "--heap", "--strict", *captures())
    assert puppet("signals") == 6
    puppet.end()
    assert captures() == ["c.bin", f"c.{puppet.pid}-2.bin", f"c.{puppet.pid}-3.bin"]
    assert [sizes(name) for name in captures()] == [[20], [40], [60]]
    assert endings(*captures()) == ["stop"] * 3


def test_a_reader_waits_out_an_append_to_a_closed_file():
    run("mprun", "-qo", "whole.bin", "true")
    whole = Path("whole.bin").read_bytes()
    with open("c.bin", "wb", buffering=0) as file:
        lock = struct.pack("hhqqi", fcntl.F_WRLCK, os.SEEK_SET, 2**63 - 2, 1, 0)
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, lock.ljust(32, b"\0"))
        file.write(whole[:-100])
        reader = subprocess.Popen([tool("mpcheck"), "--strict", "c.bin"])
        wait_until(lambda: reader.poll() is not None or state_of(reader.pid) == "S")
        file.write(whole[-100:])
    assert reader.wait(HANG_SECONDS) == 0


def test_no_signal_is_taken_unless_asked_for():
    command = ["grep", "^Sig[BCI]", "/proc/self/status"]
    assert run("mprun", "--paused", *command).stdout == subprocess.check_output(command, text=True)


def test_the_toggle_signal_spares_programs_that_are_not_recorded():
    options = ["--only=puppet", "--toggle-signal=USR1"]
    assert run("mprun", *options, "sh", "-c", "kill -USR1 $$; echo alive").stdout == "alive\n"


@both_ways
def test_a_window_can_follow_one_that_ran_out_while_the_program_was_idle(keeper):
    puppet = Puppet(keeper, paused=True, duration="50ms")
    puppet("start", "sleep 60", "start")
    puppet.end()
    assert len(captures()) == 2


@both_ways
def test_a_window_keeps_its_deadline_across_an_exec(keeper):
    puppet = Puppet(keeper, paused=True, duration="200ms")
    puppet("start", "exec")
    wait_until(lambda: puppet("leak 1 8") or all_are_closed())
    puppet("leak 1 99")
    puppet.end()
    run("mpcheck", "--strict", *captures())
    times = [float(row["time"]) for row in rows("--function=leak", *captures())]
    assert 99 not in sizes(*captures())
    assert all(moment - times[0] < 0.202 for moment in times[:-1])


@pytest.mark.parametrize("options", [[], ["--min-lifetime=20us"]])
def test_toggling_under_load_gives_only_valid_files(options):
    command = [tool("mprun"), "-qo", "c.bin", "--toggle-signal=USR2", *options, program("relay")]
    with subprocess.Popen([*command, "8", "1000000000"]) as process:
        wait_until(lambda: os.path.exists("c.bin.tail") and verdict("c.bin")["events"])
        wait_until(lambda: process.send_signal(signal.SIGUSR2) or len(captures()) > 10)
        process.terminate()
    # The last window's file may have been caught as it was being made.
    run(
        "mpcheck", "--heap", "--strict", *captures()[:-1], *filter(os.path.getsize, captures()[-1:])
    )


@both_ways
def test_delay_and_duration_bound_one_window(keeper):
    for duration in longer_and_longer():
        puppet = Puppet(keeper, delay="0.5", duration=duration)
        deadline = time.monotonic() + 0.5 + duration
        wait_until(lambda: puppet("leak 1 8") or time.monotonic() > deadline + 0.002)
        puppet("leak 1 8", "leak 1 99")
        puppet.end()
        if captures() and sizes("c.bin"):
            break
    times = [float(row["time"]) for row in rows("c.bin")]
    # The event that finds the time to be up is the last one in.
    assert 0.5 <= times[0] and max(times[:-1], default=0) <= 0.5 + duration
    assert 99 not in sizes("c.bin")
    assert endings(*captures()) == ["stop"]


def test_mprun_closes_the_window_of_an_idle_program():
    for duration in longer_and_longer():
        puppet = Puppet(duration=duration, min_lifetime="1h")
        puppet("leak 2 8")
        wait_until(all_are_closed)
        puppet("churn 100000 8")
        puppet.end()
        if len(sizes("c.bin")) >= 2:
            break
    assert sizes("c.bin") == [8, 8] and endings("c.bin") == ["stop"]


@both_ways
def test_a_size_cap_ends_the_file_cleanly(keeper):
    puppet = Puppet(keeper, arguments=["-q"], max_size="100K")
    puppet("churn 300000 4000")
    assert ("--max-size" in puppet.end()) == keeper
    assert os.listdir() == ["c.bin"] and 90_000 < os.path.getsize("c.bin") <= 102_400
    run("mpcheck", "--heap", "c.bin")
    run("mpcheck", "--strict", "c.bin", status=1)


@pytest.mark.parametrize("options", [["100K"], ["10ms"], ["10ms", "--min-lifetime=5ms"]])
def test_rotated_files_are_valid_alone_and_rejoin_exactly(options):
    done = run("mprun", "-o", "c.bin", "--rotate", *options, program("churn"), 4, 50_000)
    assert len(captures()) > 2
    run("mpcheck", "--heap", "--strict", *captures())
    for name in captures()[1:3]:
        assert "[unknown]" not in run("mpreport", "allocations", "--format=folded", name).stdout
    run("mpmerge", *captures(), "-o", "all")
    run("mpcheck", "--heap", "--strict", "all")
    assert folded("allocations", "all")["churn_leaf"] == int(done.stdout.split()[1])
    assert "churn_leaf" not in folded("leaks", "all")


@pytest.mark.parametrize("through", ["descriptor", "fifo"])
def test_a_stream_carries_all_processes_and_their_names(through):
    if through == "fifo":
        os.mkfifo("c.bin")
        reader = threading.Thread(
            target=lambda: Path("got").write_bytes(Path("c.bin").read_bytes())
        )
        reader.start()
        puppet = Puppet()
    else:
        out, into = os.pipe()
        reader = threading.Thread(target=lambda: Path("got").write_bytes(open(out, "rb").read()))
        reader.start()
        puppet = Puppet(output_fd=into, popen={"pass_fds": [into]})
        os.close(into)
    puppet("leak 1 10", "fork", "churn 200000 500", "leak 1 20", "exec", "leak 1 30", "exit 0")
    puppet.send("raise 9")
    puppet.end(-9)
    reader.join()
    assert set(os.listdir()) <= {"got", "c.bin"} and b"churn_on_command" in Path("got").read_bytes()
    run("mpcheck", "--heap", "--strict", "got")
    assert sizes("got") == [10, 20, 30] and sorted(endings("got")) == ["exec", "exit", "signal"]
    assert len(sizes("got", function="churn_on_command")) == 200_000
    assert "2 processes" in run("mpcheck", "got").stdout


def test_the_api_does_nothing_without_the_library():
    script = "start\nmark x\npool 2 8\nstop\n"
    assert subprocess.check_output([program("puppet")], input=script, text=True) == "0\n" * 4


@both_ways
def test_the_api_opens_windows_marks_times_and_notes_pools(keeper):
    puppet = Puppet(keeper, paused=True)
    assert puppet("leak 1 10", "start") == 1
    puppet("leak 1 20", "sleep 5", "mark warmed up", "sleep 5", "leak 1 30", "pool 5 16", "stop")
    run("mpcheck", "--heap", "--strict", "c.bin")
    puppet("leak 1 40")
    puppet.end()
    assert sizes("c.bin") == [20, 30] and sizes("--from=warmed up", "c.bin") == [30]
    assert sizes("--to=warmed up", "c.bin") == [20]
    assert report("c.bin")["totals"]["waits"], "a mark waits for a scan"
    assert sum(folded("leaks", "--memory=pool", "c.bin").values()) == 64
    assert [row["function"] for row in rows("--min-size=16", "--max-size=16", "c.bin")] == [
        "take_from_pool"
    ] * 5
    assert folded("leaks", "c.bin")["take_from_pool"] == 80


def test_python_reaches_the_api_through_ctypes():
    script = """if True:
        import ctypes
        mp = ctypes.CDLL(None)
        mp.mp_capture_start()
        mp.mp_capture_mark(b"loaded")
        data = bytearray(7_000_000)
        mp.mp_capture_stop()
        more = bytearray(9_000_000)"""
    run("mprun", "-o", "c.bin", "--paused", sys.executable, "-c", script)
    assert [row["size"] for row in rows("--from=loaded", "--min-size=5M", "c.bin")] == ["7000001"]


@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
def test_each_mpi_rank_gets_its_own_file():
    script = f"echo leak $((OMPI_COMM_WORLD_RANK + 1)) 1000 | '{program('puppet')}'"
    launcher = "mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -n 4".split()
    each = [tool("mprun"), "-qo", "job.%r.bin", "--only=puppet", "sh", "-c", script]
    subprocess.run([*launcher, *each], check=True, capture_output=True, timeout=HANG_SECONDS)
    names = [f"job.{rank}.bin" for rank in range(4)]
    assert sorted(os.listdir()) == names
    run("mpmerge", *names, "-o", "all.bin")
    table = run("mpreport", "leaks", "--by=process", "--format=csv", "all.bin").stdout
    leaked = {int(row["rank"]): int(row["bytes"]) for row in csv.DictReader(table.splitlines())}
    assert leaked == {0: 1000, 1: 2000, 2: 3000, 3: 4000}
    assert "rank 3" in run("mpreport", "leaks", "--by=process", "all.bin").stdout
