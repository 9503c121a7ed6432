"""Running programs, and mprun -p on them."""
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness import BUILD, HANG_SECONDS, ROOT, program, tool
from hosts import Dialogue, dialogue, events, only_size

ATTACHEE = program("attachee")
SOURCE = ROOT / "tests" / "programs" / "attachee.c"
# The sizes of its blocks, and how many one command makes.
LEAK, CHURN, SAVED, PLUGIN, LOST, BLOCKS = 1001, 1002, 1003, 1004, 1005, 100


class Attachee(Dialogue):
    @property
    def pid(self):
        return self.process.pid

    def ask(self, command):
        print(command, file=self.process.stdin, flush=True)
        return self.process.stdout.readline()

    def do(self, *commands):
        for command in commands:
            assert self.ask(command) == "done\n"

    def linkage(self):
        """Where some of its calls lead, and how free begins."""
        answer = self.ask("linkage")
        self.reach("done")
        return answer


@contextmanager
def running(*command, **variables):
    environment = dict(os.environ, PLUGINS=str(BUILD / "programs"), **variables)
    with dialogue(list(map(str, command)), env=environment) as started:
        started.reach("ready")
        yield Attachee(started.process)


def built(*flags, compiler="cc"):
    subprocess.run(
        [compiler, "-D_GNU_SOURCE", f"-I{ROOT}", "-O2", "-fno-builtin", "-pthread", *flags, SOURCE]
        + ["-o", "attachee"],
        check=True,
    )
    return os.path.abspath("attachee")


@contextmanager
def attached(pid, *options, output="c.bin", around=()):
    """Records for as long as the block runs. Afterwards, `said` has mprun's messages."""
    command = [*around, tool("mprun"), "-o", output, *options, "-p", str(pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as mprun:
        try:
            mprun.said = mprun.stderr.readline()
            assert mprun.said.startswith(f"mprun: recording process {pid}"), mprun.said
            yield mprun
        finally:
            mprun.send_signal(signal.SIGINT)
        mprun.said += mprun.stderr.read()
        assert mprun.wait(HANG_SECONDS) == 0, mprun.said


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(word) for path in lists for word in path.read_text().split()]


def allocations(size, *files):
    return events("alloc", "--stacks", *only_size(size), files=list(files))


def innermost(size, *files):
    return [event["frames"][0].get("function") for event in allocations(size, *files)]
