"""With no options, a planted fault is the first row of the first table."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, run
from pythons import SYSTEM
from scripted import ranking, report
from tables import first_table
from test_build import plain_build_only
from test_heap_library import Heap

SHOP = """import json
import flask
import storage

app, seen = flask.Flask("shop"), []


@app.route("/")
def index():
    seen.append(storage.load(1 << 20))  # planted
    return json.dumps(len(seen))


def main():
    for _ in range(30):
        app.test_client().get("/")
"""
STORAGE = "def load(size):\n    return bytearray(size)  # planted\n"
PACKAGES = "venv/site-packages"


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def planted(text, mark="planted"):
    return next(i for i, line in enumerate(text.splitlines(), 1) if line.endswith(mark))


def first_row(*options):
    """The function and place of the summary's first row."""
    row = first_table("run.bin", *options)[0]
    return row.function, row.place


def record_python(*arguments):
    environment = {**os.environ, "PYTHONPATH": os.path.abspath(PACKAGES)}
    run("mprun", "-fo", "run.bin", "--", SYSTEM, *arguments, env=environment)


def assert_the_library_agrees():
    heap = Heap("run.bin")
    heap.advance()
    rows = {}
    for row in report("allocations", "run.bin")["rows"]:
        key = (row["function"], row["line"] or 0)
        rows[key] = rows.get(key, 0) + row["bytes"]
    assert heap.by_line("allocated_bytes") == {key: size for key, size in rows.items() if size}


@pytest.fixture
def shop():
    write(f"{PACKAGES}/shop/__init__.py", "")
    write(f"{PACKAGES}/shop/app.py", SHOP)
    write(f"{PACKAGES}/shop/__main__.py", "from shop.app import main\nmain()\n")
    write(f"{PACKAGES}/storage.py", STORAGE)
    for launcher in ("start.py", "venv/bin/shop"):
        write(launcher, "from shop.app import main\nmain()\n")


@pytest.mark.parametrize(
    "command",
    [["start.py"], ["venv/bin/shop"], ["-m", "shop"], ["-c", "import shop.app; shop.app.main()"]],
)
def test_an_installed_application_is_blamed_however_it_starts(shop, command):
    record_python(*command)
    assert first_row() == ("index", f"shop/app.py:{planted(SHOP)}")


def test_mine_chooses_another_package(shop):
    record_python("start.py")
    assert first_row("--mine=storage") == ("load", f"storage.py:{planted(STORAGE)}")
    assert first_row("--mine=flask")[1].startswith("flask/app.py:")
    assert first_row("--skip=shop") == ("load", f"storage.py:{planted(STORAGE)}")


def test_callers_in_a_library_show_their_package(shop):
    record_python("start.py")
    assert "dispatch_request  flask/app.py:" in run("mpreport", "peak", "run.bin").stdout


def test_a_short_script_that_uses_a_package_keeps_the_blame(shop):
    write("job.py", "import storage\nkept = storage.load(30 << 20)\n")
    record_python("job.py")
    assert first_row() == ("<module>", "job.py:2")


def test_a_call_that_imports_on_the_way_is_no_import():
    write(f"{PACKAGES}/lazy.py", "def fetch():\n    import table\n")
    write(f"{PACKAGES}/table.py", "TABLE = bytearray(30 << 20)\n")
    write("job.py", "import lazy\nlazy.fetch()\n")
    record_python("job.py")
    assert first_row() == ("<module>", "job.py:2")


GENERATED = """import collections, dataclasses, jinja2
Point = collections.namedtuple("Point", "x y z")
tags = dataclasses.field(default_factory=list)
Order = dataclasses.make_dataclass("Order", [("tags", list, tags)])
page = jinja2.Template("{%% for i in range(200) %%}{{ keep('x' * 99 ~ i) }}{%% endfor %%}")
pieces = []
kept = [%s for _ in range(%d)]
"""


@pytest.mark.parametrize(
    "call, count",
    [("Point(1, 2, 3)", 200_000), ("Order()", 100_000), ("page.render(keep=pieces.append)", 500)],
)
def test_code_that_a_library_generates_is_not_blamed(call, count):
    write("job.py", GENERATED % (call, count))
    record_python("job.py")
    assert first_row()[1] == "job.py:7"
    rows = report("peak", "run.bin")["rows"]
    assert sum(row["bytes"] for row in rows if (row["file"] or "").startswith("<")) < 2 << 20
    run("mpmerge", "--redact", "-o", "redacted.bin", "run.bin")
    redacted = report("peak", "redacted.bin")["rows"][0]
    assert (redacted["line"], redacted["bytes"]) == (7, rows[0]["bytes"])


def test_a_program_on_the_command_line_is_the_users_own():
    load = "def load():\n    return json.loads('\"%s\"' % ('x' * 30_000_000))"
    record_python("-c", f"import json\n{load}\nkept = load()")
    assert first_row() == ("load", "<string>:3")


def test_files_of_one_name_are_told_apart():
    write("web/views.py", "def fill():\n    return bytearray(30 << 20)\n")
    write("admin/views.py", "def fill():\n    return bytearray(1 << 20)\n")
    write("job.py", "import web.views as a, admin.views as b\nkept = a.fill(), b.fill()\n")
    record_python("job.py")
    assert first_row() == ("fill", "web/views.py:2")


def record_an_import():
    write(f"{PACKAGES}/atlas/__init__.py", "from . import maps\n")
    write(f"{PACKAGES}/atlas/maps.py", "TABLE = bytearray(30 << 20)\n")
    write("job.py", "import atlas\n")
    record_python("job.py")


def test_an_import_is_one_frame_with_its_name():
    record_an_import()
    assert first_row() == ("import atlas", "job.py:1")
    lines = run("mpreport", "peak", "run.bin", "--format=folded").stdout.splitlines()
    heaviest = max(lines, key=lambda line: int(line.rpartition(" ")[2]))
    assert re.findall(r";(import [\w.]+);<module>", heaviest) == [
        "import atlas",
        "import atlas.maps",
    ]
    assert not any("_find_and_load" in line for line in lines)
    whole = run("mpreport", "peak", "run.bin", "--format=folded", "--interpreter-frames").stdout
    assert "_find_and_load" in whole


@plain_build_only
def test_the_library_folds_imports_too():
    record_an_import()
    assert_the_library_agrees()


WRAPPERS = ROOT / "tests/programs/blame/wrappers.cc"
FAULTS = ["direct", "nested", "arena", "shared"]


@pytest.fixture(scope="module")
def wrappers(tmp_path_factory):
    path = tmp_path_factory.mktemp("blame") / "wrappers"
    subprocess.run(["c++", "-O1", "-g", "-fno-builtin", WRAPPERS, "-o", path], check=True)
    return path


@pytest.mark.parametrize("fault", FAULTS)
def test_wrappers_are_told_by_what_they_do(wrappers, fault):
    run("mprun", "-o", "run.bin", "--", wrappers, fault)
    line = planted(WRAPPERS.read_text(), f"planted: {fault}")
    assert first_row()[1] == f"wrappers.cc:{line}"
    assert ranking("leaks", "run.bin", name="line")[0] == (line, pytest.approx(1e6, rel=0.05))


@plain_build_only
@pytest.mark.parametrize("fault", FAULTS)
def test_the_library_tells_wrappers_too(wrappers, fault):
    run("mprun", "-o", "run.bin", "--", wrappers, fault)
    assert_the_library_agrees()


def test_mine_takes_a_wrapper_back(wrappers):
    run("mprun", "-o", "run.bin", "--", wrappers, "direct")
    assert first_row("--mine=obtain")[0] == "obtain"


def test_a_row_does_not_hide_the_whole_of_a_library():
    if not shutil.which("clang-tidy"):
        pytest.skip("no clang-tidy")
    write("map.cc", "#include <map>\nstd::map<int, int> sizes{{1, 2}};\n")
    checks = "-checks=-*,bugprone-sizeof-container"
    run("mprun", "-o", "run.bin", "--", "clang-tidy", checks, "map.cc", "--")
    assert "runClangTidy" not in first_row()[0]
    sizes = [size for _, size in ranking("peak", "run.bin")]
    assert sizes[0] < sum(sizes) / 3
    assert "libclang-cpp" in ranking("peak", "run.bin", "--by=module", name="module")[0][0]
