"""Newer versions of mimalloc, and one that is not the process's malloc, are recorded exactly."""
import pytest
from builds import PLUGIN, build, lives, preloading, profile
from harness import environment, rows
from test_allocators import BINDINGS, LIVES, mappings

NEWER_LIVES = [
    ("malloc", 100001, "realloc"),
    ("realloc", 100002, "free"),
    ("calloc", 100003, "free"),
    ("malloc", 100004, "realloc"),
    ("realloc", 100005, "free"),
    ("calloc", 100006, "free"),
    ("malloc", 100007, "free"),
    ("malloc", 100008, "free"),
]
SOURCES = {"mimalloc.c": LIVES["mimalloc"], "mimalloc_3.c": NEWER_LIVES}
every_source = pytest.mark.parametrize("source", SOURCES)


def with_version_3(source, *flags):
    """conda-forge's build overrides no function of the C library."""
    prefix = environment("mimalloc")
    paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    return build(source, *flags, *paths, "-lmimalloc")


@every_source
@pytest.mark.parametrize("binding", BINDINGS)
def test_one_that_does_not_override_malloc_counts_once(source, binding):
    assert profile(with_version_3(source, *BINDINGS[binding])) == ""
    assert lives() == SOURCES[source] and not mappings("run.bin")


def test_so_does_one_beside_jemalloc():
    profile(with_version_3("mimalloc_3.c"), env=preloading("libjemalloc.so.2"))
    assert lives() == NEWER_LIVES and not mappings("run.bin")


def test_so_does_one_that_the_c_library_comes_before():
    assert profile(build("mimalloc.c", "-lc", "-lmimalloc")) == ""
    assert lives() == LIVES["mimalloc"] and not mappings("run.bin")


@every_source
@pytest.mark.parametrize("options", [[], ["--sample=1K"]], ids=["all", "sampled"])
def test_so_does_one_that_a_plug_in_brings_and_takes_away(source, options):
    host, plugin = build("reloader.c", "-ldl"), with_version_3(source, *PLUGIN)
    assert profile(host, plugin, options=options) == ""
    assert lives() == SOURCES[source] * 3 and not mappings("run.bin")


def test_small_blocks_are_freed_by_their_own_function():
    profile(with_version_3("mimalloc_3.c"))
    assert ("malloc", 777, "free") in lives(777)


def test_an_allocators_own_strdup_is_recorded():
    allocator = build("own_strdup.c", *PLUGIN, name="allocator.so")
    assert profile(build("own_strdup.c", "-DMAIN"), env=preloading(allocator)) == ""
    assert lives() == [("malloc", 100001, "free"), ("malloc", 100003, None)]
    assert [row["function"] for row in rows("--min-size=100001", "run.bin")] == ["main"] * 2
