"""Records a block in a process that nothing else records.

An mprun looks after the capture from outside, as ever, but the process attaches to itself.
lib/keeper/attach/volunteer.h has their dialogue."""
from __future__ import annotations

import contextlib
import ctypes
import os

# Not from `socket`, which gevent and test fixtures replace.
from _socket import AF_UNIX, MSG_DONTWAIT, MSG_NOSIGNAL, MSG_PEEK, SOCK_SEQPACKET, socketpair
from subprocess import DEVNULL, Popen
from typing import Sequence

from . import _native, _preload
from ._tools import ToolError

_PR_SET_PTRACER = 0x59616D61
_MOST_BYTES = 1 << 16
_ANSWERS = [bytes([result]) for result in range(8)]
_libc = ctypes.PyDLL(None)
_open_window: Window | None = None


def _prepare_child() -> None:
    if _open_window:
        _open_window.let_keeper_read()


os.register_at_fork(after_in_child=_prepare_child)


def _identify(fd: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(fd)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class Window:
    def __init__(self, arguments: Sequence[str]) -> None:
        self._library = _preload.load()
        self._pid = os.getpid()
        self._keeper = 0
        self._variables = (ctypes.c_char_p * 1)()
        self._socket, far = socketpair(AF_UNIX, SOCK_SEQPACKET)
        # A file, so that mprun never waits for a reader.
        self._messages = _libc.memfd_create(b"mprun", 1)
        self._identities = self._identify_both()
        try:
            with contextlib.closing(far):
                self._socket.setblocking(True)
                far.setblocking(True)
                self._start_keeper(arguments, far.fileno())
            self._attach()
        except BaseException:
            self._detach()
            self._close()
            raise

    def _identify_both(self) -> list[tuple[int, int] | None]:
        return [_identify(self._socket.fileno()), _identify(self._messages)]

    def _start_keeper(self, arguments: Sequence[str], fd: int) -> None:
        command = [str(_native.tool("mprun")), f"--attach={self._pid}", f"--volunteer-fd={fd}"]
        Popen(
            [*command, *arguments],
            stdin=DEVNULL,
            stdout=DEVNULL,
            stderr=self._messages,
            pass_fds=[fd],
        ).wait()

    def _is_under_way(self) -> bool:
        try:
            self._socket.recv(1, MSG_PEEK | MSG_DONTWAIT)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def let_keeper_read(self) -> None:
        """Under Yama only an ancestor may read a process's memory, unless that names another."""
        # In a child that has outlived the block, the number may be another process's by now.
        if self._identify_both() == self._identities and self._is_under_way():
            _libc.prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (self._keeper, 0, 0, 0)))

    def _attach(self) -> None:
        global _open_window
        words = self._hear().split(b"\0")[:-1]
        if words:
            self._keeper, _open_window = int(words[0]), self
            self.let_keeper_read()
            self._variables = (ctypes.c_char_p * len(words))(*words[1:])
            result = self._library.attach(self._variables)
            self._say(_ANSWERS[result])
            if result == 0:
                return
        refusal = self._await_keeper().strip().replace("add -f ", "add -f (force=True) ")
        raise ToolError(refusal or "mprun ended before it began to record")

    def _say(self, packet: bytes) -> None:
        try:
            self._socket.send(packet, MSG_NOSIGNAL)
        except ConnectionError:
            pass

    def _hear(self, most: int = _MOST_BYTES) -> bytes:
        try:
            return self._socket.recv(most)
        except ConnectionError:
            return b""

    def _detach(self) -> None:
        global _open_window
        if self._keeper:
            self._library.detach(self._variables)
        _open_window = None

    def _await_keeper(self) -> str:
        """Returns what it said."""
        while self._hear():
            pass
        # It is our child after all if this is the first process of a container.
        if self._keeper and os.getpid() == 1:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._keeper, 0)
        return os.pread(self._messages, _MOST_BYTES, 0).decode(errors="replace")

    def _close(self) -> None:
        """The block may have closed our descriptors, and opened others of the same numbers."""
        now = self._identify_both()
        for fd, was, is_now in zip((self._socket.detach(), self._messages), self._identities, now):
            if was and was == is_now:
                os.close(fd)

    def end(self) -> str:
        """Returns mprun's messages. A forked child that leaves the block ends only its own file."""
        is_first = os.getpid() == self._pid
        is_heard = is_first and self._identify_both() == self._identities
        try:
            try:
                if is_heard:
                    self._say(b"\0")
                    self._hear(1)
            finally:
                self._detach()
            if is_first and not is_heard:
                return "mp_profiler: the block closed mprun's socket, and the capture ends there\n"
            return self._await_keeper() if is_heard else ""
        finally:
            self._close()
