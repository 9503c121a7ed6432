"""mpreport's text, JSON, CSV and folded output."""
import csv
import io
import json
import os
import pty
import subprocess
import sys
import unicodedata

import pytest
from harness import run, tool
from scripted import Script, ranking, report

VIEWS = [
    *"summary peak leaks allocations temporary timeline growth tree".split(),
    *["live --at=5ms", "diff --at=0 --at=9ms", "tree --inverted", "leaks --stacks"],
]
NAMES = ['=cmd("a,b")', "semi;colon", "new\nline", "\x1b[31mred", "bad\udcff", "長い名前" * 30]


@pytest.fixture
def odd():
    script = Script(fields=[(10, "a\nb")])
    for time in range(30):
        script.alloc(time, 1000, ["main", *NAMES[time % len(NAMES) :]][:3], thread=100 + time % 2)
    script.alloc(30, 1, ["main", NAMES[0]], until=30)
    script.add("mark", 3, text=NAMES[3])
    script.add("note", 3, text=NAMES[2])
    return script.save("odd.bin")


def columns(line):
    return sum(1 + (unicodedata.east_asian_width(each) == "W") for each in line)


@pytest.mark.parametrize("view", VIEWS)
def test_text_fits_the_terminal_and_holds_no_control_bytes(odd, view):
    for width in 30, 80:
        environment = {**os.environ, "COLUMNS": str(width), "LC_ALL": "C.UTF-8"}
        text = run("mpreport", *view.split(), odd, env=environment, encoding="utf-8").stdout
        assert "Capture" in text and text.replace("\n", "").isprintable()
        assert all(columns(line) <= width and line == line.rstrip() for line in text.split("\n"))


@pytest.mark.parametrize("by", ["line", "function", "module", "stack", "process", "thread"])
def test_every_view_has_the_same_rows_in_csv_and_json(odd, by):
    for view in VIEWS[1:]:
        command = (*view.split(), odd, f"--by={by}")
        text = run("mpreport", *command, "--format=csv").stdout
        table, rows = list(csv.DictReader(io.StringIO(text))), report(*command)["rows"]
        assert text.count("\n") == len(rows) + 1 == len(table) + 1
        for printed, row in zip(table, rows):
            assert not any(value.startswith("=") for value in printed.values())
            for key, value in printed.items():
                assert isinstance(row[key], str) or json.loads(value or "null") == row[key]


def test_names_survive_json(odd):
    assert {name for name, _ in ranking("leaks", odd)} == {*NAMES[1:4], "bad\\xff", NAMES[5]}


def test_folded_stacks_are_merged_by_name_and_add_up(odd):
    script = Script().alloc(0, 1, "main:1 f:2").alloc(0, 2, "main:3 f:4").alloc(0, 4, "")
    script.alloc(0, 8, "main a.py:5").alloc(0, 16, "main a.py:6").alloc(1, 32, ["x;y"])

    def folded(*args):
        return sorted(run("mpreport", *args, "--format=folded").stdout.splitlines())

    assert folded("leaks", script.save("a.bin")) == [
        *["[no stack] 4", "main;a (a.py:5) 8", "main;a (a.py:6) 16", "main;f 3", "x,y 32"]
    ]
    assert "1/100;main;f 2" in folded("leaks", "a.bin", "--by=thread", "--sort=count")
    assert "x,y 0 32" in folded("diff", "a.bin", "--at=0", "--at=1ms")
    assert sum(int(line.split()[-1]) for line in folded("leaks", odd)) == 30_000


@pytest.mark.parametrize("format", ["text", "json", "csv", "folded"])
def test_a_stack_ten_thousand_deep_works(format):
    frames = [f"f{depth % 7}" for depth in range(10_000)]
    name = Script().alloc(0, 64, frames).save("deep.bin")
    for view in ["tree"], ["tree", "--inverted"], ["leaks", "--stacks"]:
        text = run("mpreport", *view, name, f"--format={format}").stdout
        whole = format != "csv" or view[0] == "tree"
        assert text.count("f6") == frames.count("f6") * whole


def test_a_narrow_terminal_keeps_a_line_number_and_the_end_of_a_path():
    name = Script().alloc(0, 1, [f"/{'長' * 40}/last.py:1234"]).save("a.bin")
    for width in "60", "61":
        options = dict(env={**os.environ, "COLUMNS": width, "LC_ALL": "C.UTF-8"}, encoding="utf-8")
        row = run("mpreport", "peak", name, "--by=module", **options).stdout.splitlines()[-1]
        assert "…長" in row and row.endswith("/last.py") and columns(row) <= int(width)
    options["env"]["COLUMNS"] = "30"
    assert run("mpreport", "peak", name, **options).stdout.endswith("….py:1234\n")


def test_callers_leave_out_the_start_of_the_program():
    run("mprun", "-o", "a.bin", "--", sys.executable, "-c", "bytearray(10**8)")
    assert "__libc_start" not in run("mpreport", "peak", "a.bin", "--top=1").stdout
    assert "__libc_start" in run("mpreport", "peak", "a.bin", "--top=1", "--stacks").stdout


def on_terminal(name, **variables):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    with subprocess.Popen([tool("mpreport"), "leaks", name], stdout=theirs, env=environment):
        os.close(theirs)
        shown = b""
        while b"main" not in shown:
            shown += os.read(ours, 65536)
    os.close(ours)
    return shown


def test_colour_is_only_for_a_terminal_that_wants_it():
    name = Script().alloc(0, 1, "main").save("a.bin")
    assert b"\x1b[" in on_terminal(name)
    assert b"\x1b" not in on_terminal(name, NO_COLOR="1") + on_terminal(name, TERM="dumb")
    assert run("mpreport", name, env={**os.environ, "LC_ALL": "C"}).stdout.isascii()
