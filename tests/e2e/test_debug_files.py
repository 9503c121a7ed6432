"""Debug information is found wherever builds leave it, and what cannot be used is reported."""
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import run
from test_symbols import (
    SHOP_CALLS,
    SOURCES,
    build,
    by_build_id,
    capture_with_names,
    capture_without_names,
    embed,
    expect_shop_lines,
    sh,
    split_debug_file,
    stack_of,
)


@pytest.fixture(autouse=True)
def without_debug_servers(monkeypatch):
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


def warning(*flags):
    (line,) = run("mpreport", "leaks", *flags, "a.bin").stderr.splitlines()
    return line


def functions(size=1001):
    return [frame["function"] for frame in stack_of(size)]


def damage(path, section, skip):
    """Overwrites some bytes of a section."""
    offset = re.search(rf" {section}\s+\w+\s+\w+ (\w+)", sh("readelf", "-SW", path))[1]
    with open(path, "r+b") as file:
        file.seek(int(offset, 16) + skip)
        file.write(b"\xff" * 8)


def pack(path, method):
    sh("objcopy", f"--compress-debug-sections={method}", path)
    assert method != "zstd" or "ZSTD" in sh("readelf", "-t", path)


@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_a_rust_module_may_have_the_name_of_a_clone_suffix(mangling):
    sh("rustc", "-O", *mangling, "--crate-name=shop", SOURCES / "pantry.rs", "-o", "shop")
    capture_with_names()
    assert "<shop::cold::part::Shelf as core::default::Default>::default" in functions(4004)


@pytest.mark.parametrize("method", ["zstd", "zlib-gnu"])
@pytest.mark.parametrize("separate", [False, True])
def test_compressed_sections_are_read(method, separate):
    build("-g")
    pack("shop", method)
    if separate:
        sh("objcopy", "--only-keep-debug", "shop", "shop.debug")
        pack("shop.debug", method)
        sh("objcopy", "--strip-all", "--add-gnu-debuglink=shop.debug", "shop")
    capture_without_names()
    expect_shop_lines()


@pytest.mark.parametrize(
    "method, section, skip, cause",
    [
        ("zstd", ".debug_info", 24, "a zstd section is damaged"),
        ("zstd", ".debug_info", 0, "a section has an unknown compression"),
        ("zstd", ".debug_info", 8, "it is too large to unpack"),
        ("zlib", ".debug_info", 24, "its compile units are damaged"),
        ("none", ".debug_line", 0, "a line table is damaged"),
    ],
)
def test_a_section_that_cannot_be_read_is_reported_even_far_from_the_binary(
    method, section, skip, cause
):
    build("-g")
    pack("shop", method)
    os.mkdir("sound")
    shutil.copy("shop", "sound")
    damage("shop", section, skip)
    capture_with_names()
    os.remove("shop")
    assert f"{Path.cwd()}/shop cannot be used ({cause}); --debug-dir" in warning()
    expect_shop_lines("--debug-dir=sound")
    embed("--debug-dir=sound")
    expect_shop_lines()


def share_with_twin(*flags):
    build("-g")
    shutil.copy("shop", "twin")
    os.mkdir(".dwz")
    sh("dwz", *flags, "-m", ".dwz/common", "-r", "shop", "twin")


@pytest.mark.parametrize("flags", [[], ["--dwarf-5"]], ids=["gnu", "dwarf5"])
def test_a_relative_dwz_link_starts_at_the_file_that_holds_it(flags, monkeypatch):
    share_with_twin(*flags)
    capture_without_names()
    os.renames("a.bin", "elsewhere/a.bin")
    monkeypatch.chdir("elsewhere")
    expect_shop_lines()


def test_a_relative_dwz_link_is_followed_from_behind_a_symbolic_link():
    share_with_twin()
    pack(".dwz/common", "zstd")
    split_debug_file("store/shop.debug")
    os.rename(".dwz", "store/.dwz")
    link = Path(by_build_id("debug"))
    link.parent.mkdir(parents=True)
    link.symlink_to(Path("store/shop.debug").resolve())
    capture_without_names()
    expect_shop_lines("--debug-dir=debug")


def test_a_dwz_file_may_hold_only_strings():
    build("-g")
    Path("other.c").write_text("int restock, reserve, open_shop; int main(void) { return 0; }")
    sh("cc", "-g", "other.c", "-o", "other")
    sh("dwz", "-m", "common", "-r", "shop", "other")
    assert ".debug_info" not in sh("readelf", "-SW", "common")
    capture_without_names()
    expect_shop_lines()


def test_a_dwz_file_that_is_missing_or_of_another_build_is_reported():
    share_with_twin()
    os.renames(".dwz/common", "moved/any-name")
    capture_with_names()
    assert "its dwz file .dwz/common cannot be used (No such file or directory)" in warning()
    expect_shop_lines("--debug-dir=moved")
    os.renames("twin", ".dwz/common")
    assert ".dwz/common cannot be used (its build id differs)" in warning("--debug-dir=.dwz")


def build_split(compiler, mapped_to, *flags, source="shop.c"):
    """Compiles in obj/ and links into bin/, as a build system would."""
    os.makedirs("tree/obj")
    os.makedirs("tree/bin")
    flags = ["-O2", "-fno-builtin", "-g", f"-fdebug-prefix-map={Path.cwd()}={mapped_to}", *flags]
    sh(compiler, *flags, "-c", SOURCES / source, "-o", "obj/shop.o", cwd="tree")
    # This unit comes first, so that the other's addresses and ranges do not start at 0.
    sh(
        compiler,
        *flags,
        "-Dmain=unused",
        "-Dkept=kept2",
        "-Dopen_shop=open2",
        "-c",
        SOURCES / source,
        "-o",
        "obj/first.o",
        cwd="tree",
    )
    sh(compiler, "-Wl,--build-id", "obj/first.o", "obj/shop.o", "-o", "bin/shop", cwd="tree")
    Path("shop").symlink_to("tree/bin/shop")


@pytest.mark.parametrize(
    "compiler, mapped_to, flags",
    [
        ("cc", ".", "-gsplit-dwarf"),
        ("cc", "/build", "-gsplit-dwarf -gdwarf-4"),
        ("cc", "/build", "-gsplit-dwarf -gz"),
        ("clang", ".", "-gsplit-dwarf -gdwarf-4"),
        ("clang", "/build", "-gsplit-dwarf=single"),
    ],
)
def test_dwo_files_are_found_under_a_prefix_map(compiler, mapped_to, flags, monkeypatch):
    build_split(compiler, mapped_to, *flags.split())
    capture_without_names()
    os.renames("a.bin", "elsewhere/a.bin")
    monkeypatch.chdir("elsewhere")
    expect_shop_lines()


@pytest.mark.parametrize("compiler", ["c++", "clang++"])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split_dwarf_gives_the_same_frames_as_whole_dwarf(compiler, version):
    def frames(*flags):
        build_split(compiler, "/build", version, *flags, source="cart.cc")
        if flags:
            pack("tree/obj/shop.dwo", "zstd")
        capture_with_names()
        found = [(f["function"], f.get("line"), f.get("inlined")) for f in stack_of(2002)]
        shutil.rmtree("tree")
        os.remove("shop")
        os.remove("a.bin")
        return found

    whole = frames()
    assert sum(bool(inlined) for _, _, inlined in whole) >= 4
    assert frames("-gsplit-dwarf") == whole


def test_a_dwo_file_that_is_missing_or_of_another_build_is_reported():
    build_split("cc", "/build", "-gsplit-dwarf")
    os.renames("tree/obj/shop.dwo", "moved/shop.dwo")
    capture_with_names()
    assert "obj/shop.dwo cannot be used (No such file or directory); --debug-dir" in warning()
    expect_shop_lines("--debug-dir=moved")
    os.rename("tree/obj/first.dwo", "moved/shop.dwo")
    assert "(it is of another build)" in warning("--debug-dir=moved")


def add_mini_debug_info():
    """As distributions do: it holds only the functions that are not exported."""
    build("-rdynamic")
    sh("objcopy", "--only-keep-debug", "shop", "mini")
    sh("objcopy", "--strip-all", "--keep-symbol=restock", "mini")
    sh("xz", "mini")
    sh("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=mini.xz", "shop")


def test_mini_debug_info_adds_to_the_exported_names():
    add_mini_debug_info()
    capture_with_names()
    os.remove("shop")
    assert functions()[:3] == SHOP_CALLS[1:]


def test_damaged_mini_debug_info_is_reported():
    add_mini_debug_info()
    damage("shop", ".gnu_debugdata", 100)
    capture_with_names()
    assert ".gnu_debugdata section cannot be used (it is damaged)" in warning()


@pytest.mark.parametrize("keep_binary", [True, False])
def test_a_debug_file_is_found_by_build_id_under_any_name(keep_binary):
    build("-g")
    os.mkdir("symbols")
    sh("objcopy", "--strip-debug", "shop", "symbols/shop")
    split_debug_file("symbols/nightly/artifact-17.sym")
    os.mkfifo("symbols/pipe")
    Path("symbols/loop").symlink_to(".")
    sh("cc", "-g", SOURCES / "shop.c", "-o", "symbols/shop.debug")
    capture_without_names()
    if not keep_binary:
        os.remove("shop")
    expect_shop_lines("--debug-dir=symbols")
