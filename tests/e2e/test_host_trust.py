"""mprun lends no rights to the processes that it records, and they trust only their own mprun."""
import os
import shutil
import signal
import socket
import sys
from pathlib import Path

import pytest
from harness import program, tool, wait_until
from hosts import (
    CAPTURE,
    FIRST,
    SECOND,
    assert_whole,
    await_sealed,
    count,
    dialogue,
    execute,
    needs_root,
    recorded,
    stacks,
)
from specimens import hidden_tail

STEADY = [program("host_output"), "steady"]
NOBODY = 65534

# Hands its keeper one file, opened with the given flags, under the name of another.
MISLEADER = f"""
import os, socket, struct, sys
*_, address, password, _, _, _ = os.environ["MP_RUN"].split(":")
opened, flags, named = sys.argv[1:]
fd = os.open(opened, int(flags))
if os.geteuid() == 0:
    os.setuid({NOBODY})
keeper = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
keeper.connect("\\0mprun-" + address)
message = struct.pack("QIIBB", int(password), 1, 0, 1, 0) + named.encode().ljust(3 * 4096, b"\\0")
socket.send_fds(keeper, [message], [fd])
"""


def mislead(opened, flags, named):
    arguments = [opened, str(flags), os.path.abspath(named)]
    command = ["env", "-u", "LD_PRELOAD", sys.executable, "-c", MISLEADER, *arguments]
    done = execute([tool("mprun"), "--only=nothing", "-o", "run.bin", *command])
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_a_file_that_the_process_could_only_read_is_not_written():
    execute(recorded("preload", STEADY))
    before = Path(CAPTURE).read_bytes()
    mislead(CAPTURE, os.O_RDONLY, CAPTURE)
    assert Path(CAPTURE).read_bytes() == before
    # With the right to write, the same message does get symbols appended.
    mislead(CAPTURE, os.O_RDWR, CAPTURE)
    assert len(Path(CAPTURE).read_bytes()) > len(before)


@needs_root
def test_a_path_that_leads_elsewhere_is_not_opened():
    Path("own").touch()
    os.mkfifo("pipe")
    assert "pipe: is no longer there" in mislead("own", os.O_RDWR, "pipe")


@needs_root
@pytest.mark.parametrize("streamed", [False, True], ids=["file", "stream"])
@pytest.mark.parametrize("scenario", ["by_fork", "unprivileged_parent", "quietly_unprivileged"])
def test_modules_are_read_with_the_rights_that_the_process_was_left_with(scenario, streamed):
    os.mkdir("private", 0o700)
    command = [shutil.copy(program("host_processes"), "private/app"), scenario]
    streaming = ["sh", "-c", f'"$@" 3>{CAPTURE}', "sh", tool("mprun"), "--output-fd=3"]
    assert (
        execute([*streaming, *command] if streamed else recorded("mprun", command)).returncode == 0
    )
    shutil.rmtree("private")
    for stack in stacks(FIRST):
        assert "__libc_start_main" in stack and ("main" in stack) == (scenario == "by_fork")
    assert count(FIRST) >= 2


def test_mprun_survives_a_truncated_tail():
    with dialogue(recorded("mprun", STEADY)) as talk:
        talk.reach("half")
        tail = os.path.realpath(hidden_tail(CAPTURE))

        def maps_first_page():
            lines = Path(f"/proc/{talk.process.pid}/maps").read_text().splitlines()
            return any(tail in line and int(line.split()[2], 16) == 0 for line in lines)

        wait_until(maps_first_page)
        os.chmod(tail, 0o600)
        os.truncate(tail, 0)
        # mprun answers the SIGBUS by mapping zeros there.
        wait_until(lambda: not maps_first_page())
        talk.process.terminate()
        talk.process.wait()
        status, _, said = talk.finish()
    assert status == -signal.SIGTERM and "some events are lost" in said


@needs_root
def test_another_user_who_takes_a_dead_keepers_name_is_told_nothing():
    command = ["sh", "-c", 'echo "$MP_RUN"; exec "$@"', "sh", *STEADY]
    with dialogue(recorded("mprun", command)) as talk:
        address = talk.process.stdout.readline().split(":")[-5]
        talk.reach("half")
        talk.process.kill()
        talk.process.wait()
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
            stranger.bind(f"\0mprun-{address}")
            os.seteuid(NOBODY)
            try:
                stranger.listen()
            finally:
                os.seteuid(0)
            talk.finish()
            stranger.setblocking(False)
            with stranger.accept()[0] as call:
                assert call.recv(100) == b""
    await_sealed()
    assert_whole()
    assert count(SECOND) == 1
