"""The pytest plugin: with the system's pytest, and with a newer one beside pytest-memray."""
import json
import os
import re
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import HANG_SECONDS, PACKAGES, environment, run
from pythons import SYSTEM

SUITE = """
import mmap, subprocess, threading, time, unittest
import pytest
from pytest import mark

kept = []

def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()

def test_hoard():
    kept.append(bytearray(60 << 20))

@mark.limit_memory("1 MB")
def test_after_hoard():
    kept.clear()
    bytearray(1000 << 10)

@mark.limit_memory("24 MB")
def test_over():
    bytearray(24 << 20)  # over

# Each object takes 133 bytes, so samples could not tell these two apart.
@pytest.fixture
def slots():
    return [None] * 2000

@mark.limit_memory("268000 B")
def test_small_objects_within(slots):
    for n in range(2000):
        slots[n] = bytes(100)

@mark.limit_memory("266000 B")
def test_small_objects_over(slots):
    for n in range(2000):
        slots[n] = bytes(100)

@mark.limit_memory("10 MB")
def test_mapping_over():
    kept.append(mmap.mmap(-1, 40 << 20, flags=mmap.MAP_PRIVATE))
    for _ in range(40 << 8):
        kept[-1].write(b"x" * 4096)

@mark.limit_memory("1 MB")
def test_thread_over():
    in_thread(lambda: bytearray(2 << 20))

@mark.limit_memory("1 MB", current_thread_only=True)
def test_thread_left_out():
    in_thread(lambda: bytearray(2 << 20))

def remember():
    kept.append(bytes(5000))  # leak

@mark.limit_leaks("40 KB")
def test_leak_over():
    for _ in range(10):
        remember()

@mark.limit_leaks("40 KB", filter_fn=lambda s: "remember" not in [f.function for f in s.frames])
def test_leak_filtered():
    for _ in range(10):
        remember()

@mark.limit_leaks("4 MB")
def test_kept_mapping_over():
    kept.append(mmap.mmap(-1, 20 << 20, mmap.MAP_PRIVATE))
    for at in range(0, 20 << 20, 4096):
        kept[-1][at] = 1

@mark.limit_leaks("1 KB")
def test_garbage_is_no_leak():
    for n in range(1000):
        cycle = [(n, n), bytes(100)]
        cycle.append(cycle)

@mark.limit_memory("1 MB")
class TestCase(unittest.TestCase):
    def test_unittest_over(self):
        bytearray(2 << 20)

@mark.xfail(strict=True)
@mark.limit_memory("1 MB")
def test_expected():
    bytearray(2 << 20)

@mark.limit_memory("1 MB")
def test_own_fault_over():
    assert not bytearray(2 << 20), "its own message"

@mark.limit_memory("plenty")
def test_bad_size_over():
    pass

@pytest.fixture
def sealed_off(monkeypatch):
    for name in "subprocess.Popen", "subprocess.run", "socket.socket", "time.sleep":
        monkeypatch.setattr(name, None)
    monkeypatch.chdir("/")

@mark.limit_memory("1 MB")
def test_with_patched_modules(sealed_off):
    pass
"""


def line_of(comment):
    (number,) = [n for n, line in enumerate(SUITE.split("\n"), 1) if line.endswith(f"# {comment}")]
    return f"test_suite.py:{number}"


def run_suite(*options, python=SYSTEM, status=1):
    """Returns the output, and each test's failure or None."""
    Path("test_suite.py").write_text(SUITE)
    Path("scratch").mkdir(exist_ok=True)
    variables = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    done = subprocess.run(
        [python, "-B", "-m", "pytest", "-p", "mp_profiler.pytest_plugin", "--strict-markers"]
        + ["--junitxml=results.xml", "--basetemp=base", *options],
        env=dict(variables, PYTHONPATH=str(PACKAGES), TMPDIR=os.path.abspath("scratch")),
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert done.returncode == status, done.stdout + done.stderr
    cases = ElementTree.parse("results.xml").iter("testcase") if status < 2 else []
    return done.stdout + done.stderr, {case.get("name"): case.findtext("failure") for case in cases}


def beside_memray():
    return str(environment("notebook") / "bin" / "python3")


@pytest.mark.parametrize("with_memray", [False, True], ids=["alone", "xdist and pytest-memray"])
def test_each_test_is_charged_for_its_own_memory(with_memray):
    if with_memray:
        output, failures = run_suite("--mp", "-n", "2", python=beside_memray())
    else:
        output, failures = run_suite("--mp")
    assert len(failures) == SUITE.count("def test_")
    failed = {name for name in failures if failures[name]}
    assert failed == {name for name in failures if name.endswith("_over")}, output

    assert re.search(rf"24\.0 MiB  test_over  {line_of('over')}\n", failures["test_over"])
    assert re.search(rf"49\.\d KiB  remember  {line_of('leak')}\n", failures["test_leak_over"])
    assert "test_leak_over  test_suite.py:" in failures["test_leak_over"]
    assert "its own message" in failures["test_own_fault_over"]
    assert "'plenty', but must be a size" in failures["test_bad_size_over"]

    commands = re.findall(r"(?m)^Next: (.*)", "\n".join(filter(None, failures.values())))
    kept = {str(path) for path in Path.cwd().glob("scratch/mp-*/*") if "expected" not in path.name}
    assert {shlex.split(command)[-1] for command in commands} == kept
    assert len(kept) == len(failed - {"test_own_fault_over", "test_bad_size_over"})
    command = shlex.split(failures["test_over"].split("Next: ")[1])
    assert json.loads(run(*command, "--format=json").stdout)["rows"][0]["bytes"] >> 20 == 24

    listed = re.findall(r"(?m)^ +[\d.]+ MiB  test_suite.py::(\S+)", output)
    assert listed[:3] == ["test_hoard", "test_mapping_over", "test_over"] and len(listed) == 5
    assert re.search(r"test_hoard\n +60\.0 MiB  test_hoard  test_suite.py:14\n", output)


def test_without_the_flag_only_marked_tests_are_recorded():
    output, failures = run_suite("--mp-dir=kept", "-k", "hoard or test_over and not unittest")
    assert [name for name in failures if failures[name]] == ["test_over"]
    assert "most memory" not in output
    assert sorted(path.name.split("-")[2] for path in Path("kept").iterdir()) == [
        "test_after_hoard",
        "test_over",
    ]


def test_pytest_memray_keeps_its_markers_unless_the_flag_is_given():
    _, failures = run_suite("-k", "test_over", python=beside_memray())
    assert "Test was limited to 24.0MiB" in failures["test_over"]
    output, _ = run_suite("--mp", "--memray", python=beside_memray(), status=4)
    assert "either --mp or --memray" in output
