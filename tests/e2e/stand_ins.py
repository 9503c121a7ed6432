"""The programs and files that the manual's commands take for granted."""
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import ROOT, program, run
from imports import foreign
from manual import blocks_of, library_example
from pythons import PROGRAMS, SYSTEM
from scripted import Script

MINUTE = 60_000

# Each is first on PATH. Nothing here opens a port to the outside or reaches another host.
COMMANDS = {
    "python": f'exec {SYSTEM} -B "$@"',
    "python3": f'exec {SYSTEM} -B "$@"',
    "gunicorn": f'exec {SYSTEM} -B -m gunicorn --bind=unix:socket "$@"',
    "mpirun": f"exec {shutil.which('mpirun')} --allow-run-as-root --oversubscribe "
    '--mca oob_tcp_if_include lo "$@"',
    "ssh": 'shift; exec sh -c "$*"',
}

# Each worker answers one request, and the last of them stops the server.
GUNICORN_SETTINGS = """\
import os, signal
def post_worker_init(worker):
    worker.wsgi({"QUERY_STRING": "1000000"}, lambda *_: None)
    os.makedirs(f"ready/{os.getpid()}")
    if len(os.listdir("ready")) == worker.cfg.workers:
        os.kill(worker.ppid, signal.SIGTERM)
"""

TRAINING = """\
import ctypes, mmap
def load_dataset():
    data = mmap.mmap(-1, 96 << 20, mmap.MAP_PRIVATE)
    data[::4096] = bytes(len(data) // 4096)
    return data
dataset, batch = load_dataset(), bytearray(2 << 20)
ctypes.CDLL(None).mp_capture_mark(b"loaded")
"""


def suppressions():
    (text,) = [block.text for block in blocks_of(ROOT / "docs/reports.md") if "leak:" in block.text]
    return text


def long_capture(name):
    """Twelve minutes of process 812, which no test can wait for."""
    script = Script(pid=812)
    for time in range(0, 12 * MINUTE, 10_000):
        script.alloc(time, 2 << 20, "main:3 load_batch:20", until=time + MINUTE)
    script.save(name)


def real_capture(name):
    run("mprun", "-q", "-o", name, "--", "./server")


def damaged_capture(name):
    long_capture(name)
    content = bytearray(Path(name).read_bytes())
    content[len(content) // 2] ^= 1
    Path(name).write_bytes(content)


def memray_captures(_):
    for pid in 812, 813:
        story = foreign.memray(12, pid=pid)
        story.sample(9 * MINUTE + 1000, 1 << 20)
        story.call("malloc", 0x9000, 4096)
        story.sample(11 * MINUTE, 1 << 20)
        Path(f"memray-server.{pid}.bin").write_bytes(story.file())


def heaptrack_capture(name):
    subprocess.run(["zstd", "-q", "-o", name], input=foreign.heaptrack(), check=True)


def text_file(make_text):
    return lambda name: Path(name).write_text(make_text())


INPUTS = {
    r"(all|train|worker)\.bin": long_capture,
    r"copy\.bin": damaged_capture,
    r"memray-server\..*": memray_captures,
    r"heaptrack\..*\.zst": heaptrack_capture,
    r"\w+\.bin": real_capture,
    r"(known|leaks)\.txt": text_file(suppressions),
    r"total\.c": text_file(library_example),
}


def furnish():
    """Fills the current directory with programs, and returns the directory to put first on PATH."""
    for name in "server", "solver", "job", "app", "run-tests":
        shutil.copy(program("stand_in"), name)
    shutil.copy(PROGRAMS / "leaky_app.py", "app.py")
    for name in "train.py", "join.py":
        Path(name).write_text(TRAINING)
    Path("gunicorn.conf.py").write_text(GUNICORN_SETTINGS)
    os.mkdir("commands")
    for name, body in COMMANDS.items():
        Path("commands", name).write_text(f"#!/bin/sh\n{body}\n")
        Path("commands", name).chmod(0o755)
    return os.path.abspath("commands")


def provide_inputs(command):
    """Makes each file that the command reads, unless an earlier command has."""
    read = re.sub(r"(-o |OUTPUT=|> )\S+", "", command)
    for word in re.split(r"[\s=;]+", read):
        name = word.replace("*", "")
        maker = next((INPUTS[key] for key in INPUTS if re.fullmatch(key, name)), None)
        if maker and not list(Path().glob(word)):
            maker(name)
