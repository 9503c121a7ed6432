"""The threads that decode ahead change nothing that a user of the tools can see."""
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import program, run, tool

CORES = os.sched_getaffinity(0)
pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("threads") / "churn.bin"
    run("mprun", "-qo", path, program("churn"), 2, 150_000, env={**os.environ, "MP_PARITY": "0"})
    return path


def on_one_core():
    os.sched_setaffinity(0, [min(CORES)])


@pytest.mark.parametrize("damaged", [False, True], ids=["whole", "damaged"])
@pytest.mark.parametrize(
    "command", ["mpcheck --json --heap", "mpcat --format=csv", "mpreport --format=json"]
)
def test_one_core_gives_the_same_output_and_verdict(capture, tmp_path, command, damaged):
    data = bytearray(capture.read_bytes())
    if damaged:
        data[len(data) // 2 : len(data) // 2 + 3] = bytes(3 * [data[len(data) // 2] ^ 255])
    (tmp_path / "in.bin").write_bytes(data)
    many, one = (
        run(*command.split(), "in.bin", cwd=tmp_path, status=3 * damaged, preexec_fn=first)
        for first in (None, on_one_core)
    )
    assert many.stdout and (many.stdout == one.stdout, many.stderr) == (True, one.stderr)


def test_threads_take_little_of_a_capped_address_space(capture):
    with subprocess.Popen([tool("mpcat"), capture], stdout=subprocess.PIPE) as cat:
        assert all(cat.stdout.readline() for _ in range(300_000))
        status, maps = (Path(f"/proc/{cat.pid}/{name}").read_text() for name in ("status", "maps"))
        cat.kill()
    kib = int(re.search(r"VmPeak:\s*(\d+)", status)[1])
    if kib > 1 << 30:
        pytest.skip("a sanitizer has its own allocator")
    assert int(re.search(r"Threads:\s*(\d+)", status)[1]) > 1
    assert kib < 64 << 10, maps
