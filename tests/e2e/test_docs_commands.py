"""Runs every block of README.md, docs/ and the manual pages, as it stands, with installed tools."""
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from attachees import ATTACHEE, running
from harness import HANG_SECONDS, PACKAGES, program, rows, run, wait_until
from manual import PAGES, blocks_of, man_examples
from pythons import SYSTEM
from scripted import Script
from stand_ins import furnish, provide_inputs
from test_build import make, plain_build_only
from test_package_tables import with_libraries

pytestmark = plain_build_only
BLOCKS = [block for page in PAGES for block in blocks_of(page)] + list(man_examples())

# A line that one of these matches is not run. test_docs_references.py checks what it names.
LEFT_OUT = {
    r"mp\w+ .*(\[-|\[OPTION)": "a synopsis",
    r"scripts/bootstrap ": "it installs packages; test_build.py covers it",
    r"(\S+=\S+ )*make .*\b(check|lint|bench|cross|fuzz|coverage)": "it runs tests or benchmarks",
    r"(sudo )?make( |$)": "test_build.py and tests/ship/ do the same in a directory of their own",
    r"sudo apt install ": "it changes the system; tests/ship/ unpacks the package instead",
    r"pip (install|wheel) ": "tests/ship/ does the same in virtual environments",
    r"python -m mp_profiler parquet ": "it needs pyarrow, so it has a test of its own below",
    r"npm ci ": "the lint stage runs it",
}

# A block that starts with one of these holds no commands.
NOT_COMMANDS = {
    "program --hooks-->": "a diagram",
    "mpimport: ": "a message",
    "%": "a notebook's cell; test_python_magic.py runs it",
    "# Loaded once": "a suppression file, which the budgets are run with",
    "#include <inttypes.h>": "total.c, which the commands of its page build and run",
}

# Commands that are meant to fail.
STATUSES = {"mpcheck copy.bin": 3, "mpreport leaks run*.bin --max-leaked=0": 1}

# What a section's text says that its first commands show.
CLAIMS = {
    "recipes.md#a-pre-fork-server": [r"(web[.\d]*bin: valid.*){6}", r" 5 [^\n]*application"],
    "recipes.md#a-data-or-training-job-whose-rss-grew": [
        r"At the peak\n[^\n]*\n +9\d\.\d MiB +unseen, rose here[^\n]*load_dataset  train\.py:4",
        r"96\.0 MiB[^\n]*anonymous mappings",
        r"alloc,[^\n]*train\.py",
    ],
    "recipes.md#a-cluster-job": [r"sampled", r"rank \d: \./solver"],
    "recipes.md#a-server-that-runs-for-days": [r"sampled", r"culled"],
    "recipes.md#a-huge-reservation": [
        r"\A(?:(?!SITE).)*SITE\n[^\n]*load_table.*\nPeak heap.*SITE\n[^\n]*reserve_arena"
    ],
    "recipes.md#a-budget-in-ci": [r"config_\*_load"],
    "library.md#reading": [r"\A[1-9]\d* [1-9]\d*\n\Z"],
    "mpcat.md#mpcat": [r"load_batch", r"\n72 \d"],
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prefix")
    make("install", f"PREFIX={directory}")
    return directory


@pytest.fixture
def bash(prefix):
    environment = dict(
        os.environ,
        PATH=f"{furnish()}:{prefix}/bin:{os.environ['PATH']}",
        PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig",
        LD_LIBRARY_PATH=f"{prefix}/lib",
    )

    def run_command(command, status=0):
        # Files, since a daemon would hold a pipe open. `wait` is for a process substitution.
        script = command.replace("/usr/local/", f"{prefix}/") + "\nwait"
        with open("output", "w+") as output:
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", script],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=HANG_SECONDS,
            )
        shown = Path("output").read_text()
        assert done.returncode == status, f"$ {command}\n{shown}"
        return shown

    return run_command


def commands_of(block):
    lines = block.text.replace("\\\n", "").splitlines()
    if block.language == "console" or block.text.startswith("$ "):
        lines = [line[2:] for line in lines if line.startswith("$ ")]
    lines = [re.sub(r"(^| +)# .*", "", line) for line in lines]
    return [line for line in lines if line and not any(re.match(key, line) for key in LEFT_OUT)]


def has_commands(block):
    return not block.text.startswith(tuple(NOT_COMMANDS)) and commands_of(block)


def each(blocks):
    assert blocks
    return pytest.mark.parametrize("block", blocks, ids=lambda block: block.place)


RUN = [block for block in BLOCKS if has_commands(block)]
C_PARTS = [block for block in RUN if block.language == "c"]
PYTHON_PARTS = [block for block in RUN if block.language == "python"]
WINDOWS = [block for block in RUN if "kill -USR1 PID" in block.text]
ATTACHMENTS = [block for block in RUN if "-p PID" in block.text]
SCRIPTS = [block for block in RUN if block not in C_PARTS + PYTHON_PARTS + WINDOWS + ATTACHMENTS]


def assert_wrote(command):
    """A wrong LD_PRELOAD or a failed stream would leave no file, and no bad status either."""
    for name in re.findall(r"(?:-o |OUTPUT=|cat > )([\w.%-]+)", command):
        assert [path for path in Path().glob(re.sub("%.", "*", name)) if path.stat().st_size]


@each(SCRIPTS)
def test_the_commands_succeed_and_show_what_is_claimed(block, bash):
    for needed in "go", "ms_print", "mpirun":
        if re.search(rf"(?m)(^|&& ){needed} ", block.text) and not shutil.which(needed):
            pytest.skip(f"{needed} is not installed")
    shown = ""
    for command in commands_of(block):
        provide_inputs(command)
        status = next((code for start, code in STATUSES.items() if command.startswith(start)), 0)
        shown += bash(command, status)
        assert_wrote(command)
    is_first = block == next(other for other in SCRIPTS if other.place == block.place)
    for claim in CLAIMS.get(block.place, []) if is_first else []:
        assert re.search(claim, shown, re.DOTALL), shown


@each(WINDOWS)
def test_a_signal_opens_and_closes_a_window(block, bash):
    start, *rest = commands_of(block)
    words = shlex.split(start)
    capture = words[words.index("-o") + 1]
    Path("server").write_text(f"#!/bin/sh\nexec '{program('stand_in')}' --daemon\n")

    def captures():
        return [str(path) for path in Path().glob(capture.replace(".bin", "*.bin"))]

    def events():
        return run("mpcat", *captures(), status=None).stdout

    try:
        bash(start)
        toggles = [command for command in rest if command.startswith("kill ")]
        toggle = toggles[0].replace("PID", Path("server.pid").read_text().strip())
        assert "alloc" not in events()
        bash(toggle)
        wait_until(lambda: "alloc" in events())
        bash(toggle)
        wait_until(lambda: run("mpcheck", *captures(), status=None).returncode == 0)
        for command in rest[len(toggles) :]:
            bash(command)
    finally:
        Path("server.pid").unlink(missing_ok=True)


@each(ATTACHMENTS)
def test_a_running_process_is_attached_to(block, bash):
    with running(ATTACHEE, "serve") as target:
        for command in commands_of(block):
            bash(command.replace("PID", str(target.pid)))
            assert_wrote(command)


@each(C_PARTS)
def test_a_c_program_steers_its_capture(block, bash, prefix):
    include, body = block.text.split("\n\n", 1)
    stubs = "#include <stdlib.h>\n#define load_model() malloc(7001)\n#define serve() malloc(7002)"
    Path("user.c").write_text(f"{include}\n{stubs}\nint main(void) {{ {body} }}\n")
    bash(f"cc -w -fno-builtin -I{prefix}/include user.c -o user && mprun --paused -o a.bin ./user")
    events = rows("--events=alloc,mark", "a.bin")
    assert [row["size"] or row["function"] for row in events][-3:] == ["7001", "loaded", "7002"]


def python_parts(start):
    return [block for block in PYTHON_PARTS if block.text.startswith(start)]


@each(python_parts("import mp_profiler\n\nwith "))
def test_a_python_program_tracks_a_block(block, bash):
    Path("user.py").write_text(block.text)
    bash(f"PYTHONPATH={PACKAGES} python3 -B user.py")
    assert "user.py:4" in bash("mpreport live --at loaded load.bin")


@each(python_parts("import pytest"))
def test_a_suite_keeps_its_limits(block, bash):
    Path("test_user.py").write_text(block.text)
    command = f"PYTHONPATH={PACKAGES} {SYSTEM} -B -m pytest -p mp_profiler.pytest_plugin --mp"
    assert "20.0 MiB  test_user.py::test_parse" in bash(command)


@each(python_parts(("import duckdb", "import mp_profiler.dask")))
def test_a_query_finds_the_leak(block):
    for pid in 1, 2:
        Script(pid).alloc(1, 4000, "main:3 cache_page:20").save(f"web{pid}.bin")
    Path("user.py").write_text(block.text)
    assert re.search(r"cache_page\W+app.c\W+20\W+8000", with_libraries(None, "user.py").stdout)


@each([block for block in BLOCKS if block.text.startswith("python -m mp_profiler parquet")])
def test_captures_become_a_data_set(block):
    provide_inputs("train.bin")
    os.rename("train.bin", "web.bin")
    with_libraries(None, *shlex.split(block.text)[1:])
    assert len(list(Path().glob("tables/*/family=*/part-0.parquet"))) == 4


@each(python_parts("import ctypes"))
def test_a_python_program_marks_its_capture(block, bash):
    Path("user.py").write_text(block.text)
    bash("python3 user.py && mprun -o a.bin python3 user.py")
    marks = rows("--events=mark", "a.bin")
    assert [mark["function"] for mark in marks] == ["loaded", "Python shuts down"]


def test_no_exception_or_claim_has_outlived_its_block():
    lines = [line for block in BLOCKS for line in block.text.splitlines()]
    assert [key for key in LEFT_OUT if not any(re.match(key, line) for line in lines)] == []
    assert [key for key in NOT_COMMANDS if not any(line.startswith(key) for line in lines)] == []
    assert set(CLAIMS) - {block.place for block in SCRIPTS} == set()
