"""With no options, a fault planted in a real library's user is the first row, at its true size.

Flask and asyncio are in test_planted_python.py."""
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import environment
from pythons import PROGRAMS, record
from redis_server import recorded_redis, redis
from scripted import report
from tables import assert_planted_first, first_table, place_of

PLANTED = PROGRAMS / "planted"
SALES = 1_500_000 * 8 * 8


def python_of(name):
    return environment(name) / "bin" / "python3"


@pytest.fixture(scope="module")
def sales_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sales")
    subprocess.run([python_of("data"), "-B", PLANTED / "sales.py"], cwd=directory, check=True)
    return directory / "sales.parquet"


@pytest.fixture
def sales(sales_file):
    os.symlink(sales_file, sales_file.name)


def assert_found(name, source, **variables):
    done, captures = record(Path(), python_of(name), source, **variables)
    return assert_planted_first(captures, source, done.stdout)


def bytes_at(rows, place):
    return sum(row.bytes for row in rows if row.place == place)


def test_pandas(sales):
    assert_found("data", PLANTED / "pandas_cache.py")


def test_arrow_tells_a_join_from_a_read(sales):
    source = PLANTED / "arrow_join.py"
    rows = assert_found("data", source)
    assert bytes_at(rows, place_of(source, "second")) == pytest.approx(SALES, rel=0.15)


def test_arrow_with_an_allocator_that_has_no_hook(sales):
    source = PLANTED / "arrow_join.py"
    rows = assert_found("data", source, ARROW_DEFAULT_MEMORY_POOL="jemalloc")
    assert bytes_at(rows, place_of(source, "second")) > 0.85 * SALES


def test_polars_tells_a_join_from_a_read(sales):
    source = PLANTED / "polars_join.py"
    rows = assert_found("data", source)
    assert bytes_at(rows, place_of(source, "second")) > 0.85 * SALES


@pytest.mark.parametrize("name", ["arrow_join.py", "polars_join.py"])
def test_resident_finds_the_peak_of_a_short_job(sales, name):
    (capture,) = record(Path(), python_of("data"), PLANTED / name)[1]
    highest = report(capture)["totals"]["peak_rss"]
    assert report("resident", capture)["totals"]["rss"] == pytest.approx(highest, rel=0.1)


def test_pytorch():
    assert_found("torch", PLANTED / "torch_losses.py")


def redis_heap():
    return int(re.search(rb"used_memory:(\d+)", redis(b"INFO", b"memory"))[1])


def test_redis_with_logs_that_are_never_trimmed():
    traffic = b"for i = 1, 3000 do redis.call('set', 'key' .. i, string.rep('x', i)) end"
    with recorded_redis():
        redis(b"EVAL", traffic, b"0")
        before = redis_heap()
        for key in [b"log %d" % number for number in range(40)]:
            redis(b"APPEND", key, b"started")
            for _ in range(2):
                redis(b"APPEND", key, b"x" * 500_000)
        held = redis_heap() - before
    first = first_table("run.bin")[0]
    assert (first.function, first.bytes) == ("appendCommand", pytest.approx(held, rel=0.15))


def peak_rss(*command):
    """Of the largest process. A child starts with its parent's peak, so a small one starts it."""
    script = "import os, sys; print(os.wait4(os.spawnvp(1, sys.argv[1], sys.argv[1:]), 0)[2][2])"
    return int(subprocess.check_output([sys.executable, "-Sc", script, *command])) << 10


def rise_with(source, *command):
    """How much more RSS the command takes for this text of fault.cc than for none."""
    Path("fault.cc").write_text("")
    before = peak_rss(*command)
    Path("fault.cc").write_text(source)
    return peak_rss(*command) - before


def test_clang_tidy_with_a_large_array_in_a_constant_expression():
    if not shutil.which("clang-tidy"):
        pytest.skip("no clang-tidy")
    source = """constexpr int last() { int all[3000000]{}; return all[2999999] = 1; }
                static_assert(last(), "");"""
    command = ["clang-tidy", "-checks=-*,bugprone-sizeof-container", "fault.cc", "--"]
    rise = rise_with(source, *command)
    first = first_table(*record(Path(), *command)[1])[0]
    assert "APValue" in first.function and first.bytes == pytest.approx(rise, rel=0.15)


def test_the_peak_of_gcc_is_in_the_arenas_of_its_compiler():
    source = """constexpr long sum(long total = 0) {
                    for (long i = 0; i < 1000; i++)
                        for (long j = 0; j < 700; j++)
                            total += i * j;
                    return total;
                }
                static_assert(sum(), "");"""
    command = ["g++", "-c", "fault.cc"]
    rise = rise_with(source, *command)
    captures = record(Path(), *command)[1]
    assert "cc1plus" in str(first_table(*captures)[0])
    peak = report("peak", "--memory=all", "--by=process", *captures)["rows"][0]
    assert "cc1plus" in peak["name"] and peak["bytes"] == pytest.approx(rise, rel=0.15)
