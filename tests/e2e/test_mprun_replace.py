"""-f removes only what the earlier run wrote, and only once the new run has begun."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import program, run, tool
from hosts import FIRST, count, execute, need_namespaces
from puppets import Puppet, captures

WORKERS = [program("crowd"), "3"]


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def add_foreign_files():
    """Each has a name that a worker of run.bin could have had."""
    worker = sorted(Path().glob("run.*.bin"))[0]
    run("mpmerge", "-o", "run.1.bin", *Path().glob("run*.bin"))
    shutil.copy("run.bin", "run.2026-12-28.bin")
    shutil.copy(worker, "run.2.bin")
    shutil.copy(worker, f"{worker.stem}-1.bin")
    run("mpmerge", "-o", f"{worker.stem}-2.bin", worker)
    Path("run.3.bin").write_text("notes")
    Path("run.4.bin").symlink_to("run.bin")
    run("mprun", "-o", "run.5.bin", "true")


def suggested(said):
    words = said.split("next: mpreport ")[1].strip()
    return sorted(execute(["sh", "-c", f'printf "%s\\n" {words}']).stdout.splitlines())


def test_the_users_files_stay_and_are_not_suggested():
    run("mprun", "-o", "run.bin", *WORKERS)
    earlier = set(os.listdir())
    add_foreign_files()
    foreign = set(os.listdir()) - earlier
    said = run("mprun", "-fo", "run.bin", *WORKERS).stderr
    assert foreign <= set(os.listdir())
    new = sorted(set(os.listdir()) - foreign)
    assert suggested(said) == new and len(new) == 4 and count(FIRST, new) == 3


@pytest.mark.parametrize("output", ["w.%p.bin", "%p-w.bin", "w", "a [b]*/.w.bin", "w.%t.%p"])
def test_the_suggestion_leaves_out_an_earlier_run_under_any_template(output):
    os.mkdir("a [b]*")
    run("mprun", "-o", output, *WORKERS)
    Path(output.replace("%p", "notes").replace("%t", "1") + ".txt").touch()
    for first in Path().glob("**/*w*"):
        if first.name in ("w", ".w.bin"):
            first.unlink()
    earlier = set(Path().glob("**/*"))
    said = run("mprun", "-o", output, *WORKERS).stderr
    assert suggested(said) == sorted(map(str, set(Path().glob("**/*")) - earlier))


def test_the_suggestion_takes_in_the_other_ranks():
    for rank in "01":
        said = run("mprun", "-o", "j.%r.bin", *WORKERS, env={**os.environ, "PMI_RANK": rank}).stderr
    assert said.endswith("next: mpreport j.*.bin\n")


def make_unrunnable(kind):
    made = Path("command")
    if kind == "bad interpreter":
        made.write_text("#!/no/such/shell\n")
    elif kind == "wrong format":
        made.write_bytes(b"\x7fELF\x02\x01\x01" + bytes(200))
    elif kind == "missing library":
        made.write_bytes(Path(WORKERS[0]).read_bytes().replace(b"libc.so.6", b"libx.so.6"))
    elif kind == "no permission":
        shutil.copy(WORKERS[0], made)
    if made.exists():
        made.chmod(0o644 if kind == "no permission" else 0o755)


@pytest.mark.parametrize(
    "kind, status",
    [
        ("missing", 127),
        ("bad interpreter", 127),
        ("missing library", 127),
        ("no permission", 126),
        ("wrong format", 126),
    ],
)
def test_the_earlier_run_stays_if_the_new_one_cannot_start(kind, status):
    run("mprun", "-o", "run.bin", *WORKERS)
    make_unrunnable(kind)
    before = contents()
    run("mprun", "-fo", "run.bin", "./command", status=status)
    assert contents() == before


def test_a_script_with_no_first_line_still_runs():
    Path("script").write_bytes(b"echo ran; exit\n\0\1\2")
    os.chmod("script", 0o755)
    assert run("mprun", "./script").stdout == "ran\n"


@pytest.mark.parametrize("kind", ["program", "text", "merge", "link", "tail"])
def test_anything_but_a_runs_capture_is_refused(kind):
    run("mprun", "-o", "real.bin", "true")
    shutil.copy(shutil.which("true"), "prog")
    name = "prog" if kind == "program" else "out"
    if kind == "merge":
        run("mpmerge", "-o", name, "real.bin")
    elif kind == "link":
        os.symlink("real.bin", name)
    elif kind != "program":
        Path(name + ".tail" * (kind == "tail")).write_text("the user's")
    before = contents()
    for options in ("-fo", "-o"):
        said = run("mprun", options, f"./{name}", "./prog", status=125).stderr
        assert said.count("\n") == 1 and "add -f" not in said and contents() == before


def test_an_empty_file_is_replaced():
    Path("run.bin").touch()
    run("mprun", "-fo", "run.bin", "true")
    run("mpcheck", "--strict", *os.listdir())


@pytest.mark.parametrize("command", [["--paused", "true"], ["/sbin/ldconfig", "--version"]])
def test_a_run_that_records_nothing_leaves_no_stale_capture(command):
    run("mprun", "-o", "run.bin", *WORKERS)
    before = contents()
    run("mprun", "-fo", "run.bin", *command)
    assert not before.items() & contents().items()


def test_a_run_that_is_rotating_still_is_refused():
    puppet = Puppet(rotate="16K")
    while len(captures()) < 3:
        puppet("churn 2000 100")
    assert "still writing" in run("mprun", "-fo", "c.bin", "true", status=125).stderr
    puppet.end()
    run("mprun", "-fo", "c.bin", "true")
    assert os.listdir() == ["c.bin"]


def test_the_earlier_runs_space_is_free_before_the_new_one_writes():
    os.mkdir("disk")
    script = """mount -t tmpfs -o size=256k none disk && cd disk && "$0" -qo c.bin true &&
        ! head -c 1M /dev/zero >>c.bin && "$0" -qfo c.bin "$@" && cp * .."""
    command = [*need_namespaces("--mount"), "sh", "-c", script, tool("mprun"), *WORKERS]
    subprocess.run(command, check=True)
    run("mpcheck", "--strict", *captures())
    assert len(captures()) == 4
