"""Finds the tools and the libraries that belong to this copy of the package.

A wheel puts them in bin/ and lib/mp/ of the prefix that it is installed under. In a checkout they
are in build/, or where MP_BUILD says. PATH is never searched: it may lead to another version."""
from __future__ import annotations

import functools
import os
from pathlib import Path

PRELOAD = "libmpcapture.so"
_PACKAGE = Path(__file__).absolute().parent


@functools.lru_cache(maxsize=None)
def _directories() -> tuple[Path, Path]:
    """Those of the tools and of the libraries."""
    checkout = _PACKAGE.resolve().parents[1]
    if (checkout / "include" / "mp" / "format.h").exists():
        build = Path(os.environ.get("MP_BUILD", checkout / "build")).absolute()
        places, remedy = [(build / "bin", build / "lib")], f"run make in {checkout}"
    else:
        places = [(prefix / "bin", prefix / "lib" / "mp") for prefix in _PACKAGE.parents]
        remedy = "reinstall mp-profiler"
    for tools, libraries in places:
        if (libraries / PRELOAD).exists():
            return tools, libraries
    raise FileNotFoundError(f"cannot find the {PRELOAD} that belongs to {_PACKAGE}; {remedy}")


def tool(name: str) -> Path:
    return _directories()[0] / name


def library(name: str) -> Path:
    return _directories()[1] / name
