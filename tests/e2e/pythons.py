"""The interpreters that the tests run, and what their captures say."""
import functools
import json
import os
import re
import subprocess

import pytest
from harness import ROOT, environment, run

SYSTEM = "/usr/bin/python3"
PROGRAMS = ROOT / "tests" / "programs" / "python"
# Each is a line of scripts/environments.
VERSIONS = re.findall(r"^python-(\S+)", (ROOT / "scripts" / "environments").read_text(), re.M)
OTHERS = [path for path in os.environ.get("MP_TEST_PYTHONS", "").split(":") if path]


def ask(python, source):
    return subprocess.run([python, "-c", source], capture_output=True, text=True)


@functools.cache
def version_of(python):
    answer = ask(python, "import sys; print('%d.%d' % sys.version_info[:2] + sys.abiflags)")
    assert answer.returncode == 0, answer.stderr
    return answer.stdout.strip()


def need(python, module):
    if ask(python, f"import {module}").returncode:
        pytest.skip(f"Python {version_of(python)} lacks {module}")


def interpreter(name):
    """The path of one of VERSIONS. Any other name is a path already."""
    if name not in VERSIONS:
        return name
    python = str(environment(f"python-{name}") / "bin" / "python3")
    assert version_of(python) == name
    return python


def each_python(test):
    """Runs a test with each interpreter, whose path it gets as `python`."""

    @functools.wraps(test)
    def with_path(*, python, **arguments):
        test(python=interpreter(python), **arguments)

    return pytest.mark.parametrize("python", [SYSTEM, *VERSIONS, *OTHERS])(with_path)


def embedding(python):
    """Builds a program that links this interpreter's shared library, and acts as it does."""
    source = """int Py_BytesMain(int argc, char **argv);
    int main(int argc, char **argv) { return Py_BytesMain(argc, argv); }"""
    directory = ask(python, "import sysconfig; print(sysconfig.get_config_var('LIBDIR'))").stdout
    library = f"{directory.strip()}/libpython{version_of(python)}.so.1.0"
    flags = ["-o", "embedding", "-xnone", library, f"-Wl,-rpath,{directory.strip()}"]
    subprocess.run(["cc", "-xc", "-", *flags], input=source, text=True, check=True)
    return os.path.abspath("embedding")


def record(directory, *command, options=(), **variables):
    """Runs a command under mprun, and returns its result and the files that it left."""
    variables = dict(os.environ, PYTHONDONTWRITEBYTECODE="1", **variables)
    done = run("mprun", "-o", "run.mp", *options, "--", *command, cwd=directory, env=variables)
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
