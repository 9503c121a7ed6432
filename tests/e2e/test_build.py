"""The Makefile and the scripts, as a newcomer meets them."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, HANG_SECONDS, ROOT, program

TOOLS = ["mpcat", "mpcheck", "mpimport", "mpmerge", "mprepair", "mpreport", "mprun"]
LIBRARY_USER = """
#include <mp/writer.h>
#include <stdio.h>
static int put(void *file, const void *data, size_t size)
{
    return fwrite(data, 1, size, file) != size;
}
int main(int argc, char **argv)
{
    mp_reader *reader;
    if (argc != 3 || mp_reader_new(NULL, &reader) || mp_reader_add_path(reader, argv[1]))
        return 1;
    puts(mp_status_name(mp_reader_input(reader, 0)->verdict.status));
    mp_sink sink = {put, fopen(argv[2], "w")};
    return mp_reader_start(reader) || mp_merge(reader, &(mp_writer_options){.parity = 3}, &sink);
}
"""

plain_build_only = pytest.mark.skipif(
    BUILD != ROOT / "build", reason="the default build is the one that is installed"
)


def shell(*command, status=0, **variables):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    done = subprocess.run(
        list(map(str, command)),
        env={**environment, **variables},
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def make(*arguments, **options):
    return shell("make", "-C", ROOT, *arguments, **options)


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


@plain_build_only
def test_a_staged_install_works_where_it_is_and_uninstalls_cleanly(tmp_path):
    stage = tmp_path / "a stage"
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/mp")
    prefix = stage / "opt/mp"
    assert files_under(prefix) >= {f"bin/{name}" for name in TOOLS} | {"lib/mp/libmpcapture.so"}
    assert len(files_under(stage)) == len(files_under(prefix))
    assert str(stage) not in (prefix / "lib/pkgconfig/mpfmt.pc").read_text()

    done = shell(prefix / "bin/mprun", "-o", "a.bin", "--", "cat", "/proc/self/maps")
    assert str(prefix / "lib/mp/libmpcapture.so") in done.stdout
    shell(prefix / "bin/mpcheck", "a.bin")

    make("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/mp")
    assert files_under(stage) == set()


@plain_build_only
def test_programs_link_to_the_installed_library_through_pkg_config(tmp_path):
    prefix = tmp_path / "prefix"
    make("install", f"PREFIX={prefix}")
    shell(prefix / "bin/mprun", "-o", "a.bin", "--", program("churn"), 1, 20000)
    whole = Path("a.bin").read_bytes()
    Path("hole.bin").write_bytes(whole[:9000] + bytes(3000) + whole[12000:])
    Path("user.c").write_text(LIBRARY_USER)
    copies = set()
    for linking in [], ["--static"]:
        query = ["pkg-config", *linking, "--cflags", "--libs", "mpfmt"]
        flags = shell(*query, PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig")).stdout.split()
        shell("cc", *linking, "user.c", *flags, "-o", "user")
        search = "" if linking else str(prefix / "lib")
        for name, verdict in ("a.bin", "valid\n"), ("hole.bin", "corrupt\n"):
            assert shell("./user", name, "copy.bin", LD_LIBRARY_PATH=search).stdout == verdict
            copies.add(Path("copy.bin").read_bytes())
    # The static library has arithmetic of its own, which must heal and make parity alike.
    assert len(copies) == 1


@plain_build_only
def test_the_demo_runs_and_finds_the_leak():
    shown = make("-s", "demo").stdout
    assert "was killed" in shown and "from its parity" in shown and "\nidentical\n" in shown
    report = shown.split("$ mpreport all.bin")[1].split("\n# ")[0]
    assert "open_session" in report and "build_export" in report


def test_plain_make_names_a_missing_package_and_compiles_nothing(tmp_path):
    Path("xxhash.h").write_text("#error hidden\n")
    done = make(f"B={tmp_path}/out", f"CPPFLAGS=-I{tmp_path}", status=2)
    assert "libxxhash-dev" in done.stderr and "scripts/bootstrap" in done.stderr
    assert "zlib1g-dev" not in done.stderr
    assert not list(tmp_path.rglob("*.o"))


@pytest.fixture
def bare_system(tmp_path):
    """A PATH with no compiler, and a way to add commands that only log how they were called."""
    directory = tmp_path / "bin"
    directory.mkdir()
    for name in "cat cut dirname env nproc sed tr".split():
        (directory / name).symlink_to(shutil.which(name))

    def with_commands(**commands):
        for name, body in commands.items():
            (directory / name).write_text(f'#!/bin/sh\necho {name} "$@" >>{tmp_path}/log\n{body}\n')
            (directory / name).chmod(0o755)
        return str(directory)

    return with_commands


def test_bootstrap_lists_what_is_missing_where_there_is_no_apt(bare_system):
    done = shell(ROOT / "scripts/bootstrap", "demo", status=1, PATH=bare_system())
    assert "libdw-dev" in done.stdout and "elfutils/libdw.h" in done.stdout
    assert "no apt-get" in done.stderr


@pytest.mark.parametrize("user", [0, 1000])
def test_bootstrap_installs_what_is_missing_with_sudo_unless_root(bare_system, user):
    path = bare_system(**{"apt-get": "", "id": f"echo {user}", "make": "", "sudo": '"$@"'})
    shell(ROOT / "scripts/bootstrap", "demo", PATH=path)
    calls = Path("log").read_text().splitlines()
    (install,) = [call.split() for call in calls if call.startswith("apt-get") and "gcc" in call]
    assert "install" in install and "make" not in install and "clang" not in install
    assert any(call.startswith("sudo") for call in calls) == (user != 0)
    assert calls[-1].startswith("make") and calls[-1].endswith("demo")
