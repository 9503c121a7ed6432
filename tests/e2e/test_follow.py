"""mpcat --follow and mpreport --follow."""
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
from harness import HANG_SECONDS, run, tool, wait_until
from puppets import Puppet, captures


def follow(name, *args):
    with open("out", "w") as out:
        return subprocess.Popen([tool(name), "--follow", *args, "c.bin"], stdout=out)


def await_text(text):
    wait_until(lambda: text in Path("out").read_text())


def test_mpcat_prints_each_event_once_from_every_new_file():
    run("mprun", "-o", "c.1.bin", "sh", "-c", "echo another run")
    options = ["--format=csv", "--events=alloc,free,fork,start,end,gap"]
    with follow("mpcat", *options) as mpcat:
        puppet = Puppet(rotate="600ms")
        puppet("leak 3 111")
        await_text(",111,")
        puppet("fork", "leak 2 222")
        await_text(",222,")
        puppet("churn 3000 50", "exit 0")
        before = len(captures())
        wait_until(lambda: puppet("leak 1 8") or len(captures()) > before)
        puppet("leak 1 333")
        await_text(",333,")
        puppet("free 2")
        puppet.end()
        assert mpcat.wait(HANG_SECONDS) == 0
    os.unlink("c.1.bin")
    assert len(captures()) >= 3
    whole = run("mpcat", *options, *captures()).stdout.splitlines()
    followed = Path("out").read_text().splitlines()
    for pid in {line.split(",")[2] for line in whole}:
        assert [row for row in followed if row.split(",")[2] == pid] == [
            row for row in whole if row.split(",")[2] == pid
        ]
    assert len(followed) == len(whole)


def test_mpreport_counts_an_idle_worker_and_ends_with_the_leaks():
    puppet = Puppet()
    puppet("leak 1 1000", "fork", "leak 1 2000")
    with follow("mpreport", "--format=folded") as mpreport:
        await_text(";leak 3000\n")
        puppet("free 1", "exit 0", "leak 1 500")
        puppet.end()
        assert mpreport.wait(HANG_SECONDS) == 0
    assert (
        Path("out")
        .read_text()
        .endswith(run("mpreport", "leaks", "--format=folded", *captures()).stdout)
    )


def test_mpreport_redraws_a_terminal_in_place():
    puppet = Puppet()
    ours, theirs = pty.openpty()
    with subprocess.Popen([tool("mpreport"), "--follow", "c.bin"], stdout=theirs) as mpreport:
        for amount in (b"1.0 MiB", b"2.0 MiB"):
            puppet("leak 1 1048576")
            seen = b""
            while not re.search(rb"\033\[H.*%s.*leak.*Still being written" % amount, seen, re.S):
                seen += os.read(ours, 4096)
        mpreport.terminate()
    puppet.end()
    assert b"unfinished" not in seen and b"missing" not in seen and b"from" not in seen


@pytest.mark.parametrize("name", ["mpcat", "mpreport"])
def test_following_ends_when_the_writer_is_dead_or_the_reader_gone(name):
    puppet = Puppet(keeper=False)
    command = [tool(name), "--follow", "c.bin"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as unread:
        unread.stdout.close()
        assert unread.wait(HANG_SECONDS) == 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as follower:
        puppet("leak 1 8")
        puppet.send("raise 9")
        puppet.end(-9)
        assert b"mprepair" in follower.communicate(timeout=HANG_SECONDS)[1]
    assert "needs the name" in run(name, "--follow", status=2).stderr
