"""jemalloc, tcmalloc and mimalloc are recorded exactly, and only where they are the process's."""
import pytest
from builds import PLUGIN, build, lives, preloading, profile
from harness import program, rows, run
from redis_server import recorded_redis, redis

LIVES = {
    "jemalloc": [
        ("mallocx", 100001, "rallocx"),
        ("rallocx", 100002, "xallocx"),
        ("xallocx", 100003, "sdallocx"),
        ("mallocx", 100004, "dallocx"),
        ("mallocx", 100005, "dallocx"),
    ],
    "tcmalloc": [
        ("malloc", 100001, "realloc"),
        ("realloc", 100002, "free"),
        ("calloc", 100003, "free_sized"),
        ("memalign", 100004, "free"),
        ("posix_memalign", 100005, "free"),
        ("new", 100006, "delete"),
        ("new[]", 100007, "delete[]"),
    ],
    "mimalloc": [
        ("malloc", 100001, "realloc"),
        ("realloc", 100002, "realloc"),
        ("realloc", 100003, "free_sized"),
        ("calloc", 100004, "reallocarray"),
        ("reallocarray", 100005, "free"),
        ("malloc", 100006, "free"),
        ("malloc", 100007, "realloc"),
        ("new[]", 100008, "free"),
    ],
}
SONAMES = {
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc.so.4",
    "tcmalloc_minimal": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so.2",
}
BINDINGS = {
    "lazy": ("-Wl,-z,lazy",),
    "now": ("-Wl,-z,now,-z,relro", "-fno-plt"),
    "no-pie": ("-no-pie", "-fno-pie"),
}


def family(allocator):
    return allocator.split("_")[0]


def user_of(allocator, *flags):
    return build(f"{family(allocator)}.c", *flags, f"-l{allocator}", "-ldl")


def notes():
    return run("mpcat", "--events=note", "run.bin").stdout.splitlines()[1:]


def mappings(*paths):
    return [row for row in rows(*paths) if row["event"] == "map"]


@pytest.mark.parametrize("binding", BINDINGS)
@pytest.mark.parametrize("allocator", SONAMES)
def test_a_linked_allocators_entry_points_count_once(allocator, binding):
    assert profile(user_of(allocator, *BINDINGS[binding])) == ""
    assert lives() == LIVES[family(allocator)]
    assert not mappings("run.bin") and not notes()


@pytest.mark.parametrize("allocator", SONAMES)
def test_a_plug_in_that_uses_the_preloaded_allocator_is_recorded(allocator):
    host, plugin = build("plugin_host.c", "-ldl"), user_of(allocator, *PLUGIN)
    profile(host, plugin, env=preloading(SONAMES[allocator]))
    assert lives() == LIVES[family(allocator)]


@pytest.mark.parametrize("allocator", SONAMES)
def test_threads_and_forks_count_exactly_and_arenas_not_at_all(allocator, tmp_path):
    profile(program("families"), env=preloading(SONAMES[allocator]))
    files = list(tmp_path.glob("run*.bin"))
    assert sum(row["size"] == "1001" for row in rows(*files)) == 6 * 5000
    assert not mappings(*files)


@pytest.mark.parametrize("allocator", ["jemalloc", "mimalloc"])
def test_sampling_sees_the_entry_points(allocator):
    profile(user_of(allocator), options=["--sample=1K"])
    assert lives() == LIVES[allocator]


def test_a_program_that_tests_for_an_allocator_finds_none():
    assert run("mprun", "-q", build("plugin_host.c", "-ldl")).stdout == "0 0 0\n"


@pytest.mark.parametrize("process_allocator", [None, "libjemalloc.so.2"])
def test_a_plug_ins_own_mimalloc_is_recorded(process_allocator):
    host, plugin = build("plugin_host.c", "-ldl"), user_of("mimalloc", *PLUGIN)
    profile(host, plugin, env=preloading(process_allocator))
    assert lives() == LIVES["mimalloc"] and not mappings("run.bin")


def test_one_whose_names_are_taken_shows_as_mappings():
    host, plugin = build("plugin_host.c", "-ldl"), user_of("mimalloc", *PLUGIN)
    profile(host, plugin, env=preloading(SONAMES["tcmalloc_minimal"]))
    assert lives() == [] and mappings("run.bin")


@pytest.mark.parametrize(
    "allocator,subjects",
    [("jemalloc", ["jemalloc arenas"]), ("mimalloc", ["mi_heap_destroy", "mi_new_realloc"])],
)
def test_what_cannot_be_recorded_is_noted_and_said_once(allocator, subjects):
    said = profile(user_of(allocator), "more").splitlines()
    for lines in (notes(), said):
        assert len(lines) == len(subjects)
        assert all(subject in line for subject, line in zip(subjects, lines))


def test_a_system_that_forbids_the_redirection_gets_a_note():
    assert "forbids redirecting" in profile(build("hardened.c"), user_of("jemalloc"))


def test_redis_keeps_exactly_the_values_that_were_not_deleted():
    with recorded_redis():
        for key in range(50):
            assert redis(b"SETRANGE", b"%d" % key, b"299999", b"x") == b":300000\r\n"
        for key in range(20):
            assert redis(b"DEL", b"%d" % key) == b":1\r\n"
    run("mpcheck", "--strict", "run.bin")
    values = [freed for _, size, freed in lives() if 300000 <= size < 300100]
    assert (values.count("free"), values.count(None)) == (20, 30)
    assert not mappings("run.bin")
