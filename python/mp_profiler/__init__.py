"""Profiles the memory of a block of code, a test or a cell, and reads captures as tables."""
from ._heap import CaptureError
from ._reading import Capture, CaptureWarning, Table
from ._reading import open as open  # noqa: F401 (not in __all__, where it would hide the built-in)
from ._tools import ToolError
from .tracking import Tracker, mark, track

__all__ = [
    "Capture",
    "CaptureError",
    "CaptureWarning",
    "Table",
    "ToolError",
    "Tracker",
    "mark",
    "track",
]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext mp_profiler` calls."""
    from ._magic import register

    register(shell)
