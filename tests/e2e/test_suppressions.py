"""A suppression hides the same leaks as it does in LeakSanitizer, which these tests run."""
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import LIBRARY, run
from specimens import records
from test_symbols import SOURCES, sh

LOAD_INT, LOAD_TEXT, RELOAD, PEEK, GROW_BOX, GROW_SHORT, HIDDEN, PLAIN, PLUGIN = (
    1 << bit for bit in range(9)
)
MALLOC, VALLOC = 4096, 8192
ALL = 511 + MALLOC + VALLOC
BY_MALLOC = RELOAD + HIDDEN + PLUGIN + MALLOC

# What each pattern hides in a build with debug information.
PATTERNS = {
    "Foo::load(int)": LOAD_INT,
    "^Foo::load(char const*)$": LOAD_TEXT,
    "Foo::load": LOAD_INT + LOAD_TEXT + RELOAD,
    "^Foo::load$": 0,
    "Foo::*() const": RELOAD,
    "foo::load": 0,
    "operator new": LOAD_INT + LOAD_TEXT,
    "^operator new[](unsigned long)$": LOAD_INT,
    "^operator new$": 0,
    "malloc": BY_MALLOC,
    "valloc": VALLOC,
    "realloc$": GROW_BOX + GROW_SHORT,
    "^Foo::peek(long)": PEEK,
    "Foo::scan()": PEEK,
    "^int store::grow<short>(short)$": GROW_SHORT,
    "^store::grow": 0,
    "grow<Box<Box<int> > >": GROW_BOX,
    "^plain_c$": PLAIN,
    "plain_c(": 0,
    "^main$": ALL,
    "/libplugin.so$": PLUGIN,
    "leaky_plugin.c": PLUGIN,
    "symbols/leaky.cc$": ALL,
    "leaky.cc:": 0,
    "load*load": RELOAD,
    "load*const$": RELOAD,
    "o*o*o*o*const$ is ignored": RELOAD,
    "load() const$": RELOAD,
    "load(*$": LOAD_INT + LOAD_TEXT + RELOAD,
    "^plugin_*t$": 0,  # the first t is not the last
    "plain_c # a remark": 0,
    "Foo::lo?d": 0,
}


class Subject:
    """One build of the program, with LeakSanitizer and without."""

    def __init__(self, directory, compiler, flags):
        self.directory = directory
        flags = [*flags.split(), "-fno-builtin", "-fno-omit-frame-pointer"]
        plugin = directory / "libplugin.so"
        sh("cc", *flags, "-shared", "-fPIC", SOURCES / "leaky_plugin.c", "-o", plugin)
        sh(compiler, *flags, "-c", SOURCES / "leaky.cc", "-o", "a.o", cwd=directory)
        sh(compiler, "a.o", plugin, "-o", "subject", cwd=directory)
        sh(compiler, "a.o", plugin, "-fsanitize=leak", "-o", "checked", cwd=directory)
        self.capture = directory / "a.bin"
        run("mprun", "-q", "-o", self.capture, "--", directory / "subject")
        os.rename(directory / "subject", directory / "moved")

    def hidden_by_sanitizer(self, text):
        Path("known").write_text(text)
        options = "suppressions=known:use_stacks=0:use_registers=0:exitcode=0"
        done = subprocess.run(
            [self.directory / "checked"],
            env={**os.environ, "LSAN_OPTIONS": options},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and done.stderr, done.stderr
        left = re.search(r"SUMMARY: LeakSanitizer: (\d+) byte", done.stderr)
        return ALL - (int(left[1]) if left else 0)


def hidden(capture, text, *flags):
    Path("known").write_text(text)
    done = run("mpreport", "leaks", capture, "--suppressions=known", "--format=json", *flags)
    assert not done.stderr
    return json.loads(done.stdout)["totals"]["suppressed_bytes"]


def hidden_in_program(capture, pattern):
    return hidden(capture, f"leak:{pattern}\n", "--function=leak_all")


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    built = {}

    def subject(compiler, flags="-O1 -g"):
        if (compiler, flags) not in built:
            built[compiler, flags] = Subject(tmp_path_factory.mktemp("build"), compiler, flags)
        return built[compiler, flags]

    return subject


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_each_pattern_hides_what_it_hides_in_leaksanitizer(subjects, compiler):
    subject = subjects(compiler)
    theirs = {pattern: subject.hidden_by_sanitizer(f"leak:{pattern}\n") for pattern in PATTERNS}
    ours = {pattern: hidden_in_program(subject.capture, pattern) for pattern in PATTERNS}
    assert theirs == PATTERNS
    assert ours == PATTERNS


@pytest.mark.parametrize(
    "compiler, flags, pattern, expected",
    [
        ("g++", "-O1 -g", "^hidden$", HIDDEN),
        ("g++", "-O1 -g", "hidden(int)", 0),
        ("clang++", "-O1 -g", "^hidden$", 0),
        ("clang++", "-O1 -g", "^store::hidden(", HIDDEN),
        ("g++", "-O1", "^store::hidden(int)$", HIDDEN),
        ("g++", "-O1", "^Foo::load(int)$", LOAD_INT),
        ("g++", "-O1", "Foo::peek", 0),
    ],
)
def test_names_depend_on_the_build_as_they_do_in_leaksanitizer(
    subjects, compiler, flags, pattern, expected
):
    subject = subjects(compiler, flags)
    assert subject.hidden_by_sanitizer(f"leak:{pattern}\n") == expected
    assert hidden_in_program(subject.capture, pattern) == expected


@pytest.mark.parametrize(
    "pattern, expected",
    [
        ("store::hidden", HIDDEN),
        ("^store::hidden$", 0),
        ("grow<Box<Box<int>>>", GROW_BOX),
        ("^malloc$", BY_MALLOC),
        ("^__interceptor_malloc$", BY_MALLOC),
        ("interceptor", 0),
    ],
)
def test_the_spellings_of_other_sanitizer_versions_match_too(subjects, pattern, expected):
    assert hidden_in_program(subjects("g++").capture, pattern) == expected


def test_a_pattern_for_addresssanitizers_strdup_matches_the_c_librarys():
    Path("a.c").write_text(
        '#include <string.h>\nint main(void) { return !strdup("twelve bytes"); }'
    )
    sh("cc", "-fno-builtin", "a.c", "-o", "copy")
    run("mprun", "-q", "-o", "a.bin", "--", "./copy")
    assert hidden("a.bin", "leak:__interceptor_strdup\n") == 13


def test_a_leak_counts_for_the_pattern_of_its_innermost_frame(subjects):
    subject = subjects("g++")
    text = "# known\n\n \tleak:leak_all \r\nleak:plugin_start\nleak:libplugin\nleak:calloc"
    assert subject.hidden_by_sanitizer(text) == ALL
    flags = ["--suppressions=known", "--format=json", "--function=leak_all"]
    report = json.loads(run("mpreport", "leaks", subject.capture, *flags).stdout)
    assert [row["bytes"] for row in report["suppressions"]] == [
        ALL - PLUGIN - PEEK,
        0,
        PLUGIN,
        PEEK,
    ]


def test_an_excerpt_keeps_the_parameters_and_a_redacted_capture_drops_them(subjects):
    capture = subjects("g++").capture
    run("mpmerge", "--from=0", "--compress=none", capture, "-o", "part.bin")
    assert hidden_in_program("part.bin", "Foo::load(int)") == LOAD_INT
    run("mpmerge", "--redact", "--compress=none", capture, "-o", "redacted.bin")
    symbol = b"_ZN3Foo4loadEi"
    assert symbol in Path("part.bin").read_bytes()
    assert symbol not in Path("redacted.bin").read_bytes()


def test_a_capture_without_names_takes_parameters_from_the_binary(subjects):
    preload = {**os.environ, "LD_PRELOAD": str(LIBRARY), "MP_OUTPUT": "a.bin"}
    sh(subjects("g++").directory / "moved", env=preload)
    assert hidden_in_program("a.bin", "Foo::load(int)") == LOAD_INT


def test_names_that_were_embedded_without_parameters_take_them_from_the_binary(subjects):
    subject = subjects("g++")
    run("mpmerge", "--compress=none", "--parity=0", subject.capture, "-o", "whole.bin")
    data = Path("whole.bin").read_bytes()
    for record in reversed(records(data)):
        if b"[details] " in data[record.start : record.end]:
            data = data[: record.start] + data[record.end :]
    Path("cut.bin").write_bytes(data)
    run("mprepair", "cut.bin", "-o", "a.bin", status=None)

    def hidden_bytes(pattern, *flags):
        Path("known").write_text(f"leak:{pattern}\n")
        flags = ["--suppressions=known", "--format=json", *flags]
        done = run("mpreport", "leaks", "a.bin", *flags, status=None)
        return json.loads(done.stdout)["totals"]["suppressed_bytes"]

    assert hidden_bytes("Foo::load(int)", f"--debug-dir={subject.directory}") == LOAD_INT
    assert hidden_bytes("Foo::load(int)") == hidden_bytes("^Foo::load$") == 0
    assert hidden_bytes("Foo::load(") == LOAD_INT + LOAD_TEXT


def test_the_interpreters_frames_match_though_reports_leave_them_out():
    script = "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(bytes(5_000_000)))"
    run("mprun", "-q", "-o", "a.bin", "--", sys.executable, "-S", "-c", script)
    assert hidden("a.bin", "leak:^_PyEval_EvalFrameDefault$\n") >= 5_000_000
