"""JIT code gets its names from the perf map of its own process, and from no other."""
import contextlib
import json
import os
import shlex
import time
from pathlib import Path

import pytest
from harness import LIBRARY, run
from test_symbols import SOURCES, sh, stack_of

LOAD = "70000000 100 load\n"


@pytest.fixture(scope="module")
def jit(tmp_path_factory):
    path = tmp_path_factory.mktemp("jit") / "jit"
    flags = ["-O0", "-fno-omit-frame-pointer", "-fno-stack-protector"]
    sh("cc", *flags, SOURCES / "jit.c", "-o", path)
    return str(path)


def map_of(pid):
    return Path(f"/tmp/perf-{int(pid)}.map")


def capture(*command, flags=()):
    """Afterwards the maps are gone, as on another machine."""
    for pid in run("mprun", "-q", *flags, "-o", "a.bin", "--", *command).stdout.split():
        map_of(pid).unlink(missing_ok=True)


@contextlib.contextmanager
def capture_without_names(jit):
    """Gives the map, which is still there."""
    preload = {**os.environ, "LD_PRELOAD": str(LIBRARY), "MP_OUTPUT": "a.bin"}
    path = map_of(sh(jit, 7007, LOAD, env=preload))
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def innermost(size=7007, **options):
    return stack_of(size, **options)[0]


def is_address(frame):
    return frame["function"].startswith("0x700000")


def first_row():
    report = json.loads(run("mpreport", "peak", "--format=json", "a.bin").stdout)
    return report["rows"][0]


def test_node_is_blamed_on_the_users_function():
    capture("node", "--perf-basic-prof", "--interpreted-frames-native-stack", SOURCES / "hoard.js")
    row = first_row()
    assert (row["function"], row["file"], row["line"]) == ("hoard", str(SOURCES / "hoard.js"), 4)
    assert row["bytes"] >= 4000 * 5008


def test_each_file_of_a_rotation_has_its_own_names():
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
    capture("node", *flags, SOURCES / "hoard.js", flags=["--rotate=256K"])
    files = sorted(Path().glob("a*.bin"))
    sizes = ["--min-size=5008", "--max-size=5008", "--format=jsonl"]
    events = [
        json.loads(line) for line in run("mpcat", "--stacks", *sizes, *files).stdout.splitlines()
    ]
    named = [e for e in events if any(f.get("file", "").endswith("hoard.js") for f in e["frames"])]
    assert len(files) > 1 and len(named) >= 4000


def test_java_is_blamed_on_the_users_method():
    sh("javac", "-J-XX:TieredStopAtLevel=1", "-d", ".", SOURCES / "Hoard.java")
    flags = "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer"
    capture("java", *flags.split(), "-Xbatch", "-XX:TieredStopAtLevel=1", "Hoard")
    assert first_row()["function"] == "Hoard.hoard"


@pytest.mark.parametrize(
    "name, expected",
    [
        ("JS:*load /srv/my app/a.js:12:3", ("load", "/srv/my app/a.js", 12)),
        ("LazyCompile:~get size file:///a.mjs:7", ("get size", "/a.mjs", 7)),
        ("JS:^ node:fs:40:1", ("(anonymous)", "node:fs", 40)),
        ("long app.Shop.load(int, java.lang.String)", ("app.Shop.load", None, None)),
        ("StubRoutines (1)", ("StubRoutines (1)", None, None)),
        ("JS::Compile(int)", ("JS::Compile(int)", None, None)),
        ("TRACE_3::a.lua:5\r", ("TRACE_3::a.lua:5", None, None)),
    ],
)
def test_names_read_like_those_of_compiled_code(jit, name, expected):
    capture(
        jit, 7007, f"nonsense\n\n70000100 9 next\n0x70000000 0x100 {name}\n70000000 100 unfinis"
    )
    frame = innermost()
    assert (frame["function"], frame.get("file"), frame.get("line")) == expected


def test_a_function_that_is_compiled_again_in_place_keeps_its_name(jit):
    capture(jit, 7007, "70000000 100 JS:^load /a.js:1:1\n70000000 80 JS:*load /a.js:1:1\n")
    assert innermost()["function"] == "load"


def test_a_reused_address_is_not_given_to_one_of_its_functions(jit):
    capture(jit, 7007, LOAD + "6fffffff 100 save\n" + LOAD)
    assert innermost()["function"] == "[load or save]"
    Path("known").write_text("leak:load\n")
    report = run("mpreport", "leaks", "a.bin", "--suppressions=known", "--format=json").stdout
    assert json.loads(report)["totals"]["suppressed_bytes"] == 0
    capture(jit, 7007, "".join(f"70000000 100 f{i}\n" for i in range(4)), flags=["-f"])
    assert is_address(innermost())


def test_processes_with_other_code_at_one_address_keep_their_own_names(jit):
    maps = {7001: LOAD, 7002: "70000000 100 save\n", 7003: ""}
    script = "; ".join(shlex.join([jit, str(size), text]) for size, text in maps.items())
    capture("sh", "-c", script)
    files = sorted(Path().glob("a*.bin"))
    run("mpcheck", "--strict", *files)
    run("mpmerge", *files, "-o", "merged")
    for flags in [], ["--from=0"]:
        run("mpmerge", *flags, "merged", "-f", "-o", "a.bin")
        assert [innermost(size)["function"] for size in (7001, 7002)] == ["load", "save"]
        assert is_address(innermost(7003))
    run("mpmerge", "--redact", "--compress=none", "merged", "-f", "-o", "a.bin")
    assert len({innermost(size)["function"] for size in maps}) == 3
    assert not is_address(innermost(7002)) and b"save" not in Path("a.bin").read_bytes()


def capture_streamed(*command):
    with open("a.bin", "wb") as stream:
        flags = ["-q", f"--output-fd={stream.fileno()}"]
        done = run("mprun", *flags, "--", *command, pass_fds=[stream.fileno()])
    map_of(done.stdout.split()[0]).unlink()


@pytest.mark.parametrize("record", [capture, capture_streamed])
def test_the_map_of_the_next_program_is_not_taken_after_an_exec(jit, record):
    record(jit, 7001, LOAD, jit, 7002, "70000000 100 save\n")
    assert is_address(innermost(7001)) and innermost(7002)["function"] == "save"


def test_a_capture_without_names_is_named_while_its_map_lasts(jit):
    with capture_without_names(jit):
        assert innermost()["function"] == "load"
        run("mpmerge", "--embed-symbols", "a.bin", "-o", "named.bin")
    assert is_address(innermost())
    os.rename("named.bin", "a.bin")
    assert innermost()["function"] == "load"


@pytest.mark.parametrize("seconds", [-3600, 3600], ids=["earlier", "later"])
def test_the_map_of_another_process_with_the_same_pid_is_not_used(jit, seconds):
    with capture_without_names(jit) as path:
        os.utime(path, (0, time.time() + seconds))
        assert is_address(innermost())


def give_away(path):
    if os.geteuid() != 0:
        pytest.skip("only root can make another user's file")
    os.chown(path, 65534, 65534)


def make_link(path):
    Path("map").write_text(LOAD)
    path.unlink()
    path.symlink_to(Path("map").resolve())


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (give_away, "it is another user's"),
        (make_link, "not a regular file"),
        (make_pipe, "not a regular file"),
    ],
)
def test_a_map_that_anyone_could_have_put_there_is_refused(jit, spoil, cause):
    with capture_without_names(jit) as path:
        written = path.stat().st_mtime_ns
        spoil(path)
        os.utime(path, ns=(written, written), follow_symlinks=False)
        assert is_address(innermost(warnings=1))
        assert f"{path}: no names for JIT code ({cause})" in run("mpreport", "a.bin").stderr
