"""Spells Python's arguments as the tools' files and options, which the library then judges."""
from __future__ import annotations

import errno
import glob
import os
from collections.abc import Iterable as AnyIterable
from datetime import datetime, timedelta
from typing import Iterable, Iterator, Mapping, Union

from ._heap import Options

PathName = Union[str, bytes, "os.PathLike[str]"]
Paths = Union[PathName, Iterable[PathName]]


def _each(value: object) -> Iterator[object]:
    if isinstance(value, AnyIterable) and not isinstance(value, (str, bytes)):
        for item in value:
            yield from _each(item)
    else:
        yield value


def _matches(path: object) -> list[str]:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"a capture is named by a path or a glob, not by {type(path).__name__}")
    name = os.path.expanduser(os.fsdecode(path))
    if os.path.lexists(name) or glob.escape(name) == name:
        return [name]
    if found := sorted(glob.glob(name, recursive=True)):
        return found
    raise FileNotFoundError(errno.ENOENT, "No file matches", name)


def expand(paths: object) -> list[str]:
    """They are made absolute, since files are opened again later, maybe by another process."""
    names = [os.path.join(os.getcwd(), name) for path in _each(paths) for name in _matches(path)]
    if not names:
        raise ValueError("no capture is named")
    return list(dict.fromkeys(names))


def _spelled(name: str, value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.9f}"
    if isinstance(value, datetime):
        return value.isoformat()
    text = os.fsdecode(value) if isinstance(value, (bytes, os.PathLike)) else str(value)
    return os.path.abspath(text) if name in ("debug-dir", "sysroot", "suppressions") else text


def spell(keywords: Mapping[str, object]) -> Options:
    """min_size=4096 is --min-size=4096, from_ is --from, and a list repeats its option."""
    options: list[tuple[str, str | None]] = []
    for keyword, value in keywords.items():
        name = keyword.rstrip("_").replace("_", "-")
        if value is None or value is False:
            continue
        if value is True:
            options.append((name, None))
            continue
        values = expand(value) if name == "vs" else [_spelled(name, item) for item in _each(value)]
        # With no option at all, the filter would take everything.
        if not values and name in ("pid", "tid", "function", "events"):
            raise ValueError(f"{keyword} is an empty list, which nothing could match")
        options += [(name, text) for text in values]
    return options
