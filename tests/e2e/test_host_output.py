"""Whatever becomes of the capture, the program runs on, and the loss is told."""
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import program, run, tool, wait_until
from hosts import (
    CAPTURE,
    FIRST,
    SECOND,
    assert_readable_but_lossy,
    assert_whole,
    await_sealed,
    both_ways,
    captures,
    count,
    dialogue,
    endings,
    execute,
    need_namespaces,
    recorded,
    tails,
    unharmed,
)
from specimens import hidden_tail

HOST = program("host_output")
STEADY = [HOST, "steady"]


def limited(option, value):
    return ["prlimit", f"--{option}={value}"]


def on_file_system(*mount):
    """Runs a command with disk/ mounted, and copies the files out afterwards."""
    os.mkdir("disk")
    script = f'mount {" ".join(mount)} none disk && "$@"; ended=$?; cp -RT disk . 2>&-; exit $ended'
    return [*need_namespaces("--mount"), "sh", "-c", script, "sh"]


@both_ways
@pytest.mark.parametrize("size", ["4k", "400k"])
def test_a_full_disk(way, size):
    around = on_file_system("-t", "tmpfs", "-o", f"size={size}")
    said = unharmed(way, STEADY, around=around, complains=True, output=f"disk/{CAPTURE}")
    assert ("No space left on device" in said) == (way == "mprun")
    assert_readable_but_lossy()
    assert endings() == [("write error", 28)] and not tails()
    assert count(FIRST) == 1 or size == "4k"


@both_ways
def test_a_file_size_limit_below_the_size_of_the_tail(way):
    said = unharmed(way, STEADY, around=limited("fsize", 200_000), complains=True)
    assert ("File too large" in said) == (way == "mprun")
    assert_readable_but_lossy()
    assert (count(FIRST), count(SECOND), endings()) == (1, 0, [("write error", 27)])
    assert 190_000 < os.path.getsize(CAPTURE) <= 200_000


@both_ways
def test_a_file_size_limit_of_nothing(way):
    said = unharmed(way, STEADY, around=limited("fsize", 0), complains=True)
    assert "File too large" in said
    assert all(run("mpcheck", name, status=1) for name in captures())


def test_a_file_size_limit_that_the_program_sets_itself():
    said = unharmed("mprun", [*limited("fsize", 200_000), *STEADY], complains=True)
    assert said.count("File too large") == 1
    assert_readable_but_lossy()


@pytest.mark.parametrize("read", [0, 100_000])
def test_a_closed_pipe(read):
    reader, writer = os.pipe()
    command = [tool("mprun"), "-q", f"--output-fd={writer}", *STEADY]
    with dialogue(command, pass_fds=[writer]) as talk:
        os.close(writer)
        talk.resume()
        with open(reader, "rb") as pipe:
            Path(CAPTURE).write_bytes(pipe.read(read))
        status, output, said = talk.finish()
    assert (status, output) == (0, "half\ndone\n") and "Broken pipe" in said
    assert_readable_but_lossy(verdict=1)


def test_a_closed_standard_error_leaves_the_exit_status_alone():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([tool("mprun"), "sh", "-c", "exit 3"], stderr=writer)
    os.close(writer)
    assert done.returncode == 3


@both_ways
@pytest.mark.parametrize("call", ["mmap", "fallocate"])
def test_no_file_system_has_the_call(way, call):
    unharmed(way, STEADY, around=[HOST, "without", call])
    assert_whole()
    assert (count(FIRST), count(SECOND), tails()) == (1, 1, [])


@both_ways
def test_a_file_system_without_fallocate(way):
    unharmed(way, STEADY, around=on_file_system("-t", "ramfs"), output=f"disk/{CAPTURE}")
    assert_whole()
    assert (count(FIRST), count(SECOND), tails()) == (1, 1, [])


@pytest.mark.parametrize("handler", ["return", "exit"])
def test_a_sandbox_may_trap_a_call_of_ours_and_close_exec_or_exit_there(handler):
    unharmed("mprun", [HOST, "trapping", handler])
    assert_whole()
    assert (count(FIRST), count(SECOND), endings()) == (1, handler == "return", [("exit", 0)])


def interfere(way, deed):
    with dialogue(recorded(way, STEADY)) as talk:
        talk.reach("half")
        deed()
        talk.resume()
        talk.reach("done")
        status, _, said = talk.finish()
    assert status == 0
    return said


@both_ways
def test_a_deleted_capture(way):
    said = interfere(way, lambda: [os.unlink(name) for name in os.listdir()])
    assert ("was deleted" in said) == (way == "mprun")
    assert not os.listdir()


@both_ways
@pytest.mark.parametrize("size", [0, 1000])
def test_a_truncated_capture(way, size):
    said = interfere(way, lambda: os.truncate(CAPTURE, size))
    assert ("was cut short" in said) == (way == "mprun")
    assert os.path.getsize(CAPTURE) == size
    assert_readable_but_lossy(verdict=1)


@both_ways
def test_truncating_every_file_spares_the_tail(way):
    as_a_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    after_an_exec = ["sh", "-c", 'exec "$@"', "sh", *STEADY]
    with dialogue([*as_a_user, *recorded(way, after_an_exec)]) as talk:
        talk.reach("half")
        assert (captures(), tails()) == ([CAPTURE], [hidden_tail(CAPTURE).name, f"{CAPTURE}.tail"])
        execute([*as_a_user, "truncate", "-s0", *os.listdir()])
        status, output, _ = talk.finish()
    assert (status, output, os.path.getsize(CAPTURE)) == (0, "done\n", 0)


@both_ways
def test_a_moved_capture_goes_on_under_its_new_name(way):
    interfere(way, lambda: os.rename(CAPTURE, "c-moved.bin"))
    assert_whole()
    assert count(SECOND) == 1


@both_ways
@pytest.mark.parametrize("megabytes", [6, 10, 16, 24])
def test_an_address_space_limit_too_tight_for_us(way, megabytes):
    limit = limited("as", megabytes << 20)
    alone = execute([*limit, *STEADY])
    command = (
        [*limit, *recorded(way, STEADY)] if way == "preload" else recorded(way, limit + STEADY)
    )
    done = execute(command)
    assert (done.returncode, done.stdout) == (alone.returncode, alone.stdout) == (0, "half\ndone\n")
    assert "Cannot allocate memory" in done.stderr or count(SECOND) == 1


@both_ways
def test_a_program_that_uses_up_its_address_space(way):
    unharmed(way, [*limited("as", 200 << 20), HOST, "exhausts_memory"])
    assert_whole()
    assert (count(FIRST), count(SECOND)) == (1, 1)


@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL], ids=["stopped", "killed"])
def test_the_program_outlives_mprun(blow):
    with dialogue(recorded("mprun", STEADY)) as talk:
        talk.reach("half")
        talk.process.send_signal(blow)
        talk.resume()
        talk.reach("done")
        talk.process.send_signal(signal.SIGCONT)
        status, _, said = talk.finish()
    assert (status, said) == (0 if blow == signal.SIGSTOP else -blow, "")
    await_sealed()
    wait_until(lambda: not tails())
    assert_whole()
    assert (count(FIRST), count(SECOND), endings()) == (1, 1, [("exit", 0)])
