"""`diff` follows code that has moved, and refuses runs that were not recorded alike."""
import subprocess
from pathlib import Path

import pytest
from harness import run
from pythons import SYSTEM
from scripted import FLAGS, MINIMUM_LIFETIME, Script, ranking, report

PYTHON = """def load():
    kept.append(bytearray(3 << 20))
    kept.append(bytearray(5 << 20))
kept = []
load()
"""
C = """#include <stdlib.h>
void *volatile kept;
int main(void) {
    kept = malloc(3 << 20);
    kept = malloc(5 << 20);
}
"""


def record(directory, text):
    source = Path(directory, "job.c" if "#include" in text else "job.py").absolute()
    source.parent.mkdir()
    source.write_text(text)
    command = [SYSTEM, source]
    if source.suffix == ".c":
        command = [source.with_suffix("")]
        subprocess.run(["cc", "-g", source, "-o", *command], check=True)
    run("mprun", "-o", f"{directory}.bin", "--", *command)


@pytest.mark.parametrize("text, line", [(PYTHON, 5), (C, 7)], ids=["python", "c"])
def test_only_the_new_line_differs_in_another_checkout(text, line):
    lines = text.splitlines(keepends=True)
    lines.insert(line - 3, lines[line - 3].replace("5 <<", "9 <<"))
    record("old", text)
    record("new", "\n\n" + "".join(lines))
    rows = [row for row in report("diff", "old.bin", "new.bin")["rows"] if abs(row["change"]) > 1e6]
    assert [(row["line"], row["before"], row["change"] >> 20) for row in rows] == [(line, 0, 9)]
    text = run("mpreport", "diff", "old.bin", "new.bin").stdout
    assert "  job." in text and "new/job" not in text
    folded = run("mpreport", "diff", "old.bin", "new.bin", "--format=folded").stdout
    assert "/old/" not in folded
    pairs = [[int(word) >> 20 for word in each.split()[-2:]] for each in folded.splitlines()]
    assert sorted(filter(any, pairs)) in ([[0, 9], [3, 3], [5, 5]], [[8, 17]])


def capture(name, sites, fields=()):
    script = Script(fields=fields)
    for frames, size in sites.items():
        script.alloc(1, size, frames)
    return script.save(name, end=10)


@pytest.mark.parametrize(
    "before, after, changes",
    [
        ({"f:5": 10, "f:6": 900}, {"f:6": 10, "f:7": 950}, [(7, 50)]),
        ({"f:5": 10, "g:9": 900}, {"g:2": 900, "f:7": 10}, []),
        ({"f:5": 10, "f:6": 900}, {"f:5": 900}, [(None, -10)]),
        (
            {"f:5": 10, "f:7": 900, "g:20": 5},
            {"f:5": 10, "f:9": 30, "g:20": 5},
            [(7, -900), (9, 30)],
        ),
    ],
    ids=["shifted", "reordered", "deleted", "another branch"],
)
def test_lines_are_paired(before, after, changes):
    runs = capture("a.bin", before), capture("b.bin", after)
    assert ranking("diff", *runs, name="line", value="change") == changes


def test_many_small_blocks_do_not_hide_that_a_line_is_the_same():
    script = Script().alloc(1, 3 << 20, "f:2").alloc(1, 5 << 20, "f:3")
    for _ in range(300):
        script.alloc(1, 56, "f:2")
    later = capture("b.bin", {"f:4": 3 << 20, "f:5": 9 << 20, "f:6": 5 << 20})
    changes = ranking("diff", script.save("a.bin", end=10), later, name="line", value="change")
    assert changes == [(5, 9 << 20), (4, -300 * 56)]


def test_runs_with_and_without_small_objects_are_refused():
    plain, objects = [(FLAGS, 3)], [(FLAGS, 7)]
    runs = capture("a.bin", {"job.py:1": 10}, plain), capture("b.bin", {"job.py:1": 24}, objects)
    done = run("mpreport", "diff", *runs, status=2)
    assert "b.bin counts Python's small objects and a.bin does not" in done.stderr
    assert done.stdout == ""
    native = capture("a.bin", {"f:1": 10}, plain), capture("b.bin", {"f:1": 24}, objects)
    assert ranking("diff", *native, value="change") == [("f", 14)]


def test_sampled_objects_compare_with_exact_ones_but_not_with_none():
    code = "kept = [str(i) for i in range(200_000)]"
    for mode in ("sampled", "all", "none"):
        run("mprun", f"--python-objects={mode}", "-o", f"{mode}.bin", "--", SYSTEM, "-c", code)
    totals = report("diff", "sampled.bin", "all.bin")["totals"]
    assert totals["after_bytes"] == pytest.approx(totals["before_bytes"], rel=0.2)
    run("mpreport", "diff", "none.bin", "sampled.bin", status=2)


def test_runs_that_are_culled_differently_compare_only_what_culling_keeps():
    runs = capture("a.bin", {"f": 10}), capture("b.bin", {"f": 24}, [(MINIMUM_LIFETIME, 1000)])
    assert "same --min-lifetime" in run("mpreport", "diff", *runs, status=2).stderr
    assert ranking("diff", *runs, "--measure=leaked", value="change") == [("f", 14)]
