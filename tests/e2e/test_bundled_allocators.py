"""An allocator that a library brings under a prefix is recorded exactly, or else left alone."""
import json

import pytest
from builds import PLUGIN, build, lives, profile
from harness import environment, run
from test_allocators import BINDINGS, mappings

LIVES = [
    ("malloc", 100001, "realloc"),
    ("realloc", 100002, "free"),
    ("mallocx", 100003, "free"),
    ("malloc", 100004, None),
]
OWN_MAPPING, ARENA = 123456, 400000


def host(*libraries):
    return build("bundler_host.c", *libraries, "-ldl")


def bundler(*flags, name="bundler.so"):
    return build("bundler.c", *PLUGIN, "-fno-inline", *flags, name=name)


def mapped_sizes():
    return [int(row["size"]) for row in mappings("run.bin")]


@pytest.mark.parametrize("binding", ["lazy", "now"])
@pytest.mark.parametrize("linked", [True, False], ids=["linked", "loaded"])
@pytest.mark.parametrize("options", [[], ["--sample=1K"]], ids=["all", "sampled"])
def test_blocks_count_once_and_arenas_not_at_all(binding, linked, options):
    library = bundler(*BINDINGS[binding])
    command = [host(library)] if linked else [host(), library]
    assert profile(*command, options=options) == ""
    assert (lives(), mapped_sizes()) == (LIVES, [OWN_MAPPING])


def test_copies_are_kept_apart_however_many_come_and_go():
    libraries = [bundler("-Wl,-z,nodelete", name="kept.so"), bundler()]
    profile(host(), libraries[0], *libraries[1:] * 100)
    assert lives() == LIVES * 101


@pytest.mark.parametrize("flag", ["-Wl,-Bsymbolic", "-DHIDDEN_FREE"])
def test_one_whose_calls_cannot_all_be_seen_shows_as_mappings(flag):
    profile(host(), bundler(flag))
    assert (lives(), mapped_sizes()) == ([], [ARENA, ARENA, OWN_MAPPING])


@pytest.mark.parametrize("linked", [True, False], ids=["linked", "loaded"])
def test_tbb(linked):
    library = build("tbb.c", *PLUGIN, "-l:libtbbmalloc.so.2")
    profile(*([host(library)] if linked else [host(), library]))
    assert lives() == LIVES[:2] + [("memalign", 100003, "free"), LIVES[3]]
    assert not mapped_sizes()


def test_duckdb_has_the_memory_that_it_reports_and_leaks_none_of_it():
    query = """create table t as select range a, range * 2 b from range(3000000);
               select sum(memory_usage_bytes) from duckdb_memory()"""
    command = [environment("duckdb") / "bin" / "duckdb", "-csv", "-noheader", "-c", query]
    held = int(run("mprun", "-o", "run.bin", "--", *command).stdout)
    summary = json.loads(run("mpreport", "--format=json", "run.bin").stdout)
    assert summary["totals"]["peak_bytes"] == pytest.approx(held, rel=0.15)
    assert summary["totals"]["leaked_bytes"] < 1 << 20
    assert not mapped_sizes()
    run("mpcheck", "--strict", "--heap", "run.bin")
