"""From a clone, the tarball, the .deb and pip alike, mp works once its build tree is gone.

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
from pythons import SYSTEM, VERSIONS, interpreter
from test_build import files_under, shell
from wheels import assert_package_works, assert_stands_alone, new_environment, pip

IS_CHECKOUT = (ROOT / ".git").exists()
QUICKLY = ["-s", f"-j{len(os.sched_getaffinity(0))}", "CFLAGS=-O0", "WERROR=1"]
needs_sources = pytest.mark.skipif(
    not IS_CHECKOUT and not (ROOT / "packaging/contents").exists(),
    reason="this tree is neither a git checkout nor an unpacked tarball, so it cannot be packed",
)
needs_checkout = pytest.mark.skipif(
    not IS_CHECKOUT, reason="this tree is no git checkout, so it cannot be cloned"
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


@pytest.fixture(scope="module")
def from_clone(tmp_path_factory):
    """One build gives prefix/, the virtual environment venv/, a wheel and a source distribution."""
    work = tmp_path_factory.mktemp("clone")
    clone = work / "clone"
    shell("git", "clone", "--quiet", ROOT.as_uri(), clone)
    shell("make", "-C", clone, *QUICKLY, "CC=gcc", "install", f"PREFIX={work}/prefix")
    python = new_environment(work / "venv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(clone)
        pip(python, "install", ".")
        pip(python, "wheel", ".", "--wheel-dir", work)
        source = f"import wheel_backend; wheel_backend.build_sdist({str(work)!r})"
        shell(python, "-c", source, PYTHONPATH="packaging")
    assert shell("git", "-C", clone, "status", "--porcelain").stdout == ""
    shutil.rmtree(clone)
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


@needs_checkout
def test_a_clone_installs_and_works(from_clone):
    assert_works(from_clone / "prefix")


def assert_pip_gave_everything(prefix):
    assert_does_the_main_job(prefix)
    assert_stands_alone(prefix)
    assert_package_works(prefix)


@needs_checkout
def test_pip_installs_a_checkout(from_clone):
    assert_pip_gave_everything(from_clone / "venv")


@needs_checkout
def test_pip_installs_from_a_git_url(tmp_path):
    pip(new_environment(tmp_path / "venv"), "install", f"git+{ROOT.as_uri()}", CFLAGS="-O0")
    assert_pip_gave_everything(tmp_path / "venv")


@needs_checkout
def test_pip_installs_and_removes_the_wheel(from_clone, tmp_path):
    (wheel,) = from_clone.glob("mp_profiler-*-py3-none-manylinux_2_*.whl")
    prefix = tmp_path / "venv"
    python = new_environment(prefix, SYSTEM, "--system-site-packages", "--without-pip")
    before = set(files_under(prefix))
    pip(python, "install", wheel)
    assert_pip_gave_everything(prefix)

    Path("test_limit.py").write_text(
        "import pytest\n@pytest.mark.limit_memory('1 MB')\ndef test_it(): bytearray(2 << 20)\n"
    )
    assert (
        "but held 2.0 MiB" in shell(python, "-m", "pytest", "--mp", "--mp-dir=.", status=1).stdout
    )
    pip(python, "uninstall", "--yes", "mp-profiler")
    assert set(files_under(prefix)) == before


@needs_checkout
@pytest.mark.parametrize("version", VERSIONS)
def test_the_one_wheel_serves_every_python(from_clone, tmp_path, version):
    python = interpreter(version)
    fresh = new_environment(tmp_path / "venv", python, "--without-pip")
    pip(python, "--python", fresh, "install", "--no-compile", *from_clone.glob("*.whl"))
    assert_package_works(tmp_path / "venv")


@needs_checkout
def test_the_source_distribution_has_what_pip_builds_from(from_clone):
    (sdist,) = from_clone.glob("mp_profiler-*.tar.gz")
    tree = unpack(sdist, Path())
    assert "Name: mp-profiler\n" in (tree / "PKG-INFO").read_text()
    tracked = shell("git", "-C", ROOT, "ls-tree", "-r", "--name-only", "HEAD").stdout.splitlines()
    assert set(files_under(tree)) == {*tracked, "PKG-INFO", "packaging/contents"}
    assert os.access(tree / "scripts/missing", os.X_OK)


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
