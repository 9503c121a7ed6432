"""mprun --keep on running programs: the bound, kills of each party, and what is left."""
import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import HANG_SECONDS, program, run, state_of, tool, wait_until
from hosts import dialogue, events, execute, need_namespaces, recorded
from pythons import PROGRAMS, SYSTEM
from redis_server import recorded_redis, redis
from test_python_gunicorn import SIZE, request
from test_thresholds import children_of

MIB = 1 << 20
LONG_RUN = program("long_run")


def report(view, *files, options=()):
    return json.loads(run("mpreport", view, "--format=json", *options, *files).stdout)


def table(view, *files):
    return [(row["function"], row["bytes"], row["blocks"]) for row in report(view, *files)["rows"]]


def history_end(path="c.bin"):
    """In seconds, or 0. The file may be unfinished, or about to be replaced."""
    lines = run("mpcat", "--format=jsonl", "--events=gap", path, status=None).stdout.splitlines()
    gaps = [gap for gap in map(json.loads, lines) if gap["kind"] == "compacted"]
    return max((gap["time"] + gap["span"] for gap in gaps), default=0)


def child_named(parent, name):
    def find():
        for pid in children_of(parent):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text() == name + "\n":
                    return pid

    wait_until(find)
    return find()


def has_ended(pid):
    try:
        return state_of(pid) == "Z"
    except OSError:
        return True


def files_of(recorder):
    """The space that each of its files takes, named or not."""
    opened = [path for path in Path(f"/proc/{recorder}/fd").iterdir() if path.is_file()]
    return [512 * path.stat().st_blocks for path in opened]


def is_compacting(recorder):
    with contextlib.suppress(FileNotFoundError):
        return len(files_of(recorder)) > 1


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    threads = list(Path(f"/proc/{pid}/task").iterdir())
    wait_until(lambda: all(state_of(f"{pid}/task/{thread.name}") == "T" for thread in threads))


@contextlib.contextmanager
def endless_run(bound="1M", workers=0, **settings):
    """Gives mprun, and the pids of the program and the recorder, once the file has a history."""
    command = recorded(
        "mprun", [LONG_RUN, "0", "5", str(workers), "forever"], keep=bound, **settings
    )
    with dialogue(command, start_new_session=True) as talk:
        try:
            pids = [child_named(talk.process.pid, name) for name in ("long_run", "mprun-keep")]
            wait_until(history_end)
            yield talk, *pids
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(talk.process.pid, signal.SIGKILL)
    wait_until(lambda: has_ended(pids[1]))


def assert_tells_of_the_leak():
    leaks = {name: blocks for name, _, blocks in table("leaks", "c.bin")}
    assert leaks["load_table"] >= 498 and leaks["leak"] > 100
    assert os.path.getsize("c.bin") <= MIB


@contextlib.contextmanager
def small_disk(size, monkeypatch):
    """Gives the command that runs another in that directory, which this process works in too."""
    os.mkdir("disk")
    script = f"mount -t tmpfs -o size={size} none disk && cd disk && echo $$ && read line"
    with dialogue([*need_namespaces("--mount"), "sh", "-c", script]) as holder:
        pid = holder.process.stdout.readline().strip()
        monkeypatch.chdir(f"/proc/{pid}/cwd")
        yield f"/proc/{pid}/cwd"


def fill_disk():
    with open("filler", "wb", buffering=0) as filler, pytest.raises(OSError):
        while True:
            filler.write(bytes(4096))


def test_after_a_kill_the_reports_are_those_of_a_full_capture():
    command = [LONG_RUN, "400", "20", "0", "kill"]
    run("mprun", "-qo", "full.bin", *command, status=-signal.SIGKILL)
    done = run("mprun", "-o", "c.bin", "--keep=1M", *command, status=-signal.SIGKILL)
    assert "next: mpreport c.bin" in done.stderr and sorted(os.listdir()) == ["c.bin", "full.bin"]
    assert os.path.getsize("c.bin") <= MIB < os.path.getsize("full.bin") / 3
    run("mpcheck", "--heap", "c.bin")
    summary = report("summary", "c.bin")
    assert summary["totals"]["peak_time"] < history_end()
    for view in "peak", "leaks", "allocations":
        assert table(view, "c.bin") == table(view, "full.bin")
    assert [row["function"] for row in report("growth", "c.bin")["rows"]] == ["leak"]
    newest = events("alloc,end")
    assert len(newest) > 1000 and newest[-1]["code"] == signal.SIGKILL


def test_workers_that_come_and_go_are_summed_and_their_leaks_stay_exact():
    command = [LONG_RUN, "1", "20", "2", "recycle"]
    run("mprun", "-qo", "full.bin", *command)
    run("mprun", "-qo", "c.bin", "--keep=1M", *command)
    run("mpcheck", "--heap", "c.bin")
    for view in "leaks", "allocations":
        assert table(view, "c.bin") == table(view, *Path().glob("full*.bin"))
    assert "ended processes]" in run("mpreport", "leaks", "--by=process", "c.bin").stdout


def test_workers_that_begin_while_their_forks_are_compacted_still_inherit():
    run("mprun", "-qo", "c.bin", "--keep=1M", LONG_RUN, 6, 5, 100, "exit")
    leaks = report("leaks", "c.bin")
    assert history_end() and not [text for text in leaks["notices"] if "not counted" in text]
    assert "complete" in leaks["capture"] and os.path.getsize("c.bin") <= MIB


def test_the_bound_holds_at_every_moment_and_a_kill_in_mid_compaction_leaves_one_readable_file():
    with endless_run(workers=2) as (talk, master, recorder):
        both_files = 0
        while True:
            stop(recorder)
            sizes = files_of(recorder)
            assert sum(sizes) <= MIB
            both_files += len(sizes) == 2 and min(sizes) > 0
            if both_files == 3:
                break
            os.kill(recorder, signal.SIGCONT)
            time.sleep(random.random() / 500)
        os.kill(recorder, signal.SIGKILL)
        for pid in *children_of(master), master:
            os.kill(pid, signal.SIGTERM)
        status, _, errors = talk.finish()
    assert status == -signal.SIGTERM and "c.bin: its recorder was killed" in errors
    assert [name for name in os.listdir() if name != ".c.bin.next"] == ["c.bin"]
    assert_tells_of_the_leak()
    assert "cut" in report("peak", "c.bin")["capture"]


def test_a_kill_of_the_program_in_mid_compaction_loses_nothing():
    with endless_run() as (talk, host, recorder):
        while stop(recorder) or len(files_of(recorder)) < 2:
            os.kill(recorder, signal.SIGCONT)
            time.sleep(random.random() / 500)
        os.kill(host, signal.SIGKILL)
        os.kill(recorder, signal.SIGCONT)
        assert talk.finish() == (-signal.SIGKILL, "", "")
    assert_tells_of_the_leak()
    assert "complete" in report("peak", "c.bin")["capture"]


def test_after_a_kill_of_mprun_the_file_is_sealed_and_the_program_runs_on():
    def progress():
        status = Path(f"/proc/{host}/status").read_text()
        return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])

    with endless_run() as (talk, host, recorder):
        talk.process.kill()
        wait_until(lambda: has_ended(recorder))
        before = progress()
        wait_until(lambda: progress() > before + 1000)
        assert os.listdir() == ["c.bin"]
    run("mpcheck", "c.bin")
    assert_tells_of_the_leak()


def test_the_file_can_be_read_while_it_is_replaced_and_no_other_run_may_take_it():
    with endless_run():
        ends = set()
        while len(ends) < 3:
            assert_tells_of_the_leak()
            ends.add(history_end())
        done = run("mprun", "-fo", "c.bin", "true", status=125)
        assert "a running program is still writing it" in done.stderr


def test_a_file_that_has_taken_its_name_is_left_alone():
    with endless_run() as (talk, host, recorder):
        while stop(recorder) or len(files_of(recorder)) > 1:
            os.kill(recorder, signal.SIGCONT)
        os.rename("c.bin", "moved.bin")
        Path("c.bin").write_text("mine")
        os.kill(recorder, signal.SIGCONT)
        wait_until(lambda: has_ended(recorder))
        os.kill(host, signal.SIGTERM)
        assert "was replaced by another file" in talk.finish()[2]
    assert Path("c.bin").read_text() == "mine" and history_end("moved.bin")


def test_a_time_keeps_at_least_that_much_in_full():
    command = recorded("mprun", [LONG_RUN, "0", "5", "0", "forever"], keep="200ms")
    with dialogue(command) as talk:
        host = child_named(talk.process.pid, "long_run")
        wait_until(lambda: history_end() > 0.7)
        os.kill(host, signal.SIGKILL)
        talk.finish()
    assert round(report("peak", "c.bin")["end"] - history_end(), 6) >= 0.2
    assert [row["function"] for row in report("growth", "c.bin")["rows"]] == ["leak"]


def test_a_disk_that_is_smaller_than_the_bound_keeps_the_end_all_the_same(monkeypatch):
    with small_disk("1m", monkeypatch) as disk:
        command = [LONG_RUN, "300", "5", "0", "kill"]
        done = execute(recorded("mprun", command, output=f"{disk}/c.bin", keep="1G"))
        assert (done.returncode, done.stderr) == (-signal.SIGKILL, "")
        assert ("leak", 1500) in [(name, blocks) for name, _, blocks in table("leaks", "c.bin")]


def test_recording_outlasts_a_disk_that_others_have_filled(monkeypatch):
    with small_disk("2m", monkeypatch) as disk:
        command = [LONG_RUN, "0", "5", "0", "forever"]
        with dialogue(recorded("mprun", command, output=f"{disk}/c.bin", keep="2M")) as talk:
            host = child_named(talk.process.pid, "long_run")
            wait_until(history_end)
            fill_disk()
            full = history_end()
            wait_until(lambda: history_end() > full + 0.3)
            os.kill(host, signal.SIGKILL)
            assert talk.finish()[2] == ""
        assert "complete" in report("peak", "c.bin")["capture"]


def test_a_file_that_was_moved_away_to_save_it_is_not_cut_to_make_room(monkeypatch):
    with small_disk("2m", monkeypatch) as disk:
        command = [LONG_RUN, "0", "5", "0", "forever"]
        with dialogue(recorded("mprun", command, output=f"{disk}/c.bin", keep="2M")) as talk:
            host, recorder = (child_named(talk.process.pid, n) for n in ("long_run", "mprun-keep"))
            wait_until(history_end)
            while stop(recorder) or len(files_of(recorder)) > 1:
                os.kill(recorder, signal.SIGCONT)
            os.rename("c.bin", "saved.bin")
            saved = Path("saved.bin").read_bytes()
            fill_disk()
            os.kill(recorder, signal.SIGCONT)
            wait_until(lambda: is_compacting(recorder))
            os.kill(host, signal.SIGKILL)
            assert "No space left" in talk.finish()[2]
        assert Path("saved.bin").read_bytes().startswith(saved)


@pytest.mark.timeout(900)
def test_much_parity_and_the_names_have_room_whenever_the_run_ends():
    with endless_run(parity="100") as (talk, host, recorder):
        sizes = []
        while sum(after < before for before, after in zip(sizes, sizes[1:])) < 3:
            size = os.path.getsize("c.bin")
            sizes += [size] if [size] != sizes[-1:] else []
            time.sleep(0.001)
        os.kill(host, signal.SIGKILL)
        talk.finish()
    assert max(sizes) < MIB * 0.43 and os.path.getsize("c.bin") <= MIB


def test_a_redis_that_outgrows_a_small_disk_is_thinned_and_called_an_estimate(monkeypatch):
    with small_disk("1m", monkeypatch) as disk:
        with recorded_redis(f"-o{disk}/run.bin", "--keep=1M", status=-signal.SIGKILL):
            load = "redis-benchmark -q -s redis.sock -P 200 -n 200000 -r 100000000".split()
            for size in 40, 300:
                execute([*load, "-t", "set", "-d", str(size)], check=True)
            text = redis(b"INFO", b"memory") + redis(b"INFO", b"server")
            info = dict(line.split(":", 1) for line in text.decode().splitlines() if ":" in line)
            os.kill(int(info["process_id"]), signal.SIGKILL)
        peak = report("peak", "run.bin")
        assert {"complete", "sampled"} <= set(peak["capture"])
        # Redis counts what its allocator rounds up to.
        assert 0.85 < peak["totals"]["peak_bytes"] / int(info["used_memory_peak"]) < 1.02
        assert 0 < peak["totals"]["peak_error"] < peak["totals"]["peak_bytes"] / 20
        assert "about " in run("mpreport", "leaks", "run.bin").stdout.splitlines()[0]
        resident = report("resident", "run.bin")["totals"]["resident_bytes"]
        assert resident > 0.6 * peak["totals"]["peak_bytes"]


def test_the_leak_of_gunicorn_workers_is_found_though_one_is_killed():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        server = subprocess.Popen(
            [tool("mprun"), "-qo", "c.bin", "--keep=100ms,8M", SYSTEM, "-B", "-m", "gunicorn"]
            + ["--workers=2", "--preload", f"--bind=fd://{fd}", f"--timeout={HANG_SECONDS}"]
            + [f"--pythonpath={PROGRAMS}", "leaky_app"],
            pass_fds=[fd],
        )
    try:
        answers = [request(port) for _ in range(50)]
        os.kill(answers[-1], signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{answers[-1]}"))
        killed_by = report("peak", "c.bin")["end"]
        while history_end() < killed_by + 0.1:
            answers += [request(port) for _ in range(20)]
    finally:
        server.terminate()
        assert server.wait(HANG_SECONDS) == 0
    name, size, blocks = table("leaks", "c.bin")[0]
    assert (name, blocks, size // blocks // 100) == ("application", len(answers), SIZE // 100)


def test_a_daemon_goes_on_into_the_same_file():
    script = f"{LONG_RUN} 300 5 0 wait <fifo >/dev/null 2>&1 &"
    os.mkfifo("fifo")
    fifo = os.open("fifo", os.O_RDWR)
    done = run("mprun", "-o", "c.bin", "--keep=1M", "sh", "-c", f"exec >/dev/null 2>&1; {script}")
    assert "next: mpreport c.bin" in done.stderr
    os.write(fifo, b"\n")
    wait_until(lambda: run("mpcheck", "c.bin", status=None).returncode == 0)
    os.close(fifo)
    assert history_end()
    assert_tells_of_the_leak()


@pytest.mark.parametrize(
    "options, complaint",
    [
        ("--keep=100K", "a size of 1M or more"),
        ("--keep=10m", "or a duration"),
        ("--keep=1G,2G", "or both with a comma"),
        ("--keep=1G --rotate=1h", "--keep bounds the output by itself"),
        ("--keep=1G -o /dev/null", "--keep needs a file"),
        ("--keep=1G -o missing/c.bin", "cannot write"),
        ("--start-above=1G --paused", "either --paused or --start-above"),
    ],
)
def test_bad_options_are_refused_before_the_program_starts(options, complaint):
    assert complaint in run("mprun", *options.split(), "touch", "ran", status=125).stderr
    assert not os.listdir()


def test_an_earlier_capture_is_replaced_only_when_asked():
    run("mprun", "-qo", "c.bin", "--keep=1M", LONG_RUN, 1, 1, 0, "exit")
    run("mprun", "-qo", "c.bin", "--keep=1M", "true", status=125)
    run("mprun", "-qfo", "c.bin", "--keep=1M", LONG_RUN, 1, 7, 0, "exit")
    assert os.listdir() == ["c.bin"] and table("leaks", "c.bin")[-1][::2] == ("leak", 7)
    run("mpcheck", "--strict", "c.bin")


def test_the_library_alone_says_that_it_cannot_keep_a_bound():
    done = execute(recorded("preload", ["ls"], keep="1M"))
    assert (done.returncode, os.listdir()) == (0, []) and "MP_KEEP needs mprun" in done.stderr
