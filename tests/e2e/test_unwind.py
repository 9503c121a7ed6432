"""The stacks of real programs' allocations are compared with libunwind's, frame for frame."""
import os
import shutil
import subprocess

import pytest
from harness import BUILD, HANG_SECONDS, ROOT, program


def compare(*command, text=""):
    """The program's output, and the shim's counts."""
    done = subprocess.run(
        command,
        input=text,
        env={**os.environ, "LD_PRELOAD": str(BUILD / "tests" / "unwind_shim.so")},
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert done.returncode == 0, done.stderr
    pairs = (pair.split("=") for pair in done.stderr.splitlines()[-1].split())
    counts = {name: int(value) for name, value in pairs}
    assert counts["wrong"] == 0, done.stderr
    assert counts["walks"] > 1000
    assert counts["kept"] > counts["frames"] / 3
    assert counts["shortened"] > counts["walks"] / 3
    assert counts["inferred"] > counts["sites"] * 0.6
    return done.stdout, counts


def test_sqlite_stacks_are_whole_and_right():
    script = (ROOT / "bench/workloads/rows.sql").read_text().replace("400000", "1000")
    output, counts = compare("sqlite3", ":memory:", text=script)
    assert output.startswith("1000|500500\n")
    assert counts["cut"] == counts["guessed"] == 0


def test_python_stacks_are_whole_and_right_through_extensions_and_threads():
    script = """
import ctypes, decimal, json, ssl, threading
thread = threading.Thread(target=lambda: json.loads("[" * 100 + "1," * 999 + "1" + "]" * 100))
thread.start()
thread.join()
print(ctypes.CFUNCTYPE(ctypes.c_int)(lambda: len(bytes(5000)))())
"""
    output, counts = compare("/usr/bin/python3", "-", text=script)
    assert output == "5000\n"
    assert counts["cut"] == counts["guessed"] == 0


def test_stacks_are_whole_and_right_while_exceptions_unwind():
    output, counts = compare(program("unwind_exceptions"))
    assert output == "40000\n"
    assert counts["cut"] == counts["guessed"] == 0


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_node_stacks_continue_through_generated_code():
    script = "let n = 0; for (let i = 0; i < 1e4; i++) n += new ArrayBuffer(100).byteLength; n"
    output, counts = compare("node", "-p", script)
    assert output == "1000000\n"
    assert counts["guessed"] > 500
    assert counts["cut"] < counts["walks"] / 1000
