"""track and mark. docs/python-package.md describes them."""
from __future__ import annotations

import os
import sys
import threading
import warnings
from pathlib import Path
from typing import Sequence

from . import _preload
from ._cut import Cut
from ._window import Window

_ALWAYS_APPLY = ("--force", "-f", "--quiet", "-q")
_NOT_FOR_A_BLOCK = ("attach", "find_lost_in", "help", "output_fd", "version", "wait")
_HAVE_AN_OPPOSITE = ("children", "find_lost", "resident")
_starting = threading.RLock()


def _renew_lock() -> None:
    global _starting
    _starting = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


class Tracker:
    """Records this process while it is entered. `arguments` are words of mprun's command line."""

    def __init__(self, output: str | os.PathLike[str], arguments: Sequence[str] = ()) -> None:
        self._output = os.fspath(output)
        self._arguments = list(arguments)
        self._recording: Window | Cut | None = None
        self.path = Path(output)
        """The capture of this process. Once the block has begun, it is absolute."""

    def __enter__(self) -> Tracker:
        with _starting:
            if self._recording:
                raise RuntimeError(f"the block of {self._output} has been entered already")
            self.path = Path(self._output).absolute()
            library = _preload.load()
            if library.flush() is None:
                # A search for lost blocks takes ptrace, so it must be asked for.
                search = [] if self._has("--find-lost") else ["--no-find-lost"]
                self._recording = Window([f"--output={self._output}", *search, *self._arguments])
                if "%" in self._output:
                    self.path = Path(library.flush() or self.path)
            else:
                self._recording = self._begin_cut()
        return self

    def _begin_cut(self) -> Cut:
        unused = [word for word in self._arguments if word not in _ALWAYS_APPLY]
        if unused:
            words = " ".join(unused)
            text = f"the process is being recorded already, with options that override {words}"
            warnings.warn(text, RuntimeWarning, stacklevel=3)
        self.path = Path(_preload.load().expand(self._output) or self.path)
        return Cut(self.path, force=self._has("--force", "-f"))

    def _has(self, *words: str) -> bool:
        return any(word in self._arguments for word in words)

    def __exit__(self, *_: object) -> None:
        recording, self._recording = self._recording, None
        messages = recording.end() if recording else ""
        if messages and sys.stderr:
            sys.stderr.write(messages)


def track(output: str | os.PathLike[str], **options: str | int | float | bool | None) -> Tracker:
    """Records what a `with` block allocates, in all threads and in the processes that it forks.

    The options are mprun's: `sample="512K"` is `--sample=512K`, `force=True` is `--force`, and
    `resident=False` is `--no-resident`. Entering raises ToolError if mprun refuses."""
    arguments = []
    for name, value in options.items():
        if name in _NOT_FOR_A_BLOCK:
            raise TypeError(f"track() has no use for mprun's option {name}")
        if value is False and name in _HAVE_AN_OPPOSITE:
            name, value = f"no_{name}", True
        if value is not None and value is not False:
            option = "--" + name.replace("_", "-")
            arguments.append(option if value is True else f"{option}={value}")
    return Tracker(output, arguments)


def mark(name: str) -> None:
    """Names this moment, for --from, --to and --at. It does nothing unless there is a capture."""
    library = _preload.loaded()
    if library:
        library.mark(name.encode(errors="backslashreplace"))
