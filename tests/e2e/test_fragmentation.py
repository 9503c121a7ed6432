"""What `mpreport fragmentation` predicts, against what real allocators then do."""
import glob
import os
import re
import subprocess
from types import SimpleNamespace

import pytest
from harness import ROOT, environment, program, run, wait_until
from pytest import approx
from pythons import PROGRAMS, SYSTEM, interpreter
from redis_server import recorded_redis, redis
from scripted import report

MIB = 2**20
MIMALLOC_NAMES = "malloc", "free", "malloc_usable_size"
LIBRARIES = {
    "glibc": "",
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so.2",
    "other": "libtbbmalloc_proxy.so.2",
}


def record(command, allocator="glibc", options=("--no-find-lost",), settings=()):
    """The report of the mark "freed", with what the program measured then."""
    for old in glob.glob("c*.bin"):
        os.remove(old)
    preloading = ["sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {LIBRARIES[allocator]}" exec "$@"', "sh"]
    done = run("mprun", "-qo", "c.bin", *options, "--", *preloading, "env", *settings, *command)
    before, after, usable = map(int, done.stdout.split()[:3])
    found = report("fragmentation", *glob.glob("c*.bin"), "--at=freed")
    tables = {key: found[key] for key in ("rows", "rounding")}
    return SimpleNamespace(
        before=before, returned=before - after, usable=usable, **tables, **found["totals"]
    )


def churn(flags, *args, **how):
    return record([program("fragments"), *flags.split()], *args, **how)


def python(*arguments, version=SYSTEM, **how):
    return record([interpreter(version), "-BS", PROGRAMS / "fragments.py", *arguments], **how)


def settings_in(remedy):
    return re.findall(r"\b[A-Z_]+=[\w.:,=]*\w", remedy)


def within_a_tenth(value):
    return approx(value, rel=0.1, abs=MIB / 2)


def text(*args):
    return " ".join(run("mpreport", *args, *glob.glob("c*.bin")).stdout.split())


@pytest.mark.parametrize(
    "flags, least",
    [
        ("", 45),
        ("-p3", 0),
        ("-p10", 25),
        ("-s0 -r -p20", 35),
        ("-s64 -m12 -p300", 10),
        ("-s200000 -b", 45),  # blocks that glibc no longer maps by themselves
        ("-t4 -m8 -p10", 15),
        ("-t4 -m8 -b", 0),  # all in the arenas' tops
        ("-t4 -m4 -s64", 0),  # and merged into them only by the trim
        ("-t4 -m4 -s64 -r", 15),  # under a cached block
        ("-t8 -m2 -s0 -r", 8),
        ("-t1 -m140 -r", 100),  # an arena of three heaps
    ],
)
def test_what_is_called_returnable_is_what_malloc_trim_returns(flags, least):
    found = churn(flags)
    assert found.allocator == "glibc" and found.returned >= (least - 0.5) * MIB
    assert found.returnable_bytes == within_a_tenth(found.returned)
    assert found.other_bytes < MIB and found.unknown_bytes == 0


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc"])
@pytest.mark.parametrize("flags", ["-s64 -m24 -p3000", "-s300000 -p9", "-p3"])
def test_and_what_other_allocators_return_when_asked(allocator, flags):
    found = churn(flags, allocator, settings=["MALLOC_CONF=dirty_decay_ms:-1"])
    assert found.allocator == allocator
    assert found.returnable_bytes == within_a_tenth(found.returned)


@pytest.mark.parametrize("flags", ["-r", "-r -s0", "-r -s64 -m24", "-r -t4 -m12", "-s0"])
def test_the_spans_of_blocks_that_tcmalloc_caches_are_not_returnable(flags):
    found = churn(flags, "tcmalloc")
    assert found.returnable_bytes == approx(found.returned, rel=0.1, abs=2 * MIB)
    assert found.cached_bytes > 10 * MIB


@pytest.mark.parametrize("flags", ["-r -s0", "-r -s64 -m12", "-r -t4 -m12"])
def test_and_come_back_without_those_caches(flags):
    found = churn(flags, "tcmalloc")
    assert found.remedy == "no_thread_cache" and "MarkThreadIdle" in found.remedy_text
    advised = churn(f"{flags} -i", "tcmalloc", settings=settings_in(found.remedy_text))
    assert found.before - advised.before > found.returnable_bytes + found.cached_bytes / 2


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc", "mimalloc"])
def test_the_site_that_pins_is_named_and_moving_it_lowers_rss(allocator):
    found = churn("-p3", allocator)
    assert (found.allocator, found.remedy) == (allocator, "move")
    assert "pin at fragments.c" in found.remedy_text
    assert (found.rows[0]["function"], found.rows[0]["bytes"]) == ("pin", within_a_tenth(48 * MIB))
    assert found.rows[0]["requested"] == within_a_tenth(16 * MIB)
    at_once = ["MIMALLOC_DECOMMIT_DELAY=0", "MIMALLOC_PURGE_DELAY=0"]
    moved = churn("-p3 -a", allocator, settings=at_once)
    assert found.before - found.returned - (moved.before - moved.returned) > 38 * MIB


def test_a_trim_is_advised_with_the_block_that_keeps_glibc_from_trimming():
    found = churn("")
    assert found.remedy == "malloc_trim" and "blocks of pin at" in found.remedy_text
    assert text("fragmentation", "--at=freed").endswith("Remedy " + found.remedy_text)


@pytest.mark.parametrize(
    "allocator, flags, remedy, saved",
    [
        ("glibc", "-t4 -m20 -b", "fewer_arenas", 55),
        ("glibc", "-t4 -m8 -p3", "fewer_arenas", 12),
        ("glibc", "-t1 -m16 -b -s4000", "trim_threshold", 15),
        ("glibc", "-t1 -m12 -s100", "trim_threshold", 12),
        ("jemalloc", "", "decay", 44),
        ("tcmalloc", "", "decay", 38),
        ("mimalloc", "", "decay", 44),
    ],
)
def test_the_setting_that_is_advised_lowers_rss(allocator, flags, remedy, saved):
    slowly = ["MALLOC_CONF=dirty_decay_ms:-1", "MIMALLOC_DECOMMIT_DELAY=600000"]
    found = churn(flags, allocator, settings=slowly)
    assert found.remedy == remedy
    advised = churn(flags, allocator, settings=settings_in(found.remedy_text))
    assert found.before - advised.before > saved * MIB


@pytest.mark.parametrize("flags", ["-s20000 -p60", "-s300000 -p9", "-p200"])
def test_mimalloc_3_gives_back_no_more_than_its_larger_pages_allow(flags):
    library = environment("mimalloc") / "lib"
    names = [f"-D{name}=mi_{name.removeprefix('malloc_')}" for name in MIMALLOC_NAMES]
    source = ROOT / "tests" / "programs" / "fragments.c"
    links = [f"-L{library}", f"-Wl,-rpath,{library}", "-lmimalloc"]
    subprocess.run(["cc", "-D_GNU_SOURCE", f"-I{ROOT}", *names, source, *links], check=True)
    slow, fast = (
        record(["./a.out", *flags.split()], settings=[f"MIMALLOC_PURGE_DELAY={delay}"])
        for delay in (600_000, 0)
    )
    assert slow.allocator == "mimalloc"
    assert slow.returnable_bytes == approx(slow.before - fast.before, abs=4 * MIB)


def test_pages_of_cached_blocks_come_back_without_the_caches():
    flags = "-t16 -m1 -s0 -r -c"
    found = churn(flags)
    assert found.remedy == "no_thread_cache"
    advised = churn(flags, settings=settings_in(found.remedy_text))
    left = found.before - found.returned - (advised.before - advised.returned)
    tops = 16 * 2**17  # which each arena keeps in any case
    assert (
        left + tops == within_a_tenth(found.cached_bytes + found.arena_tops_bytes)
        and left > 4 * MIB
    )


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc", "mimalloc"])
@pytest.mark.parametrize("size", [0, 40000])
def test_rounding_is_what_the_allocator_says_that_blocks_take(allocator, size):
    found = churn(f"-k -m16 -s{size}", allocator)
    (row,) = [row for row in found.rounding if row["function"] == "scratch"]
    # jemalloc starts a large block anywhere in a page, and so mostly reaches into one more.
    extra = {"glibc": 8, "jemalloc": size % 4096}.get(allocator, 0) * row["blocks"]
    # A block that was never touched to its end has a page less in RAM.
    assert row["requested"] + row["bytes"] == approx(found.usable + extra, rel=0.03)


def test_rounding_is_not_called_freed_and_a_size_that_fits_lowers_rss():
    found = churn("-k -s4100", "jemalloc")
    assert found.remedy == "resize" and "4,100 bytes takes 5,120" in found.remedy_text
    causes = {row["cause"]: row["bytes"] for row in report("resident", "c.bin")["causes"]}
    assert causes["overhead"] == within_a_tenth(12 * MIB) and causes["freed"] < 3 * MIB
    fitted = churn("-k -s4096", "jemalloc")
    assert fitted.remedy == "none"
    # jemalloc keeps 128 bytes for each slab, which now holds one block in place of four.
    more_slabs = 48 * MIB // 4096 * 3 // 4
    assert found.before - fitted.before + 128 * more_slabs == within_a_tenth(found.rounding_bytes)


def test_a_block_that_glibc_maps_by_itself_has_only_rounding():
    found = churn("-k -s132000")
    assert found.rounding_bytes == approx(48 * MIB / 132000 * (33 * 4096 - 132000), rel=0.05)
    assert found.pinned_bytes + found.returnable_bytes < MIB / 4


def test_processes_are_added_up_and_what_they_share_counts_once():
    run("mprun", "-qo", "c.bin", program("fragments"), "-f3", "-m24", "-p10", "-w1500")
    totals = report("fragmentation", *glob.glob("c*.bin"))["totals"]
    one = churn("-m24 -p10")
    assert totals["returnable_bytes"] == within_a_tenth(3 * one.returned)
    assert totals["live_bytes"] == within_a_tenth(16 * MIB + 3 * one.live_bytes)


@pytest.mark.parametrize(
    "allocator, option, remedy",
    [
        ("glibc", "--sample=16K", "record_all"),
        ("glibc", "--min-lifetime=1h", "record_all"),
        ("other", "-q", "unknown"),
    ],
)
def test_what_cannot_be_known_has_no_figure(allocator, option, remedy):
    found = churn("-p3", allocator, options=[option])
    assert (found.returnable_bytes, found.pinned_bytes, found.remedy) == (None, None, remedy)
    assert found.unknown_bytes > 42 * MIB
    assert "pin" not in [row["function"] for row in found.rows]


def test_samples_still_show_rounding():
    found = churn("-k -s4100", "jemalloc", options=["--sample=16K"])
    assert (found.remedy, found.rounding_bytes) == ("resize", within_a_tenth(12 * MIB))


@pytest.mark.parametrize("version", [SYSTEM, "3.8", "3.15"])
def test_objects_that_pin_pythons_arenas_are_found_from_samples(version):
    found = python("20", version=version)
    assert (found.allocator, found.remedy) == ("pymalloc", "move")
    assert found.rows[0]["function"] == "survivor" and "survivor at" in found.remedy_text
    assert found.returnable_bytes == approx(found.returned, abs=MIB)
    moved = python("20", "apart", version=version)
    assert found.before - moved.before == approx(found.pinned_bytes, rel=0.2)


def test_a_child_process_spares_python_what_was_pinned():
    found = python("20")
    assert "in a child process" in found.remedy_text
    assert found.before - python("20", "child").before == approx(found.pinned_bytes, rel=0.2)


def test_the_call_that_python_is_advised_to_make_returns_what_was_promised():
    found = python("100", "large", settings=["TRIM=pass"])
    assert found.remedy == "malloc_trim" and found.returned < MIB
    call = re.match(r"Call (\S+) after freeing", found.remedy_text)[1]
    advised = python("100", "large", settings=[f"TRIM={call}"])
    assert (
        found.returnable_bytes == within_a_tenth(advised.returned) and advised.returned > 30 * MIB
    )


def test_objects_too_few_to_be_sampled_are_blamed_on_no_bystander():
    found = python("6000")
    assert found.pinned_bytes > 20 * MIB
    assert found.remedy == "record_all" or "survivor at" in found.remedy_text
    assert "survivor at" in python("6000", options=["--python-objects"]).remedy_text


def test_objects_outside_pools_are_not_taken_for_pinned():
    found = python("200", settings=["PYTHONMALLOC=malloc"])
    assert (found.pinned_bytes, found.remedy) == (None, "record_all")
    assert python("200", version="3.14t").pinned_bytes is None
    found = python("200", settings=["PYTHONMALLOC=malloc"], options=["--python-objects"])
    assert found.returnable_bytes == within_a_tenth(found.returned) and found.returned > 16 * MIB


def test_arenas_whose_objects_were_not_recorded_are_left_out():
    assert python("20", options=["--python-objects=none"]).remedy == "unknown"
    assert "Left out" in text("fragmentation", "--at=freed")


def redis_memory():
    """Once the allocator's figures, which a timer reads, have caught up."""
    info = {k: int(v) for k, v in re.findall(r"(\w+):(\d+)\r", redis(b"INFO", b"memory").decode())}
    return abs(info["allocator_allocated"] - info["used_memory"]) < 2 * MIB and info


@pytest.mark.parametrize("deletes, remedy", [(False, "resize"), (True, "move")])
def test_the_figures_for_redis_agree_with_its_own(deletes, remedy):
    with recorded_redis():
        loop = b"for i = 1, 15000 do %s end"
        redis(b"EVAL", loop % b"redis.call('set', i, string.rep('x', 4100))", b"0")
        if deletes:
            redis(b"EVAL", loop % b"if i % 4 > 0 then redis.call('del', i) end", b"0")
        wait_until(redis_memory)
        info = redis_memory()
    totals = report("fragmentation", "run.bin", f"--at={report('run.bin')['end']}")["totals"]
    assert (totals["allocator"], totals["remedy"]) == ("jemalloc", remedy)
    allocated = totals["live_bytes"] + totals["rounding_bytes"]
    assert allocated == approx(info["allocator_allocated"], abs=2 * MIB)
    assert totals["pinned_bytes"] == approx(info["allocator_frag_bytes"], abs=2 * MIB)


@pytest.mark.parametrize(
    "flags, words",
    [
        ("", "that malloc_trim would return"),
        ("-p3", "most by pin at fragments.c"),
        ("-p3 -v4000", "most by pin at fragments.c"),
    ],
)
def test_a_user_who_gives_no_options_is_led_to_the_answer(flags, words):
    found = churn(f"-m64 -w1500 {flags}", options=[])
    first_screen = text().split(" Capture ")[0]
    assert words in first_screen and "see mpreport fragmentation" in first_screen
    assert text("fragmentation").endswith(found.remedy_text)
