"""What the runtimes keep for themselves is no leak, and what they hand to the program is."""
import re
import subprocess

import pytest
from harness import ROOT, run, tool
from hosts import need_namespaces
from scripted import report

SOURCES = ROOT / "tests/programs/runtimes"


def build(output, compiler, source, *flags):
    subprocess.run([compiler, *flags, SOURCES / source, "-o", output], check=True)
    return str(output)


def record(*command):
    return run("mprun", "--no-find-lost", "-fo", "run.bin", "--", *command, input="line\n").stderr


def leaked(path="run.bin"):
    totals = report("leaks", path)["totals"]
    return totals["leaked_bytes"], totals["leaked_blocks"]


@pytest.fixture(scope="module")
def greeter(tmp_path_factory):
    return build(tmp_path_factory.mktemp("runtimes") / "greeter", "c++", "greeter.cc", "-O1")


def assert_leaks_nothing(*command):
    assert "leaked 0 B in 0 blocks" in record(*command)
    assert report("leaks", "run.bin", "--max-leaked=0")["totals"]["runtime_bytes"] > 0
    run("mpmerge", "--redact", "run.bin", "-fo", "redacted.bin")
    assert leaked("redacted.bin") == (0, 0)


def test_c_leaks_nothing():
    assert_leaks_nothing(build("./greeter", "cc", "greeter.c"))


def test_an_allocators_start_is_no_leak_though_it_may_lose_a_block():
    linking = "-Wl,--no-as-needed", "-l:libtcmalloc_minimal.so.4"
    assert_leaks_nothing(build("./greeter", "cc", "greeter.c", *linking))
    greeter = build("./greeter", "c++", "greeter.cc", *linking)
    run("mprun", "--find-lost", "-fo", "run.bin", "--", greeter, "string")
    assert report("leaks", "run.bin", "--max-lost=0")["totals"]["leaked_blocks"] == 2


def test_cxx_leaks_nothing(greeter):
    assert_leaks_nothing(greeter)


def test_a_runtime_that_is_linked_in_leaks_nothing():
    assert_leaks_nothing(build("./greeter", "c++", "greeter.cc", "-static-libstdc++"))


@pytest.mark.parametrize("flags", [["-g"], ["-O", "-Cstrip=debuginfo"]], ids=["debug", "release"])
def test_rust_leaks_only_what_it_forgets(flags):
    greeter = build("./greeter", "rustc", "greeter.rs", *flags)
    assert_leaks_nothing(greeter)
    record(greeter, "forget")
    assert leaked() == (1008, 2)


@pytest.mark.parametrize(
    "what, blocks",
    [(name, 1) for name in "strdup getline asprintf opendir realpath fopen".split()]
    + [("string", 2), ("streams", 20)],
)
def test_what_the_runtime_hands_over_is_the_programs(greeter, what, blocks):
    assert f" in {blocks} block" in record(greeter, what)
    run("mpreport", "run.bin", "--max-leaked=0", status=1)
    run("mpmerge", "--redact", "run.bin", "-o", "redacted.bin")
    assert leaked() == leaked("redacted.bin") and leaked()[1] == blocks


@pytest.mark.parametrize("what, blocks", [("nothing", 0), ("fopen", 1), ("opendir", 1)])
def test_the_c_library_needs_no_debug_symbols(greeter, what, blocks):
    hiding = '{ test ! -d /usr/lib/debug || mount -t tmpfs none /usr/lib/debug; } && exec "$@"'
    without = [*need_namespaces("--mount"), "sh", "-c", hiding, "sh"]
    command = [*without, tool("mprun"), "--no-find-lost", "-o", "run.bin", greeter, what]
    done = subprocess.run(command, input="line\n", capture_output=True, text=True, check=True)
    assert f" in {blocks} block" in done.stderr and leaked()[1] == blocks


def test_a_librarys_constructor_is_not_the_loader():
    library = build("./libgreeter.so", "cc", "greeter.c", "-DLIBRARY", "-shared", "-fPIC")
    record(build("./greeter", "cc", "greeter.c", "-Wl,--no-as-needed", library))
    assert leaked() == (6, 1)


def test_what_a_search_finds_lost_is_the_programs_whoever_allocated_it(greeter):
    said = run("mprun", "--find-lost", "-o", "run.bin", "--", greeter, "locale").stderr
    totals = report("leaks", "run.bin", "--max-lost=0", status=1)["totals"]
    assert totals["lost_bytes"] == totals["leaked_bytes"] > totals["indirect_bytes"] > 0
    assert re.search(rf"KiB, lost [\d.]+ KiB in {totals['lost_blocks']} blocks, \d+ alloc", said)
    assert "not searched" not in said
    assert "not searched for lost blocks, as the search was turned off" in record(greeter, "strdup")
