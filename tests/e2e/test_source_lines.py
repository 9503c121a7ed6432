"""The lines of source that reports show, and the functions that only their files tell apart."""
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import run
from scripted import Script, report

APP = """def load():
    big = bytearray(50 << 20)
    small = bytearray(8 << 20)  # </script>
    return big, small


kept = load()
more = bytearray(1 << 20)
"""
BLAMED = "big = bytearray(50 << 20)"


def python_run(capture, top="", name="app.py"):
    Path(name).write_text(top + APP)
    run("mprun", "-qo", capture, "--", sys.executable, "-S", Path(name).resolve())
    return capture


def namesakes():
    for name, mib in ("db", 40), ("net", 1):
        Path(f"{name}.c").write_text(
            "#include <stdlib.h>\n#include <string.h>\n"
            "static void *init(void) {\n"
            f"\treturn memset(malloc({mib} << 20), 1, {mib} << 20);\n}}\n"
            f"void *(*start_{name})(void) = init;\n"
        )
    Path("main.c").write_text(
        "extern void *(*start_db)(void), *(*start_net)(void);\n"
        "int main(void) { return !start_net() || !start_db(); }\n"
    )
    subprocess.run(["cc", "-g", "db.c", "net.c", "main.c", "-o", "app"], check=True)
    run("mprun", "-qo", "app.bin", "--", "./app")
    return "app.bin"


def shows(line, *args):
    """Text and page must agree."""
    text, page = (run("mpreport", *args, f"--format={each}").stdout for each in ("text", "html"))
    assert (line in text) == (line.replace("<", r"\u003c") in page)
    return line in text


def test_source_is_shown_until_the_file_changes_unless_it_is_left_out_or_redacted():
    capture = python_run("a.bin")
    assert re.search(
        rf"load  app.py:2\n +[|│] {re.escape(BLAMED)}\n",
        run("mpreport", capture).stdout,
    )
    assert shows(BLAMED, "peak", capture) and not shows(BLAMED, capture, "--no-source")
    assert BLAMED not in json.dumps(report(capture))
    run("mpmerge", "--redact", capture, "-o", "public.bin")
    assert not shows("bytearray(", "public.bin")
    Path("other.py").write_text("#\nchanged = 1\n")
    os.utime("other.py", (1, 1))
    os.replace("other.py", "app.py")
    assert not shows("changed = 1", capture)
    Path("app.py").unlink()
    os.mkfifo("app.py")
    assert not shows(BLAMED, capture)


def test_native_source_that_was_edited_after_the_build_is_not_shown():
    assert shows("return memset(malloc(40 << 20)", namesakes())
    built = os.stat("app").st_mtime_ns
    os.utime("app", ns=(built, os.stat("db.c").st_mtime_ns - 1))
    assert not shows("return memset(malloc(40 << 20)", "app.bin")


@pytest.mark.parametrize("top, shown", [("#!/usr/bin/python3\n", True), ("", False)])
def test_a_file_is_read_only_if_it_looks_like_source(top, shown):
    assert shows(BLAMED, python_run("a.bin", top, name="tool")) == shown


def test_another_machines_source_needs_a_sysroot_and_stays_text():
    Path("root/srv").mkdir(parents=True)
    Path("root/srv/app.py").write_bytes(b"\tx = '\x1b[31m\xff' + " + "é".encode() * 500)
    os.utime("root/srv/app.py", (1, 1))
    Script().alloc(0, 9, "/srv/app.py:1").alloc(0, 5, "/srv/app.py:99").save("a.bin")
    assert not shows("x = '", "a.bin")
    (line,) = re.findall(r"x = .*", run("mpreport", "peak", "a.bin", "--sysroot=root").stdout)
    assert re.fullmatch(r"x = '\\x1b\[31m\\xff' \+ é+\.\.\.", line)


def test_static_functions_of_one_name_stay_apart():
    capture = namesakes()
    rows = report("peak", capture, "--by=function")["rows"]
    assert [(Path(row["file"]).name, row["bytes"] >> 20) for row in rows] == [
        ("db.c", 40),
        ("net.c", 1),
    ]
    graph = run("mpreport", capture, "--format=svg").stdout
    assert re.findall(r"<title>init\n(\S+) MiB.*\n.*/(\w+\.c)<", graph) == [
        ("40.0", "db.c"),
        ("1.0", "net.c"),
    ]
    (folded,) = run("mpreport", capture, "--format=folded").stdout.splitlines()
    assert folded.endswith(f";main;init {41 << 20}")
