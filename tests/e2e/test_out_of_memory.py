"""A kill for want of memory is named, with the limit."""
import json
import os
import re
import signal
from pathlib import Path

import pytest
from harness import run, tool, wait_until
from hosts import execute, need_namespaces, recorded
from pythons import SYSTEM

MIB = 1 << 20
SAID = "ran out of memory, and the kernel killed it; its cgroup's limit was 48.0 MiB"
FILES = {1: ("memory.limit_in_bytes", "memory.oom_control"), 2: ("memory.max", "memory.events")}

# It counts its own kill, once the keeper has seen its limit and its memory.
VICTIM = """
import os, re, subprocess, sys, time
counter, kills, mpcat = sys.argv[1:]
kept = b"x" * (30 << 20)
gauges, keeper = [mpcat, "--events=gauge", "c.bin"], os.getppid()
def is_seen():
    text = subprocess.run(gauges, capture_output=True, text=True).stdout
    return "limit" in text and any(int(n) > len(kept) for n in re.findall(r" rss +(\\d+)", text))
while not is_seen() and os.getppid() == keeper:
    time.sleep(0.05)
open(counter, "w").write(f"under_oom 0\\noom_kill_disable 0\\noom 9\\noom_kill {kills}\\n")
os.kill(os.getpid(), 9)
"""


def cgroup_mounts():
    """For each version that is mounted: the mount point, and this process's directory in it."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    paths = {names: path for _, names, path in (line.split(":", 2) for line in lines)}
    found = {}
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        (root, point), (kind, _, options) = line.split()[3:5], line.split(" - ")[1].split()
        version = 2 if kind == "cgroup2" else 1
        if kind == "cgroup2" or (kind == "cgroup" and "memory" in options.split(",")):
            path = paths["" if version == 2 else "memory"]
            found[version] = Path(point), Path(point, os.path.relpath(path, root))
    return found


def run_under_stand_ins(version, kills, **settings):
    """The limit is on the topmost cgroup, and the count of kills starts at 3."""
    mounts = cgroup_mounts()
    if version not in mounts:
        pytest.skip(f"no cgroup of version {version} on this machine")
    top, own = mounts[version]
    limit, counter = FILES[version]
    script = "".join(f"mount -t tmpfs none {point}; " for point, _ in mounts.values())
    script += f"mkdir -p {own}; echo {'max' if version == 2 else 2**63 - 4096} >{own}/{limit}; "
    script += f'echo {48 * MIB} >{top}/{limit}; echo oom_kill 3 >{own}/{counter}; exec "$@"'
    victim = [SYSTEM, "-c", VICTIM, own / counter, str(kills), tool("mpcat")]
    command = recorded("mprun", victim, no_children=True, **settings)
    done = execute([*need_namespaces("--mount"), "sh", "-ec", script, "sh", *command])
    assert done.returncode == -signal.SIGKILL, done.stderr
    return done.stderr


def assert_reports_say_so():
    text = " ".join(run("mpreport", "c.bin").stdout.split())
    assert SAID in text and re.search(r"48\.0 MiB .[-╌]+ limit", text)
    totals = json.loads(run("mpreport", "peak", "--format=json", "c.bin").stdout)["totals"]
    assert (totals["oom_kills"], totals["memory_limit_bytes"]) == (1, 48 * MIB)
    assert f'"limit":{48 * MIB},' in run("mpreport", "--format=html", "c.bin").stdout


@pytest.mark.parametrize("version, settings", [(1, {}), (2, {}), (2, {"keep": "4M"})])
def test_a_kill_that_the_cgroup_counted_is_named_with_the_limit(version, settings):
    assert SAID in run_under_stand_ins(version, 4, **settings)
    assert_reports_say_so()


def test_earlier_kills_in_the_cgroup_explain_nothing():
    assert run_under_stand_ins(min(cgroup_mounts(), default=2), 3) == ""
    text = run("mpreport", "c.bin").stdout
    assert "killed by SIGKILL" in text and "out of memory" not in text and " limit\n" in text


@pytest.fixture
def own_cgroup():
    """One of 48 MiB below this process's, so that every other limit still holds."""
    for version, (_, own) in sorted(cgroup_mounts().items()):
        group = own / f"mp-test-{os.getpid()}"
        try:
            group.mkdir()
        except OSError:
            continue
        try:
            if (group / FILES[version][0]).exists():
                (group / FILES[version][0]).write_text(str(48 * MIB))
                swap = group / ("memory.swappiness" if version == 1 else "memory.swap.max")
                if swap.exists():
                    swap.write_text("0")
                yield group
                return
        finally:
            wait_until(lambda: not (group / "cgroup.procs").read_text())
            group.rmdir()
    pytest.skip("no cgroup of our own can be made on this machine")


def test_a_real_kill_of_a_worker(own_cgroup):
    hog = (
        "import time\nkept = []\nfor _ in range(100):\n kept.append(b'x' * 2**21); time.sleep(.01)"
    )
    enter = f'echo $$ >{own_cgroup}/cgroup.procs; exec "$0" "$@"'
    command = ["sh", "-c", '"$@"; true', "sh", "sh", "-c", enter, SYSTEM, "-c", hog]
    done = execute(recorded("mprun", command, keep="4M"))
    assert done.returncode == 0 and SAID in done.stderr
    assert_reports_say_so()
