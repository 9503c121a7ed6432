"""Runs commands in turn and takes medians, since the machine's speed drifts."""
import ctypes
import os
import re
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Command:
    words: Sequence[object]
    stdin: Path = Path(os.devnull)
    variables: dict[str, str] = field(default_factory=dict)
    leaves: str = ""  # a glob of files to remove before each run


@dataclass
class Cost:
    cpu: float  # seconds, of every process that it started
    wall: float


def remove_leavings(command: Command) -> None:
    for stale in Path().glob(command.leaves) if command.leaves else ():
        stale.unlink()


def run_once(command: Command) -> Cost:
    # Peers leave helpers behind that nobody waits for, and their time counts too.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    remove_leavings(command)
    words = [str(word) for word in command.words]
    actions = [
        (os.POSIX_SPAWN_OPEN, 0, str(command.stdin), os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
        (os.POSIX_SPAWN_OPEN, 2, "errors", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
    ]
    began = time.perf_counter()
    pid = os.posix_spawnp(words[0], words, os.environ | command.variables, file_actions=actions)
    cpu = wall = 0.0
    while True:
        try:
            ended, status, usage = os.wait4(-1, 0)
        except ChildProcessError:
            return Cost(cpu, wall)
        cpu += usage.ru_utime + usage.ru_stime
        if ended == pid:
            wall = time.perf_counter() - began
            if status:
                raise SystemExit(f"{' '.join(words)} failed:\n{Path('errors').read_text()}")


def in_turn(rounds: int, *commands: Command) -> list[Cost]:
    runs = [[run_once(command) for command in commands] for _ in range(rounds)]
    return [
        Cost(statistics.median(c.cpu for c in costs), statistics.median(c.wall for c in costs))
        for costs in zip(*runs)
    ]


def peak_mib_and_seconds(command: Command) -> tuple[float, float]:
    """Through time(1), since a child of this interpreter would start from its RSS."""
    words = ["time", "-f", "%M", "-o", "rss", *command.words]
    cost = run_once(Command(words, command.stdin, command.variables, command.leaves))
    return int(Path("rss").read_text()) / 1024, cost.wall


def instructions(command: Command) -> int:
    """The variables are set by env(1), so that they do not reach valgrind itself."""
    settings = [f"{name}={value}" for name, value in command.variables.items()]
    counter = "valgrind --tool=cachegrind --cache-sim=no --trace-children=yes".split()
    words = [*counter, "--cachegrind-out-file=counts", "env", *settings, *command.words]
    run_once(Command(words, command.stdin, leaves=command.leaves))
    found = re.search(r"^summary: (\d+)", Path("counts").read_text(), re.MULTILINE)
    assert found
    return int(found[1])


def output_of(*words: object) -> str:
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True).stdout
