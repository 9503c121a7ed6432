"""The libraries show what their headers declare, and take no name that a program might use."""
import re
from pathlib import Path

import pytest
from harness import BUILD, LIBRARY, ROOT
from test_build import plain_build_only, shell

pytestmark = plain_build_only
HEADERS = sorted(ROOT.glob("include/mp/*.h"))

# C23 has these before the C library does, and AddressSanitizer asks for the last.
NOT_IN_THE_RUNTIMES = {"free_sized", "free_aligned_sized", "__asan_default_options"}
# mprun reads the first from outside, and the library looks the second up itself.
FOR_ATTACHING = {"mp_capture_is_loaded", "mp_capture_under_loader_lock"}


def defined(path, table="--dyn-syms", visibilities=("DEFAULT", "PROTECTED")):
    rows = [line.split() for line in shell("readelf", "-W", table, path).stdout.splitlines()]
    return {
        row[7].partition("@")[0]
        for row in rows
        if len(row) > 7 and row[4] != "LOCAL" and row[5] in visibilities and row[6] != "UND"
    }


def declared(marker, but="heap.h"):
    text = "".join(header.read_text() for header in HEADERS if header.name != but)
    names = set(re.findall(rf"(?m)^{marker} [^(]*?(\w+)\(", text))
    assert names
    return names


def test_the_shared_library_exports_exactly_what_the_headers_declare():
    assert defined(BUILD / "lib/libmpfmt.so") == declared("MP_API")
    assert defined(BUILD / "lib/libmpheap.so") == declared("MP_API", but=None)


def test_the_static_library_hides_the_rest_and_keeps_it_to_its_prefix():
    archive = BUILD / "lib/libmpfmt.a"
    assert defined(archive, "--syms") == declared("MP_API")
    hidden = defined(archive, "--syms", ["HIDDEN"])
    assert hidden and {name for name in hidden if not name.startswith("mp_")} == set()


def test_the_preload_library_exports_its_header_and_what_it_replaces():
    replaceable = set(NOT_IN_THE_RUNTIMES)
    for runtime in "libc.so.6", "libstdc++.so.6":
        replaceable |= defined(shell("cc", f"-print-file-name={runtime}").stdout.strip())
    declared_names = declared("MP_CAPTURE_API") | declared("MP_ATTACH_API")
    assert defined(LIBRARY) - replaceable == declared_names | FOR_ATTACHING


@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_each_header_stands_alone_and_defines_only_its_own_macros(compiler):
    strict = [*compiler.split(), "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    for header in HEADERS:
        Path("user").write_text(f"#include <mp/{header.name}>\n")
        shell(*strict, "-fsyntax-only", f"-I{header.parents[1]}", "user")
        assert all(
            name.startswith("MP_") for name in re.findall(r"#define (\w+)", header.read_text())
        )
