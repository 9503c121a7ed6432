"""An output appears whole or not at all, and no input is ever touched."""
import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, run, tool, wait_until
from specimens import built, on_small_disk, saved, snapshot

GOOD = built(batches=20)
pytestmark = pytest.mark.parametrize(
    "writer", [["mpmerge"], ["mpmerge", "--from=0.1"], ["mprepair"]], ids=" ".join
)


@pytest.fixture(autouse=True)
def before(in_scratch_directory):
    saved("a.bin", GOOD)
    saved("old.bin", b"precious")
    return snapshot()


def test_only_force_overwrites_and_it_keeps_links_and_modes(writer, before):
    assert "-f" in run(*writer, "a.bin", "-o", "old.bin", status=2).stderr
    assert snapshot() == before
    os.chmod("old.bin", 0o640)
    os.symlink("old.bin", "link.bin")
    run(*writer, "a.bin", "-fo", "link.bin")
    run("mpcheck", "old.bin")
    assert Path("link.bin").is_symlink() and os.stat("old.bin").st_mode & 0o777 == 0o640


def test_an_input_is_never_the_output_by_any_name(writer):
    os.link("a.bin", "hard")
    os.symlink("a.bin", "soft")
    for name in "a.bin", "./a.bin", "hard", "soft":
        assert "also an input" in run(*writer, "a.bin", "-fo", name, status=2).stderr
    with open("a.bin", "rb") as redirected:
        run(*writer, "-fo", "a.bin", stdin=redirected, status=2)
    with open("a.bin", "ab") as appended:
        command = [tool(writer[0]), *writer[1:], "a.bin", "-o", "-"]
        assert subprocess.run(command, stdout=appended, stderr=subprocess.PIPE).returncode == 2
    assert Path("a.bin").read_bytes() == GOOD


@pytest.mark.parametrize("name", ["absent/out.bin", "a.bin/out.bin", ".", "", "/dev/full"])
def test_an_unwritable_output_gets_one_line(writer, before, name):
    (line,) = run(*writer, "a.bin", "-fo", name, status=2).stderr.splitlines()
    assert f"{name}: cannot write" in line and snapshot() == before


def test_a_file_size_limit_leaves_no_half_file(writer, before):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))

    done = run(*writer, "a.bin", "-fo", "old.bin", preexec_fn=limit, status=2)
    assert "ulimit -f" in done.stderr and snapshot() == before


def test_a_full_disk_leaves_no_half_file(writer):
    done = on_small_disk(
        "4k", '"$@" a.bin -o disk/out; echo $?; ls -A disk', tool(writer[0]), *writer[1:]
    )
    assert done.stdout == "2\n" and "disk/out: cannot write: No space left" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_ctrl_c_in_the_middle_of_writing_leaves_no_half_file(writer, before, number):
    environment = {
        **os.environ,
        "LD_PRELOAD": str(BUILD / "programs" / "libfaults.so"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
        **{"FAULT_KIND": "write", "FAULT_AT": "2", "FAULT_SIGNAL": str(int(number))},
    }
    run(
        *[*writer, "a.bin", "-fo", "old.bin"],
        env=environment,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        status=-number,
    )
    assert snapshot() == before


def test_a_file_that_appears_meanwhile_is_not_overwritten(writer):
    command = [tool(writer[0]), *writer[1:], "-o", "out.bin"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_until(lambda: list(Path().glob(".mp-*")))
        saved("out.bin", b"first")
        assert b"already exists" in process.communicate(GOOD)[1]
    assert Path("out.bin").read_bytes() == b"first" and not list(Path().glob(".mp-*"))
