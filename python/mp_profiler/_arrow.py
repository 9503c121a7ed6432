"""Reads one of our Arrow streams as dictionaries, for those who have no library for tables."""
from __future__ import annotations

import ctypes
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_int64, c_void_p
from typing import Any, Iterator

from ._heap import Rows

_RELEASE = CFUNCTYPE(None, c_void_p)
_GET = CFUNCTYPE(c_int, c_void_p, c_void_p)
_NUMBERS: dict[bytes, Any] = {
    b"c": ctypes.c_int8,
    b"i": ctypes.c_int32,
    b"I": ctypes.c_uint32,
    b"l": c_int64,
    b"L": ctypes.c_uint64,
    b"g": ctypes.c_double,
    b"tsn:UTC": c_int64,
}


class _Schema(ctypes.Structure):
    pass


class _Array(ctypes.Structure):
    pass


def _ending(kind: Any) -> list[Any]:
    links = [("children", POINTER(POINTER(kind))), ("dictionary", POINTER(kind))]
    return [*links, ("release", _RELEASE), ("private_data", c_void_p)]


_Schema._fields_ = [
    *((name, c_char_p) for name in ("format", "name", "metadata")),
    *((name, c_int64) for name in ("flags", "n_children")),
    *_ending(_Schema),
]
_Array._fields_ = [
    *((name, c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", POINTER(c_void_p)),
    *_ending(_Array),
]


class _Stream(ctypes.Structure):
    _fields_ = [
        ("get_schema", _GET),
        ("get_next", _GET),
        ("get_last_error", CFUNCTYPE(c_char_p, c_void_p)),
        ("release", _RELEASE),
        ("private_data", c_void_p),
    ]


@contextmanager
def _released(value: Any) -> Iterator[Any]:
    try:
        yield value
    finally:
        if value.release:
            value.release(byref(value))


def _numbers(kind: Any, address: int, count: int) -> Any:
    return (kind * count).from_address(address)[:]


def _values(schema: _Schema, array: _Array) -> list[Any]:
    if schema.format == b"+s":
        members = [(schema.children[i][0], array.children[i][0]) for i in range(array.n_children)]
        names = [member.name.decode() for member, _ in members]
        return [dict(zip(names, row)) for row in zip(*(_values(*member) for member in members))]
    if schema.format in (b"u", b"+l"):
        ends = _numbers(ctypes.c_int32, array.buffers[1], array.length + 1)
        if schema.format == b"+l":
            items = _values(schema.children[0][0], array.children[0][0])
            return [items[start:end] for start, end in zip(ends, ends[1:])]
        text = ctypes.string_at(array.buffers[2], ends[-1])
        return [text[start:end].decode() for start, end in zip(ends, ends[1:])]
    values: list[Any] = _numbers(_NUMBERS[schema.format], array.buffers[1], array.length)
    if schema.dictionary:
        words = _values(schema.dictionary[0], array.dictionary[0])
        return [words[code] for code in values]
    if array.null_count:
        bits = ctypes.string_at(array.buffers[0], (array.length + 7) // 8)
        return [value if bits[i // 8] >> i % 8 & 1 else None for i, value in enumerate(values)]
    return values


def dictionaries(rows: Rows) -> Iterator[dict[str, Any]]:
    with _released(_Stream()) as stream, _released(_Schema()) as schema:
        rows.start(stream)
        if stream.get_schema(byref(stream), byref(schema)):
            raise MemoryError
        while True:
            with _released(_Array()) as array:
                if errno := stream.get_next(byref(stream), byref(array)):
                    raise OSError(
                        errno, stream.get_last_error(byref(stream)).decode(errors="replace")
                    )
                if not array.release:
                    return
                yield from _values(schema, array)
