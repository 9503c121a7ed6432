"""No output is more open than the umask, its inputs or the file that it replaces."""
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from harness import HANG_SECONDS, LIBRARY, run
from imports import foreign

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root, to use other groups")
TEAM, STRANGERS = 4001, 4002

# Opens its umask, then has a forked child and a spawned one allocate.
DAEMON = """
import os, sys
os.umask(0)
if sys.argv[1:]:
    os.setegid(int(sys.argv[1]))
    os.setgid(int(sys.argv[1]))
if not os.fork():
    bytearray(1 << 20)
    sys.exit()
os.wait()
os.system("ls >/dev/null")
"""
COMMAND = [sys.executable, "-S", "-c", DAEMON]


def mode(path):
    return os.stat(path).st_mode & 0o7777


def modes(pattern):
    found = [mode(path) for path in Path().glob(pattern)]
    assert len(found) >= 2
    return set(found)


def capture(name, bits, group=-1):
    run("mprun", "-q", "-o", name, "true")
    os.chown(name, -1, group)
    os.chmod(name, bits)
    return name


@pytest.mark.parametrize("umask", [0o077, 0o027, 0o002], ids=oct)
def test_a_daemons_umask_does_not_open_its_captures(umask):
    run("mprun", "-q", "-o", "run.bin", *COMMAND, umask=umask)
    assert modes("run*") == {0o666 & ~umask}


def test_without_mprun_the_first_umask_holds():
    environment = {**os.environ, "LD_PRELOAD": str(LIBRARY), "MP_OUTPUT": "run.bin"}
    subprocess.run(COMMAND, env=environment, umask=0o027, check=True, timeout=HANG_SECONDS)
    assert modes("run*") == {0o640}


def test_the_program_keeps_its_own_umask():
    assert run("mprun", "-q", "sh", "-c", "umask", umask=0o026).stdout == "0026\n"


@needs_root
def test_a_group_that_the_program_takes_gets_no_more_than_everyone():
    run("mprun", "-q", "-o", "run.bin", *COMMAND, STRANGERS, umask=0o027)
    assert mode("run.bin") == 0o640 and modes("run.*.bin") == {0o600}


def test_a_run_that_replaces_a_private_capture_is_private():
    run("mprun", "-qfo", capture("run.bin", 0o600), *COMMAND, umask=0o022)
    assert modes("run*") == {0o600}


@needs_root
def test_a_run_that_replaces_another_groups_capture_gives_its_own_group_nothing():
    run("mprun", "-qfo", capture("run.bin", 0o640, TEAM), "true", umask=0o022)
    assert mode("run.bin") == 0o600


TOOLS = ["mpmerge", "mprepair", "mpimport", "mpreport --format=html"]


@pytest.mark.parametrize("command", TOOLS)
@pytest.mark.parametrize(
    "umask, source, replaced, expected",
    [
        (0o022, 0o600, None, 0o600),
        (0o022, 0o777, None, 0o644),
        (0o000, 0o640, 0o666, 0o640),
        (0o022, 0o644, 0o600, 0o600),
        (0o027, 0o666, 0o666, 0o640),
    ],
)
def test_an_output_gets_what_all_allow(command, umask, source, replaced, expected):
    capture("in.bin", source)
    if command == "mpimport":
        Path("in.bin").write_bytes(foreign.heaptrack())
    if replaced:
        capture("out", replaced)
    run(*command.split(), "in.bin", "-fo", "out", umask=umask)
    assert mode("out") == expected


def test_every_input_counts_and_so_does_standard_input():
    run("mpmerge", capture("a.bin", 0o644), capture("b.bin", 0o600), "-o", "both", umask=0)
    with open("b.bin") as private:
        run("mpmerge", "-o", "redirected", stdin=private, umask=0)
    assert mode("both") == mode("redirected") == 0o600


@needs_root
def test_a_group_keeps_its_access_and_no_other_gains_it():
    run("mpmerge", capture("a.bin", 0o640, TEAM), "-o", "team", umask=0o022)
    assert (mode("team"), os.stat("team").st_gid) == (0o640, TEAM)
    run("mpmerge", "a.bin", capture("b.bin", 0o640, STRANGERS), "-o", "mixed", umask=0o022)
    assert mode("mixed") == 0o600
    run("mpmerge", capture("c.bin", 0o604, STRANGERS), "-o", "barred", umask=0o022)
    assert mode("barred") == 0o600


def test_the_mask_of_an_acl_is_not_taken_for_the_groups_access():
    owner, user, group, mask, others, nobody = 1, 2, 4, 16, 32, 0xFFFFFFFF
    entries = [(owner, 6, nobody), (user, 4, os.getuid()), (group, 0, nobody)]
    entries += [(mask, 4, nobody), (others, 0, nobody)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    os.setxattr(capture("a.bin", 0o600), "system.posix_acl_access", acl)
    run("mpmerge", "a.bin", "-o", "out", umask=0o022)
    assert (mode("a.bin"), mode("out")) == (0o640, 0o600)

    os.mkdir("shared")
    os.setxattr("shared", "system.posix_acl_default", acl)
    run("mpmerge", "a.bin", "-o", "shared/out", umask=0o022)
    assert mode("shared/out") == 0o640
