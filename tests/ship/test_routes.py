"""From a clone, the tarball and the Debian package alike, mp works once its build tree is gone.

The extra builds are not optimised, to save time. Nothing is installed in the system."""
import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from harness import ROOT
from manual import TOOLS, library_example
from test_build import files_under, shell

IS_CHECKOUT = (ROOT / ".git").exists()
QUICKLY = ["-s", f"-j{len(os.sched_getaffinity(0))}", "CFLAGS=-O0", "WERROR=1"]
needs_sources = pytest.mark.skipif(
    not IS_CHECKOUT and not (ROOT / "packaging/contents").exists(),
    reason="this tree is neither a git checkout nor an unpacked tarball, so it cannot be packed",
)


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pack(tree, directory):
    shell("make", "-C", tree, "dist", f"B={directory}")
    (tarball,) = directory.glob("mp-*.tar.gz")
    return tarball


def unpack(tarball, directory):
    shell("tar", "-xf", tarball, "-C", directory)
    return directory / tarball.name.removesuffix(".tar.gz")


@pytest.fixture(scope="module")
def from_tarball(tmp_path_factory):
    """Builds with clang, and returns where it left prefix/ and the package."""
    work = tmp_path_factory.mktemp("tarball")
    tree = unpack(pack(ROOT, work), work)
    shell("make", "-C", tree, *QUICKLY, "CC=clang", "install", "deb", f"PREFIX={work}/prefix")
    (package,) = tree.glob("build/*.deb")
    package.rename(work / "mp.deb")
    shutil.rmtree(tree)
    return work


def assert_does_the_main_job(prefix):
    def tool(name, *arguments, **options):
        return shell(prefix / "bin" / name, *arguments, **options).stdout

    assert f"{prefix}/lib/mp/libmpcapture.so" in tool("mprun", "cat", "/proc/self/maps")
    shell("cc", "-g", ROOT / "demo/server.c", "-o", "server")
    assert "was killed" in tool("mprun", "-o", "worker.bin", "--", "./server")
    captures = sorted(Path().glob("worker*.bin"))
    assert tool("mpcheck", "--heap", "--strict", *captures).count(": valid") == 4

    tool("mpmerge", *captures, "-o", "all.bin")
    top = json.loads(tool("mpreport", "leaks", "--format=json", "all.bin"))["rows"][0]
    assert (top["function"], top["blocks"], top["bytes"]) == ("build_export", 400, 400 * (32 << 10))

    damaged = bytearray(Path("all.bin").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    Path("copy.bin").write_bytes(damaged)
    tool("mpcheck", "copy.bin", status=3)
    tool("mprepair", "copy.bin", "-o", "fixed.bin")
    tool("mpcheck", "fixed.bin")

    rows = tool("mpcat", "--format=csv", "--events=alloc", "all.bin").splitlines()[1:]
    sizes = [int(row.split(",")[6]) for row in rows]
    assert sizes.count(32 << 10) == 400
    return f"{len(sizes)} {sum(sizes)}\n"


def assert_works(prefix):
    totals = assert_does_the_main_job(prefix)

    (description,) = prefix.rglob("pkgconfig/mpfmt.pc")
    query = ["pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", "mpfmt"]
    flags = shell(*query, PKG_CONFIG_PATH=str(description.parent)).stdout.split()
    assert {flag[2:].startswith(str(prefix)) for flag in flags if flag[:2] in ("-I", "-L")} == {
        True
    }
    Path("total.c").write_text(library_example())
    shell("cc", "-Wall", "-Wextra", "-Werror", "total.c", *flags, "-o", "total")
    assert "[libmpfmt.so.0]" in shell("readelf", "-d", "total").stdout
    assert shell("./total", "all.bin", LD_LIBRARY_PATH=str(description.parents[1])).stdout == totals

    installed = {name.removesuffix(".gz") for name in files_under(prefix / "share")}
    for name in TOOLS:
        assert {f"man/man1/{name}.1", f"bash-completion/completions/{name}"} <= installed
    assert all((prefix / name).exists() for name in files_under(prefix)), "a link leads nowhere"
    overview = shell("zcat", "-f", *prefix.glob("share/man/man7/mp.7*")).stdout
    assert "/lib/mp/libmpcapture.so" in overview and "@" not in overview


@pytest.mark.skipif(not IS_CHECKOUT, reason="this tree is no git checkout, so it cannot be cloned")
def test_a_clone_installs_and_works(tmp_path):
    shell("git", "clone", "--quiet", ROOT.as_uri(), "clone")
    shell("make", "-C", "clone", *QUICKLY, "CC=gcc", "install", f"PREFIX={tmp_path}/prefix")
    assert shell("git", "-C", "clone", "status", "--porcelain").stdout == ""
    shutil.rmtree("clone")
    assert_works(tmp_path / "prefix")


@needs_sources
def test_the_tarball_installs_and_works(from_tarball):
    assert_works(from_tarball / "prefix")


@needs_sources
def test_the_debian_package_unpacks_and_works(from_tarball, tmp_path):
    package = from_tarball / "mp.deb"
    shell("dpkg-deb", "--extract", package, "root")
    assert_works(tmp_path / "root/usr")

    depends = shell("dpkg-deb", "--field", package, "Depends").stdout
    assert {"libc6", "liblz4-1", "libzstd1", "zlib1g"} < set(re.findall(r"([\w-]+) \(>=", depends))
    assert "libdw1" in depends and "mp-profiler" not in depends
    assert ".symtab" not in shell("readelf", "-S", "root/usr/bin/mprun").stdout
    listing = shell("dpkg-deb", "--contents", package).stdout.splitlines()
    assert {line.split()[1] for line in listing} == {"root/root"}


@needs_sources
def test_packing_an_unpacked_tarball_gives_the_same_bytes(tmp_path):
    first = pack(ROOT, tmp_path / "first")
    tree = unpack(first, tmp_path)
    (tree / "stray.bin").touch()
    (tree / "README.md").touch()
    (tree / "README.md").chmod(0o600)
    assert pack(tree, tmp_path / "second").read_bytes() == first.read_bytes()
    with tarfile.open(first) as archive:
        assert {name.split("/")[0] for name in archive.getnames()} == {tree.name}

    (tree / "packaging/contents").unlink()
    assert "neither a git checkout" in shell("make", "-C", tree, "dist", status=2).stderr
