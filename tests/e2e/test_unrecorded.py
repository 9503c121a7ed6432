"""mprun says what it cannot see and why, even when quiet, and the program runs unharmed."""
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from builds import build, lives, preloading, profile
from harness import LIBRARY, run, tool

NOBODY = 65534
LOADER_32 = "/lib/ld-linux.so.2"


def static():
    return build("greeter.c", "-static")


def static_pie():
    return build("greeter.c", "-static-pie")


def musl():
    return build("greeter.c", compiler="musl-gcc")


def narrow():
    """The 32-bit C library is also a program, which prints its version."""
    if not os.path.exists("/usr/lib32/libc.so.6") or not os.path.exists(LOADER_32):
        pytest.skip("needs libc6-i386")
    return "/usr/lib32/libc.so.6"


def setuid():
    if os.getuid() != 0 or os.statvfs(".").f_flag & os.ST_NOSUID:
        pytest.skip("needs root, and a file system that honours setuid")
    path = build("greeter.c")
    os.chown(path, NOBODY, NOBODY)
    os.chmod(path, 0o4755)
    return path


REASONS = {
    static: "linked statically",
    static_pie: "linked statically",
    musl: "not glibc",
    narrow: "32-bit",
    setuid: "setuid",
}
every_obstacle = pytest.mark.parametrize("make", REASONS, ids=lambda make: make.__name__)


def assert_explains(said, path, reason):
    (line,) = [line for line in said.splitlines() if f"{path} is not recorded" in line]
    assert reason in line


@every_obstacle
def test_a_command_that_cannot_be_recorded_runs_with_a_word_of_why(make):
    path = make()
    assert_explains(profile(path), path, REASONS[make])


@every_obstacle
def test_so_does_a_script_with_such_an_interpreter(make):
    path = make()
    Path("script").write_text(f"#! {path} argument\n")
    os.chmod("script", 0o755)
    assert_explains(profile("./script"), f"./script: its interpreter {path}", REASONS[make])


@every_obstacle
def test_so_does_such_a_program_that_a_recorded_one_starts(make):
    path = make()
    spawn = f"import os; os.waitpid(os.posix_spawn({path!r}, ['name'], os.environ), 0)"
    for command in (["sh", "-c", f"{path}; {path}; :"], [sys.executable, "-c", spawn]):
        assert_explains(profile(*command), path, REASONS[make])
    search = f"PATH=/missing:{os.path.dirname(path)}"
    assert_explains(profile("env", search, os.path.basename(path)), path, REASONS[make])
    assert REASONS[make] in run("mpcat", "--events=note", "run.bin").stdout


@every_obstacle
@pytest.mark.parametrize("call", ["fexecve", "execveat"])
def test_so_does_one_that_is_started_through_a_descriptor(make, call):
    path = os.path.realpath(make())
    directory, name = os.path.split(path)
    target = (
        f"os.open({path!r}, 0)" if call == "fexecve" else f"os.open({directory!r}, 0), b{name!r}"
    )
    script = f"""if True:
        import ctypes, os
        libc = ctypes.CDLL(None)
        words = (ctypes.c_char_p * 2)(b"name")
        libc.{call}({target}, words, ctypes.c_void_p.in_dll(libc, "environ"), 0)"""
    assert_explains(profile(sys.executable, "-Sc", script), path, REASONS[make])


def test_only_our_library_is_kept_from_such_a_program():
    Path("empty.c").write_text("")
    subprocess.run(["musl-gcc", "-shared", "-nostdlib", "empty.c", "-o", "empty.so"], check=True)
    shower = build("greeter.c", "-DSHOW_PRELOAD", compiler="musl-gcc")
    assert "not glibc" in profile("env", shower, env=preloading("./empty.so"))


def test_an_emptied_environment_is_explained():
    path = build("greeter.c")
    assert_explains(profile("env", "-i", path), path, "LD_PRELOAD")


def test_file_capabilities_are_explained():
    if os.getuid() != 0:
        pytest.skip("needs root")
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o777)
        for part, name in ((tool("mprun"), "bin"), (LIBRARY, "lib")):
            os.mkdir(f"{directory}/{name}")
            shutil.copy(part, f"{directory}/{name}")
        path = shutil.copy(build("greeter.c"), directory)
        revision_2, wake_alarm = 0x02000000, 1 << 3
        os.setxattr(
            path, "security.capability", struct.pack("<5I", revision_2, 0, 0, 0, wake_alarm)
        )
        command = [f"{directory}/bin/mprun", "-q", path]
        done = subprocess.run(command, cwd=directory, user=NOBODY, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "hello\n")
    assert_explains(done.stderr, path, "capabilities")


@pytest.mark.parametrize(
    "flags,words",
    [
        (["-DOWN=malloc"], "greeter_c has a malloc of its own"),
        (["-DOWN=malloc", "-l:libstdc++.so.6"], "a malloc of its own"),  # called before we start
        (["-DOWN=malloc", "-Wl,--version-script=hide"], "a private malloc built in"),
        (["-DOWN=_rjem_malloc"], "jemalloc built in"),
        (["-s", '-DMESSAGE="<jemalloc>: Invalid conf pair"'], "jemalloc built in"),
        (["-s", '-DMARK=".go.buildinfo"'], "Go's allocator built in"),
    ],
)
def test_a_built_in_allocator_is_named_once(flags, words):
    Path("hide").write_text("{ local: malloc; free; };")
    (line,) = profile(build("greeter.c", *flags)).splitlines()
    assert words in line
    assert run("mpreport", "run.bin").stdout.count("The profiler noted:") == 1


def test_an_ordinary_program_gets_no_word_however_it_is_started():
    path = build("greeter.c")
    os.chmod(path, 0o4755)
    maps = Path("/proc/self/maps").read_text().split()
    loader = next(word for word in maps if "/ld-" in word)
    for command in ([path], ["env", path], [loader, path]):
        assert profile(*command) == ""
        assert lives() == [("malloc", 100001, "free")]


@pytest.mark.parametrize("size", [4, 64, 100, 1000])
def test_a_cut_program_is_left_to_the_kernel(size):
    path = Path(build("greeter.c"))
    path.write_bytes(path.read_bytes()[:size])
    try:
        status = subprocess.run([path], capture_output=True).returncode
    except OSError:
        status = 126
    assert "not recorded:" not in run("mprun", "-q", path, status=status).stderr
