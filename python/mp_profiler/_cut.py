"""Records a block in a process that is being recorded already, by mprun or by an outer block.

That capture goes on undisturbed. The block is marked in it, and cut out of it afterwards."""
from __future__ import annotations

import glob
import itertools
import os
import tempfile
from pathlib import Path
from time import monotonic, sleep

from . import _preload, _tools

# A cut begins and ends on a tick, so one must pass between the block and what is around it.
_TICK = 0.0011
_PATIENCE = 5.0
_numbers = itertools.count(1)
_open_cuts: list[Cut] = []


def _list_child() -> None:
    for cut in _open_cuts:
        cut.list_file()


os.register_at_fork(after_in_child=_list_child)


class Cut:
    def __init__(self, output: Path, force: bool) -> None:
        if output.exists() and not force:
            raise _tools.ToolError(f"{output} exists; add -f (force=True) to replace it")
        if not os.access(output.parent, os.W_OK):
            raise _tools.ToolError(f"cannot create {output}; choose another directory")
        self._library = _preload.load()
        self._output = output
        self._pid = os.getpid()
        name = f"block-{self._pid}-{next(_numbers)}"
        self._marks = f"{name}-start", f"{name}-end"
        # Forked children add their files' names.
        fd, self._list = tempfile.mkstemp(prefix="mp-files-")
        os.close(fd)
        self._first_file = self.list_file()
        _open_cuts.append(self)
        sleep(_TICK)
        self._library.mark(self._marks[0].encode())

    def list_file(self) -> str | None:
        path = self._library.flush()
        if path:
            try:
                with open(self._list, "ab", 0, opener=_open_existing) as names:
                    names.write(os.fsencode(path) + b"\0")
            except OSError:
                pass  # The block is over, though this process has not left it.
        return path

    def _files(self, last_file: str | None) -> list[str]:
        files = set(map(os.fsdecode, Path(self._list).read_bytes().split(b"\0")[:-1]))
        if last_file and last_file != self._first_file:
            stem, _, rest = last_file.rpartition("-")
            files.update(glob.glob(f"{glob.escape(stem)}-[0-9]*{glob.escape(Path(rest).suffix)}"))
        return sorted(files)

    def _write(self) -> str:
        start, end = self._marks
        last_file = self.list_file()
        files = self._files(last_file)
        if not files:
            return (
                f"mp_profiler: {self._output} was not written, since the run's capture is streamed "
                f"or bounded; the block lies between its marks {start} and {end}\n"
            )
        options = ["--force", "--embed-symbols", "--only-new", f"--from={start}"]
        options += [f"--to={end}"] if last_file else []
        deadline = monotonic() + _PATIENCE
        while True:
            try:
                _tools.run("mpmerge", *options, "-o", self._output, "--", *files)
                return ""
            except _tools.ToolError as error:
                # The mark is not in the file yet if the keeper or another thread was writing.
                if end not in str(error) or monotonic() > deadline:
                    return f"{error}\nmp_profiler: {self._output} may lack the block\n"
            sleep(0.05)
            self._library.flush()

    def end(self) -> str:
        """Returns what went wrong."""
        if os.getpid() != self._pid:
            _open_cuts.remove(self)
            self._library.flush()
            return ""
        sleep(_TICK)
        self._library.mark(self._marks[1].encode())
        _open_cuts.remove(self)
        try:
            return self._write()
        finally:
            os.unlink(self._list)


def _open_existing(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT)
