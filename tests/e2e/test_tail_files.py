"""FILE.tail only points to the tail, so whatever is done to FILE* spares the program."""
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import run, wait_until
from hosts import CAPTURE, assert_whole, both_ways, count
from puppets import Puppet
from specimens import hidden_tail, kept_blocks, killed

LOGROTATE = f"""cat >rules <<END
$PWD/{CAPTURE}* {{
    rotate 1
    copytruncate
}}
END
chmod 600 rules
PATH=$PATH:/usr/sbin logrotate -f -s state rules"""


def as_root_would(script):
    """Root ignores a file's mode. For another user, the same takes a chmod."""
    subprocess.run(["sh", "-ec", f"chmod u+w {CAPTURE}*\n{script}"], check=True)


def kill_both(puppet):
    if puppet.pid != puppet.process.pid:
        puppet.process.kill()
    os.kill(puppet.pid, signal.SIGKILL)
    puppet.end(-signal.SIGKILL)
    wait_until(lambda: "being-written" not in run("mpcheck", "--json", CAPTURE, status=1).stdout)


def assert_repair_finds(blocks, capture=CAPTURE):
    run("mprepair", "--strict", capture, "-fo", "fixed")
    assert count(777, ["fixed"]) == blocks


@both_ways
@pytest.mark.parametrize(
    "script", [f"truncate -s0 {CAPTURE}*", "truncate -s0 *", LOGROTATE], ids=["glob", "all", "log"]
)
def test_the_program_survives_the_truncation_of_every_file(way, script):
    puppet = Puppet(way == "mprun")
    puppet("leak 10 777")
    as_root_would(script)
    assert os.path.getsize(f"{CAPTURE}.tail") == 0
    puppet("churn 100000 100")
    puppet.end()
    assert not list(Path().glob("*.tail"))


@both_ways
@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_an_emptied_pointer_costs_nothing(way, ending):
    puppet = Puppet(way == "mprun")
    puppet("leak 10 777")
    as_root_would(f": >{CAPTURE}.tail")
    puppet("exec", "leak 10 777")
    as_root_would(f": >{CAPTURE}.tail")
    puppet("leak 10 777")
    if ending == "kill":
        kill_both(puppet)
        assert_repair_finds(30)
    else:
        puppet.end()
        assert os.listdir() == [CAPTURE] and count(777) == 30
        assert_whole()


def test_a_copy_on_the_same_machine_needs_only_the_pointer():
    killed("a.bin", 100)
    os.mkdir("copy")
    subprocess.run("cp a.bin* copy", shell=True, check=True)
    assert_repair_finds(100, "copy/a.bin")


def test_a_copy_for_another_machine_needs_the_tail_too():
    killed("a.bin", 100)
    os.mkdir("copy")
    subprocess.run("mv a.bin* copy && mv .a.bin.* kept-back", shell=True, check=True)
    said = run("mprepair", "copy/a.bin", "-o", "early").stdout
    assert "was not copied with it" in said and kept_blocks("early") < 100
    shutil.move("kept-back", Path("copy", hidden_tail("copy/a.bin").name))
    assert_repair_finds(100, "copy/a.bin")


def test_a_later_run_spares_the_tail_of_a_capture_that_was_moved_away():
    killed("a.bin", 100)
    os.mkdir("old")
    subprocess.run("mv a.bin* old", shell=True, check=True)
    killed("a.bin", 200)
    assert_repair_finds(100, "old/a.bin")
    assert_repair_finds(200, "a.bin")


@both_ways
def test_a_process_spares_the_pointer_of_a_later_run(way):
    first = Puppet(way == "mprun")
    subprocess.run(f"rm -f {CAPTURE}*", shell=True, check=True)
    killed(CAPTURE, 100)
    first.end()
    assert_repair_finds(100)


def test_replacing_a_run_removes_its_tail():
    run("mprun", "-fo", killed(CAPTURE, 1), "true")
    assert os.listdir() == [CAPTURE]


def test_the_longest_name_has_a_tail():
    assert_repair_finds(100, killed("n" * (255 - len(".tail")), 100))


def test_the_hidden_tail_is_no_output():
    tail = hidden_tail(killed("a.bin", 1))
    assert "input" in run("mprepair", "a.bin", "-fo", tail, status=2).stderr
