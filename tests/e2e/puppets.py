"""Drives tests/programs/puppet.c, under mprun or with the preload library alone."""
import glob
import json
import os
import subprocess

from harness import HANG_SECONDS, LIBRARY, program, rows, run, tool


def preload_environment(**settings):
    variables = {"MP_" + name.upper(): str(value) for name, value in settings.items()}
    return {**os.environ, "LD_PRELOAD": str(LIBRARY), "MP_OUTPUT": "c.bin", **variables}


class Puppet:
    """Settings are named as the variables are, and become options under mprun."""

    def __init__(self, keeper=True, arguments=(), popen=None, **settings):
        command = [program("puppet")]
        environment = None if keeper else preload_environment(**settings)
        if keeper:
            options = [
                "--" + name.replace("_", "-") + ("" if value is True else f"={value}")
                for name, value in settings.items()
            ]
            output = [] if "output_fd" in settings else ["-o", "c.bin"]
            command = [tool("mprun"), *output, *options, *arguments, *command]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(
            command, env=environment, text=True, bufsize=1, **pipes, **(popen or {})
        )
        self.pid = self("pid")

    def send(self, line):
        self.process.stdin.write(line + "\n")

    def __call__(self, *lines):
        for line in lines:
            self.send(line)
            answer = int(self.process.stdout.readline())
        return answer

    def end(self, status=0):
        """Returns what was written to standard error."""
        errors = self.process.communicate(timeout=HANG_SECONDS)[1]
        assert self.process.returncode == status, errors
        return errors


def captures():
    """c.bin first, then the numbered ones in order."""
    return sorted(glob.glob("c*.bin"), key=lambda name: (len(name), name))


def events(*args, kinds="all"):
    text = run("mpcat", "--format=jsonl", f"--events={kinds}", *args).stdout
    return [json.loads(line) for line in text.splitlines()]


def sizes(*files, function="leak"):
    return [int(row["size"]) for row in rows("--events=alloc", f"--function={function}", *files)]


def verdict(name):
    return json.loads(run("mpcheck", "--json", name, status=None).stdout)


def folded(view, *args):
    """Bytes by innermost function."""
    totals = {}
    for line in run("mpreport", view, "--format=folded", *args).stdout.splitlines():
        stack, amount = line.rsplit(" ", 1)
        function = stack.split(";")[-1]
        totals[function] = totals.get(function, 0) + int(amount)
    return totals
