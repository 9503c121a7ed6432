"""Runs the tools."""
from __future__ import annotations

import os

# By name, so that a test's fixture which replaces subprocess.Popen does not get our calls.
from subprocess import DEVNULL, PIPE, Popen

from . import _native


class ToolError(RuntimeError):
    """A tool has refused or failed. The text is its own."""


def run(name: str, *arguments: str | os.PathLike[str]) -> str:
    """Returns what it printed."""
    command = [_native.tool(name), *arguments]
    with Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE) as process:
        output, errors = process.communicate()
    if process.returncode:
        words = errors.decode(errors="replace").strip()
        raise ToolError(words or f"{name} ended with status {process.returncode}")
    return output.decode(errors="replace")
