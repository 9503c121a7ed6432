"""Real programs get their real names, and never those of another build."""
import ctypes.util
import functools
import http.server
import json
import os
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from harness import LIBRARY, ROOT, rows, run

SOURCES = ROOT / "tests" / "programs" / "symbols"
SHOP_CALLS = ["reserve", "restock", "open_shop", "main"]


@pytest.fixture(autouse=True)
def without_debug_servers(monkeypatch):
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


def sh(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def build(*flags, compiler="cc", source="shop.c", id_style="sha1"):
    sh(compiler, "-O2", "-fno-builtin", *flags, "-c", SOURCES / source, "-o", "shop.o")
    sh(compiler, *flags, f"-Wl,--build-id={id_style}", "shop.o", "-o", "shop")


def capture_without_names():
    sh("./shop", env={**os.environ, "LD_PRELOAD": str(LIBRARY), "MP_OUTPUT": "a.bin"})


def capture_with_names():
    run("mprun", "-q", "-o", "a.bin", "--", "./shop")


def stack_of(size, *flags, warnings=0):
    sizes = [f"--min-size={size}", f"--max-size={size}"]
    done = run("mpcat", "--format=jsonl", "--stacks", *sizes, *flags, "a.bin")
    assert len(done.stderr.splitlines()) == warnings, done.stderr
    return json.loads(done.stdout)["frames"]


def places(frames, source):
    """The functions of the frames in a source, each with the label of its line there."""
    lines = (SOURCES / source).read_text().splitlines()
    return [
        (frame["function"], re.search(r"line: (\w+)", lines[frame["line"] - 1])[1])
        for frame in frames
        if frame.get("file") == str(SOURCES / source)
    ]


def expect_shop_lines(*flags):
    frames = stack_of(1001, *flags)
    assert places(frames, "shop.c") == [(name, name) for name in SHOP_CALLS]
    assert [frame.get("inlined", False) for frame in frames[:2]] == [True, False]


def expect_shop_offsets(*flags, warnings=0):
    frame = stack_of(1001, *flags, warnings=warnings)[0]
    assert frame["function"] == "shop+" + frame["offset"] and "file" not in frame


def split_debug_file(path, *flags):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sh("objcopy", "--only-keep-debug", "--compress-debug-sections", "shop", path)
    sh("objcopy", "--strip-all", *flags, "shop")


def build_id():
    return re.search(r"Build ID: (\w+)", sh("readelf", "-n", "shop"))[1]


def by_build_id(directory):
    return f"{directory}/.build-id/{build_id()[:2]}/{build_id()[2:]}.debug"


@pytest.mark.parametrize("compiler", ["cc", "clang"])
@pytest.mark.parametrize("flags", ["-g", "-gdwarf-4 -no-pie", "-g -gsplit-dwarf", "-g -gz"])
def test_c_has_lines_and_inlined_calls(compiler, flags):
    build(*flags.split(), compiler=compiler)
    capture_without_names()
    expect_shop_lines()


@pytest.mark.parametrize("compiler", ["c++", "clang++"])
def test_cpp_is_demangled_through_inlined_templates(compiler):
    build("-g", compiler=compiler, source="cart.cc")
    capture_with_names()
    frames = stack_of(2002)
    assert places(frames, "cart.cc") == [
        ("shop::Cart::grow", "grow"),
        ("shop::(anonymous namespace)::Till::ring", "ring"),
        ("main", "main"),
    ]
    assert "std::vector<char, std::allocator<char> >::reserve" in [f["function"] for f in frames]
    report = run("mpreport", "allocations", "a.bin").stdout
    assert re.search(r"%  shop::Cart::grow", report), report


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust_is_demangled(flags):
    sh("rustc", "-O", "-g", *flags, "--crate-name=shop", SOURCES / "crate.rs", "-o", "shop")
    capture_with_names()
    frames = stack_of(3003)
    assert places(frames, "crate.rs") == [("shop::shelf::fill", "fill"), ("shop::main", "main")]
    assert not [frame for frame in frames if frame["function"].startswith(("_ZN", "_R"))]


def test_a_symbol_table_gives_functions():
    build()
    capture_without_names()
    assert [frame["function"] for frame in stack_of(1001)[:3]] == SHOP_CALLS[1:]


def test_a_stripped_function_does_not_take_its_neighbours_name():
    build("-rdynamic", "-s")
    capture_without_names()
    expect_shop_offsets()
    assert [frame["function"] for frame in stack_of(1001)[1:3]] == SHOP_CALLS[2:]


def test_embedded_names_outlive_the_binary():
    build("-g")
    capture_with_names()
    run("mpcheck", "--strict", "a.bin")
    os.remove("shop")
    expect_shop_lines()


def test_a_debug_directory_improves_on_embedded_names():
    build("-g", "-rdynamic")
    split_debug_file(by_build_id("debug"))
    capture_with_names()
    assert "line" not in stack_of(1001)[1]
    expect_shop_lines("--debug-dir=debug")


def test_a_rebuilt_binary_is_refused_with_one_warning():
    build("-g")
    capture_without_names()
    os.mkdir("old")
    os.rename("shop", "old/shop")
    build("-g", id_style="uuid")
    expect_shop_offsets(warnings=1)
    assert f"{Path.cwd()}/shop: no names (its build id differs)" in run("mpcat", "a.bin").stderr
    expect_shop_lines("--debug-dir=old")


@pytest.mark.parametrize("replace", [os.mkfifo, os.mkdir, Path.touch, lambda path: None])
def test_a_binary_that_is_no_more_costs_only_names(replace):
    build("-g")
    capture_without_names()
    os.remove("shop")
    replace(Path("shop"))
    expect_shop_offsets(warnings=1)


def test_damaged_debug_information_costs_only_names():
    build("-g")
    capture_without_names()
    whole, count = Path("shop").read_bytes(), len(rows("a.bin"))
    section = re.search(r"\.debug_info\s+\w+\s+\w+ (\w+)", sh("readelf", "-SW", "shop"))
    start = int(section[1], 16)
    for at in range(start, len(whole), (len(whole) - start) // 16):
        Path("shop").write_bytes(whole[:at] + b"\xff\x7f" + whole[at + 2 :])
        assert len(rows("a.bin")) == count


@pytest.mark.parametrize("id_style", ["sha1", "none"])
@pytest.mark.parametrize("path", ["names.dbg", ".debug/names.dbg"])
def test_a_debug_link_is_followed_but_not_to_another_build(id_style, path):
    build("-g", id_style=id_style)
    split_debug_file(path, f"--add-gnu-debuglink={path}")
    capture_without_names()
    expect_shop_lines()
    sh("cc", "-O1", "-g", f"-Wl,--build-id={id_style}", SOURCES / "shop.c", "-o", path)
    expect_shop_offsets(warnings=1)
    assert f"its debug file {Path.cwd()}/{path} cannot be used" in run("mpcat", "a.bin").stderr


def test_a_sysroot_holds_binaries_or_their_debug_files():
    build("-g")
    capture_without_names()
    copy = Path(f"binaries{Path.cwd()}")
    copy.mkdir(parents=True)
    shutil.copy("shop", copy)
    split_debug_file(by_build_id("names/usr/lib/debug"))
    os.remove("shop")
    expect_shop_lines("--sysroot=binaries")
    expect_shop_lines("--sysroot=names")


def test_names_that_dwz_moved_out_are_found():
    build("-g")
    shutil.copy("shop", "twin")
    os.mkdir("debug")
    sh("dwz", "-m", "debug/common.debug", "-M", "/nowhere/common.debug", "shop", "twin")
    capture_without_names()
    expect_shop_lines("--debug-dir=debug")
    assert stack_of(1001, warnings=1)[0]["function"] == "restock"


def test_debuginfod_is_asked_only_when_its_variable_is_set(monkeypatch):
    if not ctypes.util.find_library("debuginfod"):
        pytest.skip("libdebuginfod is not installed")
    build("-g")
    split_debug_file(f"served/buildid/{build_id()}/debuginfo")
    capture_without_names()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(Path.cwd() / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        expect_shop_offsets()
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.server_port}")
        expect_shop_lines()
        server.shutdown()


def embed(*flags):
    done = run("mpmerge", "--embed-symbols", *flags, "a.bin", "-o", "-", text=False)
    Path("a.bin").write_bytes(done.stdout)
    run("mpcheck", "--strict", "a.bin")
    return done.stderr.decode()


@pytest.mark.parametrize("flags", ["", "--from=0 --compress=zlib"])
def test_mpmerge_embeds_names_afterwards(flags):
    build("-g")
    capture_without_names()
    split_debug_file(by_build_id("root/usr/lib/debug"))
    os.remove("shop")
    assert embed(*flags.split()).count("shop: no names") == 1
    expect_shop_offsets(warnings=1)
    assert embed("--sysroot=root", *flags.split()) == ""
    shutil.rmtree("root")
    expect_shop_lines()


def test_mpmerge_adds_lines_to_embedded_names_that_have_none():
    build("-g")
    sh("objcopy", "--only-keep-debug", "shop", "shop.debug")
    sh("objcopy", "--strip-debug", "shop")
    capture_with_names()
    assert "line" not in stack_of(1001)[0]
    os.renames("shop.debug", by_build_id("debug"))
    embed("--debug-dir=debug")
    shutil.rmtree("debug")
    expect_shop_lines()
    embed()
    expect_shop_lines()
