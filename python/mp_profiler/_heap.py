"""The tables of <mp/heap.h>, through ctypes, so that one wheel serves every Python."""
from __future__ import annotations

import ctypes
import functools
import os
import weakref
from ctypes import POINTER, byref, c_char, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, Optional, Sequence, Tuple

from . import _native

Options = Sequence[Tuple[str, Optional[str]]]
_MP_IO, _MP_NOMEM, _MP_MISUSE = 7, 8, 9


class CaptureError(Exception):
    """A file is not a capture, or is one that this version cannot read."""

    __module__ = "mp_profiler"


class _Option(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("value", c_char_p)]


class _Problem(ctypes.Structure):
    _fields_ = [("errno", c_int), ("text", c_char * 4096)]


@functools.lru_cache(maxsize=None)
def _library() -> Any:
    library = ctypes.CDLL(str(_native.library("libmpheap.so.0")))
    making: list[Any] = [POINTER(_Option), c_size_t, POINTER(c_void_p), POINTER(_Problem)]
    calls: dict[str, tuple[Any, list[Any]]] = {
        "mp_dataset_open": (c_int, [POINTER(c_char_p), c_size_t, *making]),
        "mp_dataset_free": (None, [c_void_p]),
        "mp_table_new": (c_int, [c_void_p, c_char_p, *making]),
        "mp_table_free": (None, [c_void_p]),
        "mp_table_verdict": (c_char_p, [c_void_p]),
        "mp_table_notice": (c_char_p, [c_void_p, c_size_t]),
        "mp_table_stream": (c_int, [c_void_p, c_void_p]),
    }
    for name, (result, arguments) in calls.items():
        call = getattr(library, name)
        call.restype, call.argtypes = result, arguments
    # Unlike the others, this one is called with the interpreter's lock.
    holding_lock = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p)
    setattr(library, "mp_table_capsule", holding_lock(("mp_table_capsule", library)))
    return library


def _encoded(text: str) -> bytes:
    if "\0" in text:
        raise ValueError(f"{text!r} has a null character")
    return os.fsencode(text)


def _make(owner: object, make: Any, free: Any, *arguments: Any, options: Options) -> c_void_p:
    """Calls a constructor, and frees the result when its owner goes."""
    pairs = [
        (_encoded(name), None if value is None else _encoded(value)) for name, value in options
    ]
    handle, problem = c_void_p(), _Problem()
    finalizer: Any = weakref.finalize(owner, free, handle)
    finalizer.atexit = False  # another thread may still be reading then
    array = (_Option * len(pairs))(*(_Option(*pair) for pair in pairs))
    status = make(*arguments, array, len(pairs), byref(handle), byref(problem))
    if not status:
        return handle
    text = problem.text.decode(errors="replace")
    if status == _MP_IO:
        raise OSError(problem.errno, text)
    raise {_MP_NOMEM: MemoryError, _MP_MISUSE: ValueError}.get(status, CaptureError)(text)


class Dataset:
    def __init__(self, paths: Sequence[str], options: Options = ()) -> None:
        library, names = _library(), (c_char_p * len(paths))(*map(_encoded, paths))
        make, free = library.mp_dataset_open, library.mp_dataset_free
        self.handle = _make(self, make, free, names, len(paths), options=options)


class Rows:
    """An mp_table."""

    def __init__(self, dataset: Dataset, name: str, options: Options = ()) -> None:
        library = _library()
        make, free = library.mp_table_new, library.mp_table_free
        self._handle = _make(self, make, free, dataset.handle, _encoded(name), options=options)
        self.verdict: str = library.mp_table_verdict(self._handle).decode()
        self.notices: list[str] = []
        while notice := library.mp_table_notice(self._handle, len(self.notices)):
            self.notices.append(notice.decode())

    def capsule(self) -> object:
        return _library().mp_table_capsule(self._handle)

    def start(self, stream: ctypes.Structure) -> None:
        if _library().mp_table_stream(self._handle, byref(stream)):
            raise MemoryError
