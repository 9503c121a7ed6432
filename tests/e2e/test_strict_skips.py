"""CI fails on a skip that tests/conftest.py does not expect."""
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT

PASSING = "import pytest\ndef test_one(): pass\n"
IN_A_TEST = "def test_two(): pytest.skip({!r})"


def run_suite(source, *options, **variables):
    shutil.copy(ROOT / "tests" / "conftest.py", ".")
    Path("test_sample.py").write_text(PASSING + source)
    command = [sys.executable, "-B", "-m", "pytest", "--rootdir=.", *options]
    variables = dict(os.environ, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **variables)
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    "source",
    [
        IN_A_TEST.format("go is not installed"),
        "@pytest.mark.skipif(True, reason='go is not installed')\ndef test_two(): pass",
        "@pytest.mark.xfail\ndef test_two(): assert False",
        "pytest.importorskip('absent_module')",
    ],
    ids=["call", "mark", "xfail", "module"],
)
def test_an_unlisted_skip_fails(source):
    done = run_suite(source, "--strict-skips")
    assert done.returncode and "Unexpected skip" in done.stdout


def test_any_skip_passes_without_the_option():
    assert run_suite(IN_A_TEST.format("go is not installed")).returncode == 0


@pytest.mark.parametrize("sanitized, status", [("1", 0), ("", 1)])
def test_a_listed_skip_passes_only_while_its_condition_holds(sanitized, status):
    source = IN_A_TEST.format("it runs in the plain build only")
    assert run_suite(source, "--strict-skips", MP_SANITIZED=sanitized).returncode == status
