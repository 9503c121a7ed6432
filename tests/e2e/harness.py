"""Runs the built tools and test programs."""
import csv
import io
import os
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MP_BUILD", ROOT / "build"))
LIBRARY = BUILD / "lib" / "libmpcapture.so"
ENVIRONMENTS = ROOT / "build" / "environments"
# For PYTHONPATH, where a child imports mp_profiler.
PACKAGES = ROOT / "python"
HANG_SECONDS = 180


def tool(name):
    return str(BUILD / "bin" / name)


def program(name):
    return str(BUILD / "programs" / name)


def environment(name):
    """The directory of a line of scripts/environments. Without it, the test is skipped."""
    if not (ENVIRONMENTS / name / "installed").exists():
        pytest.skip(f"no {name}: run scripts/bootstrap environments, with micromamba on PATH")
    return ENVIRONMENTS / name


def run(name, *args, status=0, **options):
    """Runs a tool and checks its exit status, unless status is None."""
    options.setdefault("text", True)
    options.setdefault("timeout", HANG_SECONDS)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([tool(name), *map(str, args)], capture_output=True, **options)
    assert status is None or done.returncode == status, (done.returncode, done.stderr)
    return done


def rows(*args, status=0):
    """The CSV rows of mpcat, as dictionaries."""
    text = run("mpcat", "--format=csv", *args, status=status).stdout
    return list(csv.DictReader(io.StringIO(text)))


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


def wait_until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
