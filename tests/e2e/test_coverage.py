"""What a capture is known to miss makes it partial, and nothing else does."""
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from builds import build
from harness import HANG_SECONDS, LIBRARY, program, rows, run, tool, wait_until
from scripted import Script

CHECKS = ["--strict", "--max-leaked=1M", "--max-peak=10M"]
MIB = 1 << 20
WORKERS = """if True:
    import os
    for _ in range(4):
        pid = os.fork()
        if not pid:
            os._exit(len(bytearray(5000)) * 0)
        os.waitpid(pid, 0)"""
CHURN = "for _ in range(300_000): bytearray(1000)\n"


def record(*command, options=()):
    return run("mprun", "-o", "run.bin", *options, "--", *command).stderr


def record_alone(*command):
    variables = dict(os.environ, LD_PRELOAD=str(LIBRARY), MP_OUTPUT="run.bin")
    subprocess.run(command, env=variables, check=True, capture_output=True, timeout=HANG_SECONDS)


def files():
    return sorted(
        Path().glob("run*.bin"), key=lambda path: float(rows("--events=start", path)[0]["time"])
    )


def report(*arguments, status=0):
    return json.loads(run("mpreport", "--format=json", *arguments, status=status).stdout)


def assert_complete(*arguments):
    checked = report("--strict", "--max-leaked=1G", "--max-peak=1G", *arguments)
    assert "complete" in checked["capture"] and "partial" not in checked["capture"]


def assert_partial(words, *arguments):
    plain = report(*arguments)
    assert "partial" in plain["capture"] and "complete" not in plain["capture"]
    assert [notice for notice in plain["notices"] if words in notice], plain["notices"]
    assert "partial" in run("mpreport", "--strict", *arguments, status=1).stderr
    for budget in "--max-leaked=1G", "--max-peak=1G", "--max-allocations=1000000000":
        said = run("mpreport", budget, *arguments, status=1).stderr
        assert "cannot be judged" in said and "--allow-partial" in said
        run("mpreport", budget, "--allow-partial", *arguments)
    run(
        "mpreport", "--strict", "--allow-partial", *arguments, status=int("cut" in plain["capture"])
    )


def through_python(call):
    return [sys.executable, "-Sc", f"import os, subprocess; {call}"]


UNRECORDED = {
    "emptied": (lambda plain, _: ["env", "-i", plain], "LD_PRELOAD"),
    "no run": (lambda plain, _: ["env", "-u", "MP_RUN", "MP_OUTPUT=other", plain], "MP_*"),
    "vfork": (lambda _, static: ["sh", "-c", f"{static}; :"], "statically"),
    "fork": (lambda _, static: ["bash", "-c", f"{static}; :"], "statically"),
    "exec": (lambda _, static: ["sh", "-c", f"exec {static}"], "statically"),
    "subprocess": (lambda plain, _: through_python(f"subprocess.run({plain!r}, env={{}})"), "LD_"),
    "system": (
        lambda plain, _: through_python(f"os.unsetenv('LD_PRELOAD'); os.system({plain!r})"),
        "LD_PRELOAD",
    ),
    "unreadable": (
        lambda plain, _: ["env", "LD_PRELOAD=/missing/libmpcapture.so", plain],
        "may not read",
    ),
}


@pytest.fixture(scope="module")
def greeters(tmp_path_factory):
    directory = tmp_path_factory.mktemp("greeters")
    plain = build("greeter.c", name=str(directory / "plain"))
    return plain, build("greeter.c", "-static", name=str(directory / "static"))


@pytest.mark.parametrize("way", UNRECORDED)
@pytest.mark.parametrize("under_mprun", [True, False], ids=["mprun", "alone"])
def test_a_child_that_was_not_recorded(way, under_mprun, greeters):
    command, words = UNRECORDED[way]
    if under_mprun:
        assert "(partial)" in record(*command(*greeters))
    else:
        record_alone(*command(*greeters))
    assert_partial(words, *files())
    run("mpreport", "--max-rss=1G", *files(), status=1)


def test_an_unrecorded_command_leaves_word_in_its_childrens_files():
    Path("parent.c").write_text('#include <stdlib.h>\nint main(void) { return system("ls"); }')
    subprocess.run(["cc", "-static", "parent.c", "-o", "parent"], check=True)
    assert "(partial)" in record("./parent")
    assert_partial("statically", *files())


def test_a_stream_holds_the_evidence_too(greeters):
    parent = build("greeter.c", "-DOWN=_rjem_malloc")
    with open("run.bin", "wb") as out:
        command = [tool("mprun"), "--output-fd", str(out.fileno()), "sh", "-c", f"{parent}; :"]
        subprocess.run(command, pass_fds=[out.fileno()], check=True, capture_output=True)
    assert_partial("jemalloc built in", "run.bin")


@pytest.mark.parametrize(
    "flags,words",
    [
        (["-DOWN=malloc"], "a malloc of its own"),
        (["-DOWN=_rjem_malloc"], "jemalloc built in"),
        (["-fsanitize=address"], "AddressSanitizer"),
    ],
)
def test_a_child_whose_blocks_are_hidden_still_has_an_rss(flags, words):
    assert "(partial)" in record("sh", "-c", build("greeter.c", *flags) + "; :")
    assert_partial(words, *files())
    run("mpreport", "--max-rss=1G", *files())


@pytest.mark.parametrize("options", [["--no-children"], ["--only", "sh"], ["--only", "python3"]])
def test_what_was_left_out_on_purpose_is_no_fault(options, greeters):
    spawn = f"import os; os.waitpid(os.posix_spawn({greeters[1]!r}, ['x'], os.environ), 0)"
    script = f'env -i {greeters[0]}; {greeters[1]}; exec /usr/bin/python3 -Sc "{spawn}"'
    assert "partial" not in record("sh", "-c", script, options=options)
    assert_complete(*files())


def test_the_one_program_that_was_asked_for_must_be_there(greeters):
    script = f"{greeters[0]}; env -i {greeters[0]}"
    record("sh", "-c", script, options=["--only", "plain"])
    assert_partial("LD_PRELOAD", *files())


@pytest.mark.parametrize("absent", range(5))
def test_any_file_of_a_run_is_missed_when_it_is_gone(absent):
    record(sys.executable, "-Sc", WORKERS)
    paths = files()
    assert len(paths) == 5
    assert_complete(*paths)
    paths.pop(absent).unlink()
    assert_partial("name", *paths)


@pytest.mark.parametrize("start", [record, record_alone])
def test_a_file_that_was_not_named_is_pointed_out(start):
    start(sys.executable, "-Sc", WORKERS)
    assert_partial("and 3 more are of this run too", "run.bin")
    pid = rows("--events=start", "run.bin")[0]["pid"]
    assert_complete("--pid", pid, "run.bin")
    assert_complete(*files())


@pytest.mark.parametrize("options", [[], ["--redact"], ["--from=1ms"], ["--compress=zlib"]])
def test_a_merge_keeps_the_verdict(options):
    record(sys.executable, "-Sc", WORKERS)
    os.mkdir("out")
    run("mpmerge", *options, *files(), "-o", "out/whole.bin")
    run("mpmerge", *options, *files()[:-1], "-o", "out/part.bin")
    assert_complete("out/whole.bin")
    assert_partial("", "out/part.bin")


def test_an_excerpt_of_one_process_is_whole():
    record(sys.executable, "-Sc", WORKERS)
    pid = rows("--events=start", files()[1])[0]["pid"]
    run("mpmerge", "--pid", pid, *files(), "-o", "run.1.bin")
    assert_complete("run.1.bin")


def rotated():
    script = f"kept = bytearray(3 << 20)\n{CHURN}del kept\n"
    record(sys.executable, "-Sc", script, options=["--rotate=16KiB", "--compress=none"])
    paths = files()
    assert len(paths) >= 5
    return paths


@pytest.mark.parametrize(
    "absent", [slice(0, 1), slice(1, 2), slice(-3, None)], ids=["first", "middle", "last"]
)
def test_a_hole_in_a_rotation(absent):
    paths = rotated()
    assert_complete(*paths)
    # The block's free is not always in the very last file.
    for path in paths[absent]:
        path.unlink()
    del paths[absent]
    assert_partial("leaks across that hole" if absent.start else "earlier files", *paths)
    if absent.start:
        top = report("leaks", *paths)["rows"][0]
        assert top["doubtful"] == top["bytes"] >= 3 * MIB


def test_each_window_is_whole_by_itself():
    script = "import sys\nfor line in sys.stdin: print(len(bytearray(9999)), flush=True)"
    command = [tool("mprun"), "-qo", "run.bin", "--toggle-signal=USR1", sys.executable, "-Sc"]
    with subprocess.Popen([*command, script], stdin=-1, stdout=-1, bufsize=0) as server:

        def serve():
            server.stdin.write(b"\n")
            assert server.stdout.readline()

        def has_two_files():
            serve()
            return len(list(Path().glob("run*.bin"))) == 2

        serve()
        server.send_signal(signal.SIGUSR1)
        wait_until(lambda: run("mpcheck", "run.bin", status=None).returncode == 0)
        server.send_signal(signal.SIGUSR1)
        wait_until(has_two_files)
    for path in files():
        assert_complete(path)


def test_ordinary_runs_stay_complete():
    Path("Makefile").write_text("all: a b\na b:\n\tprintf '%s\\n' $@ | sort | tee $@ >/dev/null\n")
    script = "(ls; true) | cat; x=$(date); ./missing; make -j2; sleep 0 & wait; exec env ls"
    for shell in "sh", "bash":
        for options in [], ["--rotate=16KiB"]:
            assert "partial" not in record(shell, "-c", script, options=["-f", *options])
            assert_complete(*Path().glob("run*.bin"))


def test_a_rotated_run_that_forks_and_execs_stays_complete():
    script = f"{CHURN}{WORKERS}\nimport subprocess\nsubprocess.run('ls')\n{CHURN}"
    script += "os.execvp('ls', ['ls'])"
    said = record(sys.executable, "-Sc", script, options=["--rotate=16KiB", "--compress=none"])
    assert "partial" not in said
    assert_complete(*files())


@pytest.mark.parametrize(
    "filters,words",
    [
        (["--function=mian"], "--function 'mian'"),
        (["--function=main", "--function=nothing*"], "--function 'nothing*'"),
        (["--pid=1"], "--pid 1"),
        (["--pid={pid},1"], "--pid 1"),
        (["--tid=1"], "--tid 1"),
    ],
)
def test_a_filter_that_matches_nothing(filters, words):
    record(program("hidden"))
    pid = rows("--events=start", "run.bin")[0]["pid"]
    assert_complete("--function=ma*", f"--pid={pid}", f"--tid={pid}", "run.bin")
    assert_partial(words, *(flag.format(pid=pid) for flag in filters), "run.bin")


def test_an_address_that_is_live_twice():
    said = record(program("hidden"), "twice")
    assert "live already" in said and "(partial)" in said
    assert_partial("2 allocations came at an address that was live already", "run.bin")


@pytest.mark.parametrize("options", [[], ["--no-resident"]], ids=["scans", "no scans"])
@pytest.mark.parametrize("way", ["mapped", "unmapped", "shared", "file", "raw", "spike"])
def test_the_peak_budget_allows_for_memory_that_no_hook_saw(way, options):
    record(program("hidden"), way, options=options)
    said = run("mpreport", *CHECKS, "run.bin", status=1).stderr
    assert "that no hook saw" in said and "--allow-partial" in said
    run("mpreport", "--max-peak=55M", "run.bin", status=1)
    run("mpreport", "--max-peak=76M", "run.bin")
    run("mpreport", *CHECKS, "--allow-partial", "run.bin")
    run("mpreport", "--max-rss=60M", "--allow-partial", "run.bin", status=1)


@pytest.mark.parametrize(
    "way, status", [("mapped", 1), ("shared", 1), ("raw", 1), ("unmapped", 0), ("file", 0)]
)
def test_the_budget_for_leaks_allows_for_what_is_left_of_it(way, status):
    record(program("hidden"), way)
    said = run("mpreport", "--max-leaked=1M", "run.bin", status=status).stderr
    assert ("that no hook saw" in said) == bool(status)


def test_what_a_reading_missed_of_a_peak_is_added_to_what_it_saw():
    rss_anon, rss_peak = 2, 6
    script = Script().alloc(1, 2 * MIB, "main")
    for time, now, highest in (50, 54, 54), (100, 2, 66):
        script.add("gauge", time, rss_anon, size=now * MIB)
        script.add("gauge", time, rss_peak, size=highest * MIB)
    script.save("run.bin")
    run("mpreport", "--max-peak=60M", "run.bin", status=1)
    run("mpreport", "--max-peak=67M", "run.bin")


@pytest.mark.parametrize("way", ["nothing", "reserved", "static"])
def test_untouched_and_static_memory_is_not_added_to_the_peak(way):
    record(program("hidden"), way)
    run("mpreport", f"--max-peak={2 * MIB}", "run.bin")


def test_unseen_memory_that_workers_share_counts_once():
    record(program("hidden"), "inherited")
    run("mpreport", "--max-peak=60M", *files(), status=1)
    run("mpreport", "--max-peak=76M", *files())


def test_the_rss_budget_leaves_out_the_profiler():
    command = [sys.executable, "-Sc", CHURN + "print(open('/proc/self/status').read())"]
    status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    alone = int(status.split("VmHWM:")[1].split()[0]) * 1024
    record(*command)
    totals = report("run.bin")["totals"]
    assert totals["profiler_rss"] > 2 * MIB
    assert abs(totals["program_rss"] - alone) < 1.5 * MIB < totals["peak_rss"] - alone
    assert "without the profiler's own" in run("mpreport", "run.bin").stdout
    run("mpreport", f"--max-rss={totals['program_rss']}", "run.bin")
    said = run("mpreport", f"--max-rss={totals['program_rss'] - 1}", "run.bin", status=1).stderr
    assert "over the budget" in said


def test_a_budget_that_is_broken_fails_whatever_is_allowed(greeters):
    record("env", "-i", greeters[0])
    said = run("mpreport", "--max-allocations=0", "--allow-partial", "run.bin", status=1).stderr
    assert "over the budget" in said


def test_a_copy_elsewhere_has_the_same_verdict():
    record(sys.executable, "-Sc", WORKERS)
    os.mkdir("elsewhere")
    assert_partial("such as one of process", shutil.copy("run.bin", "elsewhere"))


def test_a_daemon_that_has_not_allocated_yet_is_missed_until_it_ends():
    os.mkfifo("gate")
    command = [tool("mprun"), "-o", "run.bin", program("hidden"), "daemon"]
    with open("said", "w") as said:
        subprocess.run(command, stderr=said, check=True, timeout=HANG_SECONDS)
    try:
        assert "still running" in Path("said").read_text()
        assert "(partial)" in Path("said").read_text()
        assert_partial("outlived its command", "run.bin")
    finally:
        Path("gate").write_text("")
    wait_until(
        lambda: not run("mpreport", "--strict", *Path().glob("run*.bin"), status=None).returncode
    )
    assert report(*files())["totals"]["peak_bytes"] >= 64 * MIB
    files()[1].unlink()
    assert_partial("such as one of process", "run.bin")


def test_a_child_that_never_allocates_has_its_rss_recorded():
    record(program("hidden"), "silent")
    run("mpreport", "--max-rss=60M", "--allow-partial", *files(), status=1)
    run("mpreport", "--max-rss=76M", "--strict", *files())


def test_python_may_look_for_a_library():
    record(sys.executable, "-c", "import ctypes.util; assert ctypes.util.find_library('c')")
    assert_complete(*files())


def test_a_process_that_could_not_read_its_rss_leaves_that_budget_unjudged():
    record("sh", "-c", f"ulimit -n 4; {program('hidden')} static; :", options=["--no-resident"])
    run("mpreport", "--max-rss=30M", *files(), status=1)
