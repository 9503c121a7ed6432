"""Profiles the memory of a block of code, a test or a cell, and reads captures as tables."""
from ._tools import ToolError
from .tracking import Tracker, mark, track

__all__ = ["ToolError", "Tracker", "mark", "track"]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext mp_profiler` calls."""
    from ._magic import register

    register(shell)
