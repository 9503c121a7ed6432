"""Recorded Python stacks are the ones that Python itself reports."""
import json
import re
import subprocess
import sysconfig

import pytest
from harness import ROOT, program, run
from pythons import (
    PROGRAMS,
    SYSTEM,
    VERSIONS,
    captures_in,
    each_python,
    embedding,
    events,
    functions,
    interpreter,
    need,
    python_frames,
    record,
)

PROBES = ["--events=alloc", "--min-size=30000000", "--max-size=30100000"]
SCENES = "reused_code calls callback generators coroutines long_code names threads profiled".split()
LAYOUTS = ROOT / "lib" / "session" / "python" / "layouts.c"
LIBPYTHON = sysconfig.get_config_var("INSTSONAME")


def as_printed(text):
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def play(directory, python, *scenes, options=()):
    """The probes' events with all their frames, after holding them against Python's own view."""
    _, captures = record(directory, python, PROGRAMS / "scenes.py", *scenes, options=options)
    probes = events(captures, "--interpreter-frames", *PROBES)
    recorded = {(event["pid"], event["size"]): python_frames(event) for event in probes}
    expected = [json.loads(line) for line in (directory / "expected.jsonl").open()]
    assert len(probes) == len(expected) > 0
    for pid, size, frames in expected:
        wanted = [[name, as_printed(file), line] for name, file, line in frames]
        assert recorded[pid, size] == ([] if "--stacks=native" in options else wanted)
    return probes


def native_frames(event):
    return [
        (frame.get("module"), frame.get("offset"))
        for frame in event["frames"]
        if frame["kind"] != "python" and not frame.get("inlined")
    ]


def test_every_version_that_has_a_layout_has_an_environment_to_be_tested_in():
    rows = re.findall(r"\.minor = (\d+),( \.free_threaded)?", LAYOUTS.read_text())
    assert [f"3.{minor}{'t' * bool(free)}" for minor, free in rows] == VERSIONS


@each_python
@pytest.mark.parametrize("options", [["--stacks=python"], ["--python-objects"]], ids="".join)
def test_stacks_equal_those_of_getframe(tmp_path, python, options):
    probes = play(tmp_path, python, *SCENES, options=options)
    assert len(probes) > 400
    assert all(bool(native_frames(e)) == ("--stacks=python" not in options) for e in probes)


@pytest.mark.parametrize("version", ["3.9", "3.11", "3.12", "3.14t"])
def test_so_do_those_of_a_program_that_embeds_python(tmp_path, version):
    assert len(play(tmp_path, embedding(interpreter(version)), *SCENES)) > 400


@each_python
def test_python_frames_lie_between_the_same_native_frames(tmp_path, python):
    (tmp_path / "native").mkdir()
    scenes = ["calls", "coroutines", "callback"]
    mixed = play(tmp_path, python, *scenes, options=["--interpreter-frames"])
    native = play(tmp_path / "native", python, *scenes, options=["--stacks=native"])
    assert sorted(map(native_frames, mixed)) == sorted(map(native_frames, native))
    for event in mixed:
        frames = event["frames"]
        for index, (inner, outer) in enumerate(zip(frames, frames[1:])):
            if inner["kind"] == "python" and outer["kind"] != "python":
                place = [f for f in frames[index + 1 :] if f.get("offset") == outer["offset"]]
                assert any("_PyEval_EvalFrameDefault" in f.get("function", "") for f in place)
    names = functions(mixed[-1])
    sort = next(index for index, name in enumerate(names) if "qsort" in name)
    assert names.index("probe") < sort < names.index("callback")


@each_python
def test_reports_show_the_same_stacks_without_the_interpreters_frames(tmp_path, python):
    def stacks(name, *options):
        (tmp_path / name).mkdir()
        play(tmp_path / name, python, "calls", "callback", options=options)
        shown = events(captures_in(tmp_path / name), *PROBES)
        stored = events(captures_in(tmp_path / name), "--interpreter-frames", *PROBES)
        return sorted(str(e["frames"]) for e in shown), sum(len(e["frames"]) for e in stored)

    (shown, stored), (wanted, all_stored) = stacks("few"), stacks("all", "--interpreter-frames")
    assert shown == wanted
    assert stored < all_stored


def test_asking_for_interpreter_frames_that_were_left_out_names_the_option(tmp_path):
    def hints(*options, command=(SYSTEM, "-Sc", "kept = bytes(30000000)")):
        _, captures = record(tmp_path, *command, options=["-f", *options])
        (tmp_path / "known").write_text("leak:PyBytes_NoSuchFunction\n")
        texts = [
            run("mpcat", "--interpreter-frames", *PROBES, *captures).stderr,
            run("mpreport", "--interpreter-frames", *captures).stdout,
            run("mpreport", "leaks", "--suppressions", tmp_path / "known", *captures).stdout,
            run("mpreport", *captures).stdout,
        ]
        return ["mprun --interpreter-frames" in " ".join(text.split()) for text in texts]

    assert hints() == [True, True, True, False]
    assert hints("--interpreter-frames") == hints(command=["ls"]) == [False] * 4


@each_python
def test_children_of_every_start_method_have_stacks(tmp_path, python):
    assert len({event["pid"] for event in play(tmp_path, python, "processes")}) == 4


@each_python
@pytest.mark.parametrize("module", ["greenlet", "gevent"])
def test_a_greenlet_has_only_its_own_frames(tmp_path, python, module):
    need(python, module)
    probes = play(tmp_path, python, module + "s", options=["--python-objects"])
    inside = [e for e in probes if python_frames(e)[-1][0] != "<module>"]
    assert len(inside) >= 9
    assert all("_greenlet." in event["frames"][-1]["module"] for event in inside)


@each_python
@pytest.mark.parametrize("stacks", ["all", "python"])
def test_mirrored_recursions_are_told_apart(tmp_path, python, stacks):
    assert len(play(tmp_path, python, "mirrored", options=[f"--stacks={stacks}"])) == 6


def test_a_later_line_does_not_make_up_for_an_earlier_place_in_c(tmp_path):
    """The stacks are too deep for a footprint, so both kinds of frame go into one digest."""
    names = [f"site_{high}{low}" for high in range(4) for low in range(4)]
    source = (
        "import ctypes, sys\n"
        "def down(site, n=150):\n"
        "    list(map(down, [site], [n - 1])) if n else site(30000000)\n"
        "def lines(site):\n" + "    down(site)\n" * 20 + f"for name in {names}:\n"
        "    lines(getattr(ctypes.CDLL(sys.argv[1]), name))"
    )
    _, captures = record(tmp_path, SYSTEM, "-c", source, program("libcall_sites.so"))
    found = [
        (e["frames"][0]["function"], python_frames(e)[-2][2]) for e in events(captures, *PROBES)
    ]
    assert found == [(name, line) for name in names for line in range(5, 25)]


def test_rotation_loses_no_event_and_no_name_of_any_thread(tmp_path):
    play(tmp_path, SYSTEM, "threads", options=["--rotate=10ms"])
    assert len(list(tmp_path.glob("run*"))) > 1


def test_numpy_shows_the_line_and_the_c_function_but_no_interpreter(tmp_path):
    source = "import numpy\ndef grid():\n    return numpy.zeros(3750000)\ngrid()"
    _, captures = record(tmp_path, SYSTEM, "-c", source)
    [event] = events(captures, *PROBES)
    assert (event["function"], event["file"], event["line"]) == ("grid", "<string>", 3)
    assert "_multiarray_umath" in event["frames"][0]["module"]
    assert "interpreter" not in {frame["kind"] for frame in event["frames"]}
    [whole] = events(captures, "--interpreter-frames", *PROBES)
    assert "_PyEval_EvalFrameDefault" in functions(whole)


@pytest.mark.parametrize("stacks", ["all", "python"])
def test_a_stack_beyond_the_limit_keeps_its_inner_frames_and_is_marked(tmp_path, stacks):
    source = (
        "import sys\nsys.setrecursionlimit(50000)\n"
        "def down(n):\n    return down(n - 1) if n else bytes(30000000)\n"
        "down(40000)\ndown(3)"
    )
    _, captures = record(tmp_path, SYSTEM, "-c", source, options=[f"--stacks={stacks}"])
    deep, shallow = events(captures, *PROBES)
    assert deep["frames"][-1]["kind"] == "cut"
    assert python_frames(deep) == [["down", "<string>", 4]] * 32768
    assert [frame[0] for frame in python_frames(shallow)] == ["down"] * 4 + ["<module>"]


@each_python
def test_daemon_threads_survive_finalisation(tmp_path, python):
    for attempt in range(12 if python == SYSTEM else 4):
        command = [python, "-X", "dev", PROGRAMS / "daemons.py", program("libendless.so")]
        done, _ = record(tmp_path, *command, options=["-f", "--sample=1K"] if attempt else [])
        assert done.stdout == "done\n"


@pytest.mark.parametrize("option", ["--stacks=all", "--python-objects", "--sample=1M"])
def test_a_library_from_dlopen_is_followed_through_restarts_and_reloads(tmp_path, option):
    first, second, third = (f"def run{n}():\n    bytes(30000000)\nrun{n}()" for n in range(3))
    command = [program("embed_python"), LIBPYTHON, first, second, "unload", third, "unload"]
    _, captures = record(tmp_path, *command, options=[option])
    probes = events(captures, *PROBES)
    assert [python_frames(event) for event in probes] == [
        [[f"run{n}", "<string>", 2], ["<module>", "<string>", 3]] for n in range(3)
    ]
    assert all("run_source" in " ".join(functions(event)) for event in probes)
    assert {e["kind"] for e in probes} == {"py_calloc"}


def test_a_program_that_links_the_library_and_names_its_types_has_stacks(tmp_path):
    source = """#include <Python.h>
    int main(int argc, char **argv) { return !PyCode_Type.tp_name || Py_BytesMain(argc, argv); }"""
    flags = ["-I", sysconfig.get_path("include"), "-o", tmp_path / "linked", f"-l:{LIBPYTHON}"]
    subprocess.run(["cc", "-xc", "-", *flags], input=source, text=True, check=True)
    _, captures = record(tmp_path, "./linked", "-c", "\nbytes(30000000)")
    assert list(map(python_frames, events(captures, *PROBES))) == [[["<module>", "<string>", 2]]]


@each_python
def test_the_table_of_offsets_is_what_the_headers_say(python):
    script = [SYSTEM, ROOT / "scripts" / "python_layouts.py", python]
    printed = subprocess.run(script, check=True, capture_output=True, text=True).stdout
    row = printed[printed.index("{.minor") : printed.index("{0}")]
    assert row in LAYOUTS.read_text()


@pytest.mark.parametrize("stacks", ["all", "python"])
def test_an_unknown_version_gets_native_stacks_and_one_warning(tmp_path, stacks):
    twice = ["sh", "-c", '"$@" && "$@"', "sh", program("embed_python")]
    command = [*twice, program("libfuture_python.so"), "pass"]
    done, captures = record(tmp_path, *command, options=["-q", f"--stacks={stacks}"])
    warning = "this build of Python 3.99.1 is not one that mp knows"
    assert done.stderr.count(warning) == 1
    assert run("mpreport", *captures).stdout.count("3.99.1") == 1
    assert run("mpcat", "--events=note", *captures).stdout.count(warning) == 2
    blocks = events(captures, "--min-size=12345", "--max-size=12345")
    assert [event["function"] for event in blocks] == ["PyRun_SimpleString"] * 2
