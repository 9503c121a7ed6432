"""Calls that preloading alone would not bring to a hook are recorded, each of them once."""
import os
import sys

import pytest
from builds import PLUGIN, build, lives, preloading, profile
from harness import environment, rows, run

MIB = 1 << 20
NOW = ("-Wl,-z,now,-z,relro", "-fno-plt")


def host(*flags):
    return build("back_doors.c", "-ldl", *flags)


def preloading_one(name):
    """An environment with a library between the hooks and the C library."""
    if name == "wrapper":
        return preloading(build("wrapper.c", *PLUGIN, "-ldl"))
    return preloading(name)


def ranges(least=MIB):
    found = [row for row in rows("run.bin") if row["event"] in ("map", "unmap")]
    return [(row["event"], int(row["size"])) for row in found if int(row["size"]) >= least]


def leaked(memory):
    text = run("mpreport", "leaks", f"--memory={memory}", "--format=folded", "run.bin").stdout
    return sum(int(line.rpartition(" ")[2]) for line in text.splitlines())


between = pytest.mark.parametrize("library", [None, "libjemalloc.so.2", "wrapper"])


@between
def test_functions_from_a_handle_of_the_c_library(library):
    assert profile(host(), "by_handle", env=preloading_one(library)) == ""
    assert lives() == [
        ("malloc", 100001, "realloc"),
        ("realloc", 100002, "free"),
        ("calloc", 100003, "free"),
        ("posix_memalign", 100004, None),
        ("aligned_alloc", 102400, None),
    ]


@between
@pytest.mark.parametrize("binding", [("-Wl,-z,lazy",), NOW], ids=["lazy", "now"])
def test_the_c_librarys_aliases(library, binding):
    assert profile(host(*binding), "by_alias", env=preloading_one(library)) == ""
    assert lives() == [
        ("malloc", 100001, "realloc"),
        ("realloc", 100002, "free"),
        ("calloc", 100003, "free"),
        ("memalign", 100004, "free"),
        ("valloc", 100005, "free"),
        ("pvalloc", 100006, None),
    ]


def test_pointers_to_one_function_stay_equal():
    assert run("mprun", "-q", host(), "same_pointers").stdout == "1 1\n"


def test_a_call_through_a_wrapper_is_sampled_once():
    profile(host(), "many_blocks", options=["--sample=4K"], env=preloading_one("wrapper"))
    samples = sum(row["size"] == "100" for row in rows("run.bin"))
    assert samples == pytest.approx(200000 * 100 / 4096, rel=0.2)


def test_ctypes_leaks_where_it_leaks():
    script = """import ctypes
libc = ctypes.CDLL("libc.so.6")
libc.malloc.restype = libc.strdup.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
kept = libc.malloc(7000001)
libc.free(libc.strdup(b"x" * 7000001))"""
    assert profile(sys.executable, "-Sc", script) == ""
    assert [life for life in lives() if life[1] in (7000001, 7000002)] == [
        ("malloc", 7000001, None),
        ("malloc", 7000002, "free"),
    ]


def test_mappings_by_handle():
    assert profile(host(), "map_by_handle") == ""
    assert ranges() == [("map", 3 * MIB), ("unmap", MIB)]


def test_the_break_counts_where_the_program_moves_it():
    assert profile(host(), "move_break") == ""
    assert ranges(1) == [("map", 3000000), ("unmap", 1000000), ("map", 500000), ("unmap", 100000)]
    assert [row["size"] for row in rows("--events=failed", "run.bin")] == [str(1 << 60)]
    assert leaked("anonymous") == 2400000


def test_system_v_segments_count_while_they_are_attached():
    assert profile(host(), "share") == ""
    assert ranges() == [("map", MIB)] * 600 + [("unmap", MIB)] * 598
    assert leaked("anonymous") == 2 * MIB


DEEP_LIVES = [("calloc", 100002, "free"), ("malloc", 100001, "free"), ("malloc", 100003, None)]


@pytest.mark.parametrize(
    "library,flags",
    [(None, ()), (None, NOW), ("wrapper", ()), ("libjemalloc.so.2", ("-ljemalloc",))],
)
def test_a_plug_in_that_binds_deeply(library, flags):
    plugin = build("deep_plugin.c", *PLUGIN, "-DMAPS", *flags)
    assert profile(host(), "deep", plugin, env=preloading_one(library)) == ""
    assert lives() == DEEP_LIVES
    assert ranges() == [("map", MIB), ("unmap", MIB)]


def test_with_mmap_wrapped_only_what_goes_round_the_wrapper_is_noted():
    wrapped, program = preloading(build("wrapper.c", *PLUGIN, "-DMAPS", "-ldl")), host()
    assert profile(program, "deep", build("deep_plugin.c", *PLUGIN), env=wrapped) == ""
    assert lives() == DEEP_LIVES
    mapper = build("deep_plugin.c", *PLUGIN, "-DMAPS")
    assert "RTLD_DEEPBIND" in profile(program, "deep", mapper, env=wrapped)
    assert "by its handle" in profile(program, "map_by_handle", env=wrapped)


def test_where_the_system_forbids_redirection_only_a_real_miss_is_noted():
    hardened = build("hardened.c")
    assert profile(hardened, build("greeter.c")) == ""
    assert "by its handle" in profile(hardened, host(), "by_handle")
    assert "forbids redirecting" in profile(hardened, host(), "by_alias")
    assert "RTLD_DEEPBIND" in profile(hardened, host(), "deep", build("deep_plugin.c", *PLUGIN))


def test_dlmopen_is_noted_only_if_it_brings_another_malloc():
    program = host()
    assert profile(program, "apart", "./missing.so") == ""
    assert profile(program, "apart", build("deep_plugin.c", *PLUGIN, "-DIDLE", "-nostdlib")) == ""
    assert "dlmopen" in profile(program, "apart", build("deep_plugin.c", *PLUGIN, "-DAPART"))


def test_an_unknown_patcher_is_noted():
    assert "overwrites" in profile(host(), "unprotect_munmap")


def under_mpi(patcher, **variables):
    """Checks that the patcher and the hooks both see each mapping, and returns mprun's words."""
    prefix = environment("openmpi")
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    # As in any MPI program, the C library comes before the patchers, so RTLD_NEXT fails for them.
    program = build("mpi_maps.c", *flags, "-lmpi", "-lc", "-lopen-pal", "-lucm", "-lucs", "-ldl")
    # One process, which talks to nobody.
    variables.update(OPAL_PREFIX=str(prefix), OMPI_MCA_pml="ob1", OMPI_MCA_btl="self")
    done = run("mprun", "-qo", "run.bin", program, patcher, env={**os.environ, **variables})
    assert done.stdout == "5 mappings, 5 blocks\n"
    ours = [each for each in ranges() if each[1] == 10 * MIB]
    assert ours == [("map", 10 * MIB), ("unmap", 10 * MIB)] * 5
    return done.stderr


@pytest.mark.parametrize("patcher", ["opal", "ucx"])
def test_mpis_patchers_work_beside_the_hooks(patcher):
    assert under_mpi(patcher) == ""
    assert lives(64 * MIB) == [("malloc", 64 * MIB, "free")] * 5


def test_ucx_is_noted_where_it_takes_malloc_over():
    assert "overwrites" in under_mpi("ucx", UCX_MEM_MMAP_HOOK_MODE="reloc")
