"""mpcat --follow and mpreport --follow."""
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
from harness import HANG_SECONDS, LIBRARY, program, run, tool, wait_until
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


def bytes_read_by(process):
    return int(Path(f"/proc/{process.pid}/io").read_text().split()[1])


@pytest.mark.parametrize(
    "command, shown",
    [(["mpcat", "--format=csv", "--min-size=1000"], ",%d,"), (["mpreport", "--format=csv"], "%d,")],
)
def test_a_refresh_reads_only_what_is_new(command, shown):
    puppet = Puppet()
    puppet("churn 1500000 50", "leak 1 7000001")
    with follow(*command) as follower:
        await_text(shown % 7000001)
        puppet("free 1", "leak 1 7000002")
        await_text(shown % 7000002)
        before = bytes_read_by(follower)
        puppet("free 1", "leak 1 7000003")
        await_text(shown % 7000003)
        assert bytes_read_by(follower) - before < os.path.getsize("c.bin")
        puppet.end()
        assert follower.wait(HANG_SECONDS) == 0


@pytest.mark.parametrize("view", ["peak", "tree", "summary"])
def test_the_last_report_is_that_of_the_files_that_are_left(view):
    puppet = Puppet(rotate="300ms")
    puppet("leak 1 1000")
    with follow("mpreport", view, "--format=folded") as mpreport:
        await_text(";leak 1000\n")
        puppet("sleep 300", "leak 1 8", "leak 1 2000")
        wait_until(lambda: re.search(r";leak [23]00[08]\n", Path("out").read_text()))
        os.unlink("c.bin")
        puppet("leak 1 500")
        puppet.end()
        assert mpreport.wait(HANG_SECONDS) == 0
    whole = run("mpreport", view, "--format=folded", *captures()).stdout
    assert whole and Path("out").read_text().endswith(whole)


def test_a_pid_of_another_namespace_is_not_taken_for_ours():
    """The program is pid 1 there, and some pid 1 is always alive here."""
    isolate = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if subprocess.run([*isolate, "true"]).returncode:
        pytest.skip("needs user namespaces")
    command = [*isolate, "env", f"LD_PRELOAD={LIBRARY}", "MP_OUTPUT=c.bin", "MP_DURATION=2s"]
    script = b"leak 1 8\nsleep 2100\nleak 1 8\n"
    subprocess.run([*command, program("puppet")], input=script, capture_output=True, check=True)
    ending = json.loads(run("mpcat", "--format=jsonl", "--events=end", "c.bin").stdout)
    assert ending["pid"] == 1 and "stop" in ending.values()
    run("mpcat", "--follow", "c.bin")
