"""The preload library's calls, as <mp/attach.h> and <mp/capture.h> declare them."""
from __future__ import annotations

import ctypes
import os

from . import _native

_DETACH, _ATTACH = 0, 1
_PATH_MAX = 4096


class Library:
    """Its calls keep the interpreter's lock, since attaching replaces Python's allocators."""

    def __init__(self, calls: ctypes.PyDLL) -> None:
        self._attach = calls.mp_capture_attach
        self._flush = calls.mp_capture_flush
        self._expand = calls.mp_capture_expand
        self.mark = calls.mp_capture_mark
        self.mark.restype = None

    def attach(self, variables: ctypes.Array[ctypes.c_char_p]) -> int:
        """Returns 0, or why not."""
        result: int = self._attach(_ATTACH, variables)
        return result

    def detach(self, variables: ctypes.Array[ctypes.c_char_p]) -> None:
        self._attach(_DETACH, variables)

    def flush(self) -> str | None:
        """None unless the process is being recorded. Otherwise its file, or "" if it has none."""
        path = ctypes.create_string_buffer(_PATH_MAX)
        return os.fsdecode(path.value) if self._flush(path, ctypes.c_size_t(_PATH_MAX)) else None

    def expand(self, name: str) -> str:
        path = ctypes.create_string_buffer(_PATH_MAX)
        self._expand(os.fsencode(name), path, ctypes.c_size_t(_PATH_MAX))
        return os.fsdecode(path.value)


_library: Library | None = None


def loaded() -> Library | None:
    """The copy that this process has already, which may be that of another installation's mprun."""
    global _library
    if not _library:
        try:
            _library = Library(ctypes.PyDLL(_native.PRELOAD, os.RTLD_NOLOAD))
        except OSError:
            pass
        except AttributeError as error:
            raise RuntimeError(f"{error}; use the mprun that came with this package") from None
    return _library


def load() -> Library:
    global _library
    _library = loaded() or Library(ctypes.PyDLL(str(_native.library(_native.PRELOAD))))
    return _library
