"""A secret on the command line reaches no file. tests/unit/secrets.c has what counts as one."""
import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import LIBRARY, run
from imports import foreign, imported
from specimens import built

SECRET = "hunter2"
ARGUMENTS = [f"--password={SECRET}", "--max-tokens=512", f"db://me:{SECRET}@host"]
MASKED = [b"--password=***", b"--max-tokens=512", b"db://me:***@host"]


def assert_masked(content):
    assert SECRET.encode() not in content and all(text in content for text in MASKED)


def uncompressed(path):
    return run("mpmerge", path, "--compress=none", "-o", "-", text=False).stdout


def test_the_capture_is_masked_and_the_program_gets_its_arguments():
    script = f"TOKEN={SECRET} /bin/echo \"$@\" --api-key '{SECRET} too'; cat /proc/$$/cmdline"
    done = run("mprun", "--compress=none", "-o", "run.bin", "sh", "-c", script, "sh", *ARGUMENTS)
    assert done.stdout.count(SECRET) == 7 and SECRET not in done.stderr
    assert_masked(Path("run.bin").read_bytes())
    children = b"".join(path.read_bytes() for path in Path().glob("run.*.bin"))
    assert_masked(children)


def test_the_tail_is_masked():
    environment = {**os.environ, "LD_PRELOAD": str(LIBRARY), "MP_OUTPUT": "run.bin"}
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    script = "print(flush=True); input()"
    command = [sys.executable, "-S", "-c", script, *ARGUMENTS]
    with subprocess.Popen(command, env=environment, **pipes) as process:
        process.stdout.readline()
        process.kill()
    assert_masked(b"".join(path.read_bytes() for path in Path().glob("*.tail")))


def test_a_url_at_which_a_long_command_is_cut_keeps_no_password():
    url = f"db://me:{SECRET * 2000}@host"
    run("mprun", "-q", "--compress=none", "-o", "run.bin", "true", *ARGUMENTS, url)
    assert_masked(Path("run.bin").read_bytes())


def test_an_import_is_masked():
    line = f"app {' '.join(ARGUMENTS)} --token={SECRET};{SECRET} --secret '{SECRET} {SECRET}'"
    heaptrack = foreign.heaptrack().replace(b"app --first", line.encode())
    memray = foreign.memray(12).file().replace(b"app.py --fast", line.encode())
    for content in heaptrack, memray:
        imported(content)
        assert_masked(uncompressed("out.bin"))


@pytest.mark.parametrize(
    "command",
    [
        "mpreport",
        "mpreport peak --by=process --format=csv",
        "mpreport --format=json",
        "mpreport --format=html",
        "mpreport peak --by=process --format=svg",
        "mpreport peak --by=process --format=pprof",
        "mpmerge --from=0.1s --compress=none",
    ],
)
def test_an_earlier_capture_that_holds_a_secret_does_not_show_it(command):
    argument_tag = 10
    fields = [(argument_tag, text.encode()) for text in ["app", *ARGUMENTS]]
    Path("old.bin").write_bytes(built(fields=fields))
    assert SECRET.encode() in uncompressed("old.bin")
    run(*command.split(), "old.bin", "-o", "out")
    content = Path("out").read_bytes()
    content = gzip.decompress(content) if "pprof" in command else content
    assert SECRET.encode() not in content and b"--password=***" in content
