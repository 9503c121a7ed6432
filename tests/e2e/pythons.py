"""The interpreters that the tests run, and what their captures say."""
import functools
import json
import os
import subprocess

import pytest
from harness import ROOT, run

SYSTEM = "/usr/bin/python3"
PROGRAMS = ROOT / "tests" / "programs" / "python"
VERSIONS = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
VARIABLE = "MP_TEST_PYTHONS"


def ask(python, source):
    return subprocess.run([python, "-c", source], capture_output=True, text=True)


@functools.cache
def version_of(python):
    answer = ask(python, "import sys; print('%d.%d' % sys.version_info[:2] + sys.abiflags)")
    assert answer.returncode == 0, answer.stderr
    return answer.stdout.strip()


def need(python, module):
    if ask(python, f"import {module}").returncode:
        pytest.skip(f"{python} lacks {module}")


def interpreters():
    return [SYSTEM, *filter(None, os.environ.get(VARIABLE, "").split(":"))]


each_python = pytest.mark.parametrize("python", interpreters(), ids=version_of)


def record(directory, *command, options=(), **environment):
    """Runs a command under mprun, and returns its result and the files that it left."""
    environment = dict(os.environ, PYTHONDONTWRITEBYTECODE="1", **environment)
    done = run("mprun", "-o", "run.mp", *options, "--", *command, cwd=directory, env=environment)
    return done, captures_in(directory)


def captures_in(directory):
    return sorted(directory.glob("run*.mp*"))


def events(captures, *options):
    text = run("mpcat", "--format=jsonl", "--stacks", *options, *captures).stdout
    return [json.loads(line) for line in text.splitlines()]


def python_frames(event):
    return [
        [frame["function"], frame["file"], frame.get("line", 0)]
        for frame in event.get("frames", [])
        if frame["kind"] == "python"
    ]


def functions(event):
    return [frame.get("function", "") for frame in event["frames"]]
