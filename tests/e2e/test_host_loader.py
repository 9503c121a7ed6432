"""The dynamic loader, and other runtimes that stand in front of malloc, work as without us."""
import json
import shutil
import subprocess

import pytest
from harness import ROOT, program, run
from hosts import (
    CAPTURE,
    FIRST,
    SECOND,
    THIRD,
    assert_whole,
    both_ways,
    captures,
    count,
    events,
    execute,
    recorded,
    stacks,
    totals,
    unharmed,
)

HOST = program("host_loader")


@both_ways
def test_blocks_before_our_constructor_and_after_our_destructor_are_recorded(way):
    unharmed(way, [HOST, "nothing"])
    assert_whole()
    assert [stack[stack.index("allocate") + 1] for stack in stacks(THIRD + 1)] == ["before"] * 3
    late = sorted(stack[stack.index("leak") + 1] for stack in stacks(THIRD))
    assert late == ["after", "at_exit", "last_words"]
    assert totals()["leaked_bytes"] == FIRST + 3 * THIRD


@both_ways
def test_a_hundred_libraries_with_thread_locals_come_and_go(way):
    for number in range(100):
        shutil.copy(program("libhost_plugin.so"), f"plugin{number}.so")
    unharmed(way, [HOST, "many_libraries"])
    assert_whole()
    blocks = events("alloc", f"--min-size={FIRST}", f"--max-size={FIRST}", "--stacks")
    modules = [block["frames"][0]["module"].rpartition("/")[2] for block in blocks]
    assert sorted(modules) == sorted([f"plugin{number}.so" for number in range(100)] * 6)


@both_ways
def test_a_new_library_at_an_old_address_has_its_own_names(way):
    unharmed(way, [HOST, "same_address"])
    assert_whole()
    assert [stack[0] for stack in stacks(FIRST)] == ["plugin_one"] * 5
    assert [stack[0] for stack in stacks(SECOND)] == ["plugin_two"] * 5


def test_the_stacks_of_unloaded_libraries_do_not_pile_up():
    """With them, the process would gain over 5 MiB. It still keeps an id for each load."""
    done = execute(recorded("mprun", [HOST, "many_loads"]), check=True)
    assert int(done.stdout) < 4 << 10
    assert [(stack[0], "main" in stack) for stack in stacks(FIRST)] == [("plugin_one", True)] * 2


@both_ways
@pytest.mark.parametrize(
    "scenario, blocks",
    [("keeps_dlerror", 1), ("inside_iteration", 200), ("iteration_against_loads", 20000)],
)
def test_the_loaders_state_and_locks_are_left_alone(way, scenario, blocks):
    unharmed(way, [HOST, scenario])
    assert_whole()
    assert count(FIRST) == blocks


@both_ways
def test_a_library_that_passes_us_by_is_noted_in_every_window(way):
    said = unharmed(way, [HOST, "apart", "dlmopen"], complains=True)
    assert said.count("dlmopen") == (way == "mprun")
    assert (count(FIRST), count(SECOND), len(captures())) == (1, 0, 2)
    assert all("dlmopen" in run("mpcat", "--events=note", name).stdout for name in captures())


@both_ways
def test_a_library_that_binds_deeply_is_found_by_the_run_path_and_recorded(way):
    unharmed(way, [HOST, "apart", "RTLD_DEEPBIND"])
    assert (count(FIRST), count(SECOND)) == (1, 1)


@pytest.fixture(scope="module", params=["cc", "clang"])
def sanitized(request, tmp_path_factory):
    """GCC links the sanitizer's runtime dynamically, and Clang statically."""
    path = tmp_path_factory.mktemp("sanitized") / "host"
    source = ROOT / "tests/programs/host_processes.c"
    flags = ["-D_GNU_SOURCE", f"-I{ROOT}", "-g", "-pthread", "-fsanitize=address"]
    if not shutil.which(request.param):
        pytest.skip(f"needs {request.param}")
    built = subprocess.run([request.param, *flags, source, "-o", path], capture_output=True)
    if built.returncode or execute([path, "silent"]).returncode:
        pytest.skip(f"needs AddressSanitizer for {request.param}")
    return str(path)


@both_ways
def test_a_program_built_with_address_sanitizer_runs(way, sanitized, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    unharmed(way, [sanitized, "by_fork"], complains=True)
    run("mpcheck", "--strict", "--heap", CAPTURE)
    notices = json.loads(run("mpreport", "--format=json", CAPTURE).stdout)["notices"]
    assert count(FIRST) == 2 or "malloc of its own" in str(notices)
    monkeypatch.delenv("ASAN_OPTIONS")
    unharmed(way, [sanitized, "silent"], complains=True, output="leaks-checked")


def test_the_first_allocation_may_come_with_the_lock_of_translations_held():
    """So it does in ps and curl, from the constructor of libgpg-error."""
    early = '__attribute__((constructor)) static void early(void) { bindtextdomain("a", "/a"); }'
    main = 'int main(void) { return !bindtextdomain("b", "/b"); }'
    for name, source, flags in [
        ("libearly.so", early, ["-shared", "-fPIC"]),
        ("translated", main, ["-Wl,--no-as-needed", "./libearly.so"]),
    ]:
        command = ["cc", "-include", "libintl.h", "-o", name, *flags, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
    run("mprun", "-q", "./translated")
