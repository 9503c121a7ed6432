"""Runs a program with and without the preload library, and reads what was captured."""
import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import HANG_SECONDS, LIBRARY, run, tool, wait_until

# The sizes that tests/programs/host.h counts on.
FIRST, SECOND, THIRD = 7001, 7002, 7003
CAPTURE = "c.bin"

both_ways = pytest.mark.parametrize("way", ["mprun", "preload"])
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def need_namespaces(*options):
    """Skips the test unless unshare can do this here, and returns that command."""
    command = ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), *options]
    done = subprocess.run([*command, "true"], capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"needs `{' '.join(command)}`: {done.stderr.strip()}")
    return command


def recorded(way, command, output=CAPTURE, **settings):
    """The command line that records a command. Settings are named as mprun's options are."""
    settings["output"] = output
    if way == "preload":
        variables = [
            f"MP_{name.upper()}={int(v) if v is True else v}" for name, v in settings.items()
        ]
        return ["env", f"LD_PRELOAD={LIBRARY}", *variables, *command]
    options = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in settings.items()
    ]
    return [tool("mprun"), "-q", *options, "--", *command]


def execute(command, **options):
    options.update(stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=HANG_SECONDS)
    return subprocess.run(command, **options)


def unharmed(way, command, around=(), status=0, complains=False, **settings):
    """Checks that the command does the same when recorded. Returns what we said meanwhile."""
    alone = execute([*around, *command])
    assert alone.returncode == status, alone.stderr
    watched = execute([*around, *recorded(way, command, **settings)])
    lines = watched.stderr.splitlines(keepends=True)
    ours = [line for line in lines if line.startswith(("mprun: ", "libmpcapture: "))]
    theirs = "".join(line for line in lines if line not in ours)
    assert (watched.returncode, watched.stdout, theirs) == (status, alone.stdout, alone.stderr)
    assert complains or not ours
    return "".join(ours)


class Dialogue:
    """A running program that stops at each await_test."""

    def __init__(self, process):
        self.process = process

    def reach(self, line):
        assert self.process.stdout.readline() == line + "\n"

    def resume(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()

    def finish(self):
        """Returns the exit status, the rest of the output, and what we said."""
        output, errors = self.process.communicate(timeout=HANG_SECONDS)
        return self.process.returncode, output, errors


@contextmanager
def dialogue(command, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes, **options) as process:
        try:
            yield Dialogue(process)
        finally:
            process.kill()


def captures():
    return sorted(str(path) for path in Path().glob("c*.bin"))


def tails():
    return sorted(str(path) for path in Path().glob("*.tail"))


def events(kinds, *options, files=None):
    arguments = ["--format=jsonl", f"--events={kinds}", *options, *(files or captures())]
    return [json.loads(line) for line in run("mpcat", *arguments).stdout.splitlines()]


def only_size(size):
    return [f"--min-size={size}", f"--max-size={size}"]


def count(size, files=None):
    text = run("mpcat", "--format=csv", "--events=alloc", *only_size(size), *(files or captures()))
    return text.stdout.count("\n") - 1


def stacks(size):
    """For each block of that size, the functions of its stack, innermost first."""
    return [
        [frame.get("function") if frame["kind"] != "cut" else "cut" for frame in event["frames"]]
        for event in events("alloc", "--stacks", *only_size(size))
    ]


def endings(files=None):
    return [(event["kind"], event.get("code", 0)) for event in events("end", files=files)]


def totals():
    return json.loads(run("mpreport", "--format=json", *captures()).stdout)["totals"]


def assert_whole(files=1):
    """The run left so many files, with nothing lost and a heap that makes sense."""
    assert len(captures()) == files
    run("mpmerge", "-f", "-o", "merged.all", *captures())
    run("mpcheck", "--strict", "--heap", "merged.all")


def await_sealed():
    """For processes that outlive mprun."""
    wait_until(lambda: run("mpcheck", *captures(), status=None).returncode == 0)


def assert_readable_but_lossy(path=CAPTURE, verdict=0):
    run("mpcheck", "--heap", path, status=verdict)
    run("mpcheck", "--strict", path, status=1)
