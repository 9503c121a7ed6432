"""mprun is transparent to the program and to whoever started it."""
import os
import pty
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import BUILD, program, rows, run, state_of, tool, wait_until
from hosts import execute, need_namespaces
from puppets import Puppet, captures, events, sizes, verdict


def test_it_ends_with_totals_files_and_the_next_command():
    puppet = Puppet()
    puppet("leak 3 1024", "free 1", "fork", "leak 1 1024", "exit 0")
    lines = puppet.end().splitlines()
    leaks = "nothing lost, still reachable 3.0 KiB in 3 blocks"
    assert lines[0] == f"mprun: peak heap 3.0 KiB, {leaks}, 4 allocations"
    assert re.fullmatch(r"mprun: wrote c\.bin and 1 more \(.* in all\)", lines[1])
    assert lines[2:] == ["mprun: next: mpreport c*.bin"]
    assert Puppet(arguments=["-qf"]).end() == ""


def test_the_default_name_holds_the_program_and_its_pid():
    pid = run("mprun", "sh", "-c", "echo $$").stdout.strip()
    assert os.listdir() == [f"mp-sh-{pid}.bin"]


def test_placeholders_are_filled_in():
    environment = {**os.environ, "SLURM_PROCID": "7"}
    pid = run("mprun", "-o", "%e %h %r %p %t %%.bin", "sh", "-c", "echo $$", env=environment).stdout
    (name,) = os.listdir()
    began = re.sub(r"[-:]|\.\d*", "", events(name, kinds="start")[0]["wall"])
    start, stamp, end = name.rsplit(" ", 2)
    assert (start, end) == (f"sh {socket.gethostname()} 7 {pid.strip()}", "%.bin")
    assert stamp[:4] == began[:4] and stamp <= began and re.fullmatch(r"\d{8}T\d{6}Z", stamp)


@pytest.mark.parametrize(
    "last, status", [("exit 0", 0), ("exit 42", 42), ("raise 15", -15), ("raise 11", -11)]
)
def test_it_ends_as_the_program_did(last, status):
    puppet = Puppet()
    puppet.send(last)
    puppet.end(status)
    end = events("c.bin", kinds="end")[0]
    assert (end["kind"], end.get("code", 0)) == ("signal" if status < 0 else "exit", abs(status))


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["no-such-program"], 127, "no-such-program: command not found"),
        (["/etc/passwd"], 126, "/etc/passwd: Permission denied"),
        ([], 125, "no command to run"),
        (["--frobnicate", "true"], 125, "--frobnicate"),
        (["-o", "nowhere/c.bin", "true"], 125, "nowhere/c.bin: cannot write: No such file"),
        (["-o", "/proc/c.bin", "true"], 125, "/proc/c.bin: cannot write"),
        (["-o", ".", "true"], 125, "is a directory"),
        (["-o", "%z.bin", "true"], 125, "% is followed by"),
        (["--sample", "lots", "true"], 125, '--sample is "lots", but must be a size'),
        (["--rotate", "10m", "true"], 125, "such as 100MiB, or a duration such as 10min"),
        (["--tick", "1ns", "true"], 125, "from 1us to 1s"),
        (["--toggle-signal", "KILL", "true"], 125, "USR1"),
        (["--output-fd", "9", "true"], 125, "descriptor 9 is not open"),
    ],
)
def test_a_mistake_gets_one_line_before_anything_runs(arguments, status, message):
    errors = run("mprun", *arguments, status=status).stderr
    assert message in errors and errors.count("\n") == 1
    assert os.listdir() == []


def test_only_force_replaces_a_run_and_then_all_of_it():
    puppet = Puppet()
    puppet("fork", "leak 1 8", "exit 0")
    assert "still writing" in run("mprun", "-fo", "c.bin", "true", status=125).stderr
    puppet.end()
    run("mprun", "-o", "c.1.bin", "true")
    assert "already exists; add -f" in run("mprun", "-o", "c.bin", "true", status=125).stderr
    assert len(captures()) == 3
    run("mprun", "-fo", "c.bin", "true")
    assert captures() == ["c.bin", "c.1.bin"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR2, signal.SIGRTMIN])
def test_the_program_gets_each_signal_once(number):
    puppet = Puppet(popen={"start_new_session": True})
    puppet(f"handle {int(number)}", f"handle {int(signal.SIGRTMAX)}")
    os.killpg(puppet.process.pid, number)
    # Signals are relayed in order of number, so this one comes after any second copy.
    puppet.process.send_signal(signal.SIGRTMAX)
    wait_until(lambda: puppet(f"signals {int(signal.SIGRTMAX)}"))
    assert puppet("signals") == 2
    puppet.process.send_signal(number)
    wait_until(lambda: puppet("signals") == 3)
    puppet.end()


@pytest.mark.skipif(bool(os.environ.get("MP_SANITIZED")), reason="a sanitizer uses ptrace itself")
@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_so_it_does_from_its_start_if_mprun_is_slow():
    script = """if True:
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN, signal.SIGRTMAX])
        if not os.fork():
            os.killpg(0, signal.SIGRTMIN)
            os.kill(os.getpgrp(), signal.SIGRTMAX)
            os._exit(0)
        signal.sigwait([signal.SIGRTMAX])
        while signal.sigtimedwait([signal.SIGRTMIN], 0):
            print("got it")"""
    slowly = ["strace", "-o", os.devnull, "-e", "inject=socketpair:delay_enter=200000", "setsid"]
    done = execute([*slowly, tool("mprun"), "-q", sys.executable, "-Sc", script])
    assert done.stdout == "got it\n"


def test_it_stops_and_continues_with_the_program():
    puppet = Puppet(popen={"process_group": 0})
    puppet.process.send_signal(signal.SIGTSTP)
    wait_until(lambda: state_of(puppet.pid) == state_of(puppet.process.pid) == "T")
    puppet.process.send_signal(signal.SIGCONT)
    assert puppet("pid") == puppet.pid
    puppet.end()


def test_the_program_inherits_signals_limits_and_descriptors_unchanged():
    def arrange():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.close(0)

    for command in (
        ["grep", "^Sig[BI]", "/proc/self/status"],
        ["cat", "/proc/self/limits"],
        ["sh", "-c", "for n in 0 1 2 3 4 5 6 7 8 9; do [ -e /dev/fd/$n ] && echo $n; done; true"],
    ):
        plain = subprocess.run(command, capture_output=True, text=True, preexec_fn=arrange)
        assert run("mprun", "-fo", "c.bin", *command, preexec_fn=arrange).stdout == plain.stdout


def test_the_program_has_the_terminal():
    # The shell misses a signal that comes just before it blocks in `read`, so it spins instead.
    script = (
        "trap 'echo interrupted; exit 7' INT; read x </dev/tty; echo got $x; while :; do :; done"
    )
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(tool("mprun"), ["mprun", "-q", "sh", "-c", script])
    seen = b""
    for keys, answer in ((b"this\n", b"got this"), (b"\x03", b"interrupted")):
        os.write(terminal, keys)
        while answer not in seen:
            seen += os.read(terminal, 100)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7


def test_a_reader_sees_the_end_when_the_program_closes_its_output():
    command = [tool("mprun"), "-q", "sh", "-c", "exec >&-; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.read() == b"" and process.poll() is None


def test_a_process_that_outlives_the_first_is_still_finished():
    os.mkfifo("in")
    script = f"'{program('puppet')}' <in >out 2>&1 & exec >&- 2>&-; until [ -s out ]; do :; done"
    with open(os.open("in", os.O_RDWR), "w", buffering=1) as commands:
        commands.write("pid\n")
        assert "still running" in run("mprun", "-o", "c.bin", "sh", "-c", script).stderr
        commands.write("leak 4 55\nraise 9\n")
        name = f"c.{int(Path('out').read_text().split()[0])}.bin"
        wait_until(lambda: verdict(name)["verdict"] == "valid")
    assert sizes(name) == [55] * 4


def test_a_program_that_is_still_loading_when_the_first_ends_is_streamed_too():
    os.mkfifo("gate")
    Path("in").write_text("leak 4 55\n")
    # The loader waits at the pipe, then finds no library in it and goes on.
    script = f"LD_PRELOAD=$LD_PRELOAD:./gate '{program('puppet')}' <in >out 2>&1 &"
    reader, writer = os.pipe()
    run("mprun", f"--output-fd={writer}", "--only=puppet", "sh", "-c", script, pass_fds=[writer])
    os.close(writer)
    with open("gate", "w"):
        time.sleep(0.2)
    with open(reader, "rb") as stream:
        Path("c.bin").write_bytes(stream.read())
    assert sizes("c.bin") == [55] * 4


def test_a_stalled_reader_does_not_keep_signals_from_the_program():
    reader, writer = os.pipe()
    puppet = Puppet(output_fd=writer, compress="none", popen={"pass_fds": [writer]})
    puppet("churn 50000 4000")
    wait_until(lambda: not select.select([], [writer], [], 0)[1])
    os.close(writer)
    puppet.process.terminate()
    wait_until(lambda: not os.path.exists(f"/proc/{puppet.pid}") or state_of(puppet.pid) == "Z")
    with open(reader, "rb") as stream:
        Path("c.bin").write_bytes(stream.read())
    puppet.end(-signal.SIGTERM)
    assert len(sizes("c.bin", function="churn_on_command")) == 50000


def test_as_a_containers_first_process_it_reaps_orphans_and_finishes_every_file():
    os.mkfifo("in")
    script = f"""
        orphan=$(true & echo $!)
        while [ -e /proc/$orphan ]; do :; done
        exec 3<>in
        '{program("puppet")}' <in >out &
        echo leak 4 55 >&3
        until [ -s out ]; do :; done"""
    container = need_namespaces("--pid", "--fork", "--kill-child", "--mount-proc")
    done = execute([*container, tool("mprun"), "-o", "c.bin", "sh", "-c", script])
    assert done.returncode == 0 and "still running" not in done.stderr
    run("mpcheck", "--strict", *captures())
    assert sizes(*captures()) == [55] * 4


def test_files_that_closed_early_have_their_names_and_no_writer_when_it_ends():
    shutil.copy(program("puppet"), "app")
    script = "".join(f"start\nleak 1 {8 * n}\nstop\n" for n in range(1, 21))
    command = [tool("mprun"), "-qo", "c.bin", "--paused", "./app"]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        process.communicate(script.encode())
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    os.unlink("app")
    assert [sizes(name) for name in captures()] == [[8 * n] for n in range(1, 21)]


def test_names_stay_readable_when_the_binary_is_gone():
    shutil.copy(program("puppet"), "app")
    run("mprun", "-o", "c.bin", "./app", input="leak 1 8\n")
    os.unlink("app")
    (row,) = rows("--events=alloc", "c.bin")
    assert (row["function"], os.path.basename(row["file"])) == ("leak", "puppet.c")


def test_it_works_from_a_directory_with_a_space():
    for part in ("bin/mprun", "lib/libmpcapture.so"):
        Path("my tools", part).parent.mkdir(parents=True)
        shutil.copy(BUILD / part, Path("my tools", part))
    command = ["my tools/bin/mprun", "-o", "c.bin", program("puppet")]
    subprocess.run(command, input=b"leak 1 8\n", check=True, capture_output=True)
    assert sizes("c.bin") == [8]
    os.unlink("my tools/lib/libmpcapture.so")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 125 and "cannot find libmpcapture.so" in done.stderr


def test_the_suggested_glob_matches_no_other_capture():
    run("mprun", "-o", "c2.bin", "true")
    said = run("mprun", "-o", "c.bin", "sh", "-c", "ls; ls").stderr
    assert said.endswith("next: mpreport c.*bin\n")


def test_the_program_s_own_output_is_not_replaced_by_the_capture():
    os.symlink("/proc/self/fd/1", "stdout")
    with open("log", "w") as log:
        command = [tool("mprun"), "-fo", "stdout", "true"]
        done = subprocess.run(command, stdout=log, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 125 and "own output" in done.stderr and os.path.islink("stdout")
