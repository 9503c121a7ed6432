"""With --strict-skips, as CI runs, a skip is a failure unless it is listed here.

A missing program is never listed: scripts/bootstrap installs all that the tests need."""
import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def always():
    return True


def has_no_namespaces():
    attempt = "unshare --map-root-user --mount --net --pid --fork --mount-proc true"
    return subprocess.run(attempt.split(), capture_output=True).returncode != 0


# A pattern in the skip's reason, and when that skip is expected.
EXPECTED = {
    # The user and the machine.
    r"needs root|only root": lambda: os.geteuid() != 0,
    r"honours setuid": lambda: os.statvfs(tempfile.gettempdir()).f_flag & os.ST_NOSUID,
    r"unshare|namespaces|mount(ed)? here": lambda: os.geteuid() != 0 or has_no_namespaces(),
    r"two cores": lambda: len(os.sched_getaffinity(0)) < 2,
    r"libc6-i386|PR_SET_TSC": lambda: platform.machine() != "x86_64",
    r"Linux 6\.1[35]": lambda: KERNEL < (6, 15),
    r"no seccomp filter": lambda: "Seccomp:\t0" not in Path("/proc/self/status").read_text(),
    # These are set for the whole machine, which a test must not change.
    r"no swap|(reserved|transparent) huge pages|perf cannot run here|real-time priorities": always,
    r"no cgroup .* on this machine": always,
    # The build and the tree.
    r"plain build|default build|a sanitizer": lambda: os.environ.get("MP_SANITIZED"),
    r"git checkout": lambda: not (Path(__file__).parents[1] / ".git").exists(),
    # A contributor may do without conda-forge. CI may not.
    r"with micromamba on PATH": lambda: not shutil.which("micromamba") and "CI" not in os.environ,
    # Not every mirror of conda-forge has these builds.
    r"no python-3\.15t:|3\.1(3t|5|5t) lacks (greenlet|gevent)|3\.14t lacks gevent": always,
}


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail on an unexpected skip")


def fail_if_unexpected(config, report):
    if not report.skipped or not config.getoption("--strict-skips"):
        return
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "marked xfail"
    if not any(re.search(pattern, reason) and holds() for pattern, holds in EXPECTED.items()):
        vars(report).pop("wasxfail", None)
        report.outcome = "failed"
        report.longrepr = (
            f"Unexpected skip ({reason}). Have scripts/bootstrap install what the test needs, "
            "or list the skip in tests/conftest.py."
        )


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    fail_if_unexpected(item.config, (yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector):
    fail_if_unexpected(collector.config, (yield).get_result())
