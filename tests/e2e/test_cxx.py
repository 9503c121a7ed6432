"""Every form of new and delete counts once, and the program behaves as it does alone."""
import pytest
from builds import PLUGIN, build, lives, preloading, profile
from harness import rows

ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc.so.4", "libtcmalloc_minimal.so.4"]
ALL_FORMS = [
    (new, base + 1024 * step, delete)
    for new, delete, base in [("new", "delete", 128000), ("new[]", "delete[]", 256000)]
    for step in range(1, 7)
]
SIZES = [size for _, size, _ in ALL_FORMS]
HEADER, TOO_MUCH, LARGE = 64, 1 << 60, 3 << 30
LIBCXX = ("-nodefaultlibs", "-l:libc++.so.1", "-l:libc++abi.so.1", "-lgcc_s", "-lc")
LINKINGS = {"libstdc++": (), "libc++": LIBCXX, "no-pie": ("-no-pie", "-fno-pie")}


def freed_sizes():
    assert all(freed for _, _, freed in lives())
    return [size for _, size, _ in lives()]


@pytest.mark.parametrize("linking", LINKINGS)
def test_every_form_counts_once_with_its_kind(linking):
    assert profile(build("operators.cc", *LINKINGS[linking])) == ""
    assert lives() == ALL_FORMS
    callers = {row["function"] for row in rows("run.bin") if row["size"] in map(str, SIZES)}
    assert callers <= {"run", "use_all_forms()"}


@pytest.mark.parametrize("allocator", [*ALLOCATORS, "libmimalloc.so.2"])
def test_an_allocators_operators_count_once(allocator):
    profile(build("operators.cc"), env=preloading(allocator))
    assert lives() == ALL_FORMS


@pytest.mark.parametrize(
    "linking,allocator",
    [(linking, None) for linking in LINKINGS] + [("libstdc++", each) for each in ALLOCATORS],
)
def test_failures_throw_and_handlers_run_and_recording_goes_on(linking, allocator):
    profile(build("operators.cc", *LINKINGS[linking]), "fail", env=preloading(allocator))
    handler = ("malloc", 384000, "free")
    rescued = [handler, ("new[]", LARGE, "delete[]"), handler, ("new", LARGE + 64, "delete")]
    assert lives() == rescued + ALL_FORMS
    failed = [(row["kind"], int(row["size"])) for row in rows("--events=failed", "run.bin")]
    assert failed == [
        ("new", TOO_MUCH),
        ("new[]", TOO_MUCH + 1),
        ("new", TOO_MUCH + 2),
        ("new[]", LARGE),
        ("new", LARGE + 64),
    ]


@pytest.mark.parametrize("linking", LINKINGS)
def test_the_other_forms_rest_on_those_that_a_program_replaces(linking):
    profile(build("operators.cc", "-DREPLACE_SOME", *LINKINGS[linking]))
    assert freed_sizes() == [size + HEADER * (i % 6 < 3) for i, size in enumerate(SIZES)]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_an_allocators_forms_count_beside_replaced_ones(allocator):
    replacing = build("operators.cc", "-DREPLACE_SOME", "-DHEADER=0")
    profile(replacing, env=preloading(allocator))
    assert freed_sizes() == SIZES


@pytest.mark.parametrize("allocator", [None, "libjemalloc.so.2"])
def test_a_program_that_replaces_all_operators_keeps_them(allocator):
    profile(build("operators.cc", "-DREPLACE_ALL"), env=preloading(allocator))
    assert lives() == [("malloc", size + HEADER, "free") for size in SIZES]


def test_a_static_runtime_counts_once_through_malloc():
    profile(build("operators.cc", "-static-libstdc++"), "fail")
    assert freed_sizes() == [384000, LARGE, 384000, LARGE + 64, *SIZES]


@pytest.mark.parametrize("flags", [(), LIBCXX, ("-static-libstdc++",)], ids=["gnu", "llvm", "own"])
def test_a_runtime_that_comes_with_a_plug_in_counts_once(flags):
    profile(build("plugin_host.c", "-ldl"), build("operators.cc", *PLUGIN, *flags), "fail")
    assert freed_sizes() == [384000, LARGE, 384000, LARGE + 64, *SIZES]


def test_a_plug_in_of_a_c_program_keeps_its_own_operators():
    profile(build("plugin_host.c", "-ldl"), build("operators.cc", *PLUGIN, "-DREPLACE_ALL"))
    assert freed_sizes() == [size + HEADER for size in SIZES]


def test_a_plug_in_counts_once_where_our_operators_cannot_be_withdrawn():
    host, plugin = build("plugin_host.c", "-ldl"), build("operators.cc", *PLUGIN)
    profile(build("hardened.c"), host, plugin, "fail")
    assert freed_sizes() == [384000, LARGE, 384000, LARGE + 64, *SIZES]
