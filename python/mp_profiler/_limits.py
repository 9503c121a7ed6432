"""What a test has used, and whether its markers allow that. They take pytest-memray's arguments."""
from __future__ import annotations

import json
import os
import re
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

from . import _tools

_UNITS = "BKMGTP"
_SIZE = re.compile(r"\s*\+?(\d*\.\d+|\d+)\s*(?:([KMGTP])I?)?B\s*", re.IGNORECASE)
_MOST_ROWS = 5
_MOST_FRAMES = 5
_LEAST_UNSEEN = 1 << 20  # less may be the interpreter's own stack
_OWN_FILES = os.path.dirname(__file__) + os.sep


@dataclass(frozen=True)
class StackFrame:
    function: str
    filename: str
    lineno: int


@dataclass(frozen=True)
class Stack:
    """What `filter_fn` gets. The innermost frame is first."""

    frames: tuple[StackFrame, ...]


def parse_size(text: str) -> float:
    """A KB is 1,024 bytes here, as in pytest-memray."""
    match = _SIZE.fullmatch(text) if isinstance(text, str) else None
    if not match:
        raise ValueError(f'the limit is {text!r}, but must be a size such as "24 MB"')
    return float(match[1]) * float(1024 ** _UNITS.index((match[2] or "B").upper()))


def format_size(size: float) -> str:
    power = min(max(int(size).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{size / 1024**power:.1f} {_UNITS[power]}iB" if power else f"{size:.0f} B"


def _report(capture: Path, view: str, this_thread: bool, *options: str) -> dict[str, Any]:
    thread = [f"--tid={threading.get_native_id()}"] if this_thread else []
    text = _tools.run("mpreport", view, "--format=json", *thread, *options, capture)
    report: dict[str, Any] = json.loads(text)
    return report


def _require_whole(report: dict[str, Any]) -> None:
    if re.search("cut|damaged|repaired|culled", str(report["capture"])):
        raise _tools.ToolError(" ".join(["The limit cannot be judged.", *report["notices"]]))


def _place(frame: dict[str, Any]) -> str:
    file = frame["file"] or frame["module"] or ""
    here = os.getcwd() + os.sep
    file = file[len(here) :] if file.startswith(here) else file
    line = f":{frame['line']}" if frame["line"] else ""
    return f"{frame['function'] or '?'}  {file}{line}"


def _row(row: dict[str, Any]) -> str:
    kind = f"  ({row['kind']})" if row.get("found_by") in ("rss", "mapping") else ""
    return f"{format_size(row['bytes']):>12}  {_place(row)}{kind}"


class Peak:
    def __init__(self, capture: Path, this_thread: bool = False) -> None:
        self.report = _report(capture, "peak", this_thread, "--memory=all", f"--top={_MOST_ROWS}")
        self.bytes: int = self.report["totals"]["peak_bytes"]
        self.lines = [_row(row) for row in self.report["rows"] if row["bytes"] * 200 >= self.bytes]


class MemoryLimit:
    """limit_memory(limit, current_thread_only=False): fail if the test's peak reaches this size"""

    def __init__(self, limit: str, *, current_thread_only: bool = False) -> None:
        self._limit = parse_size(limit)
        self._this_thread = current_thread_only

    def overrun(self, capture: Path) -> list[str]:
        """The lines of a failure, or none."""
        peak = Peak(capture, self._this_thread)
        _require_whole(peak.report)
        if peak.bytes < self._limit:
            return []
        return [
            f"The test is limited to {format_size(self._limit)}, but held "
            f"{format_size(peak.bytes)} ({peak.bytes:,} bytes):",
            *peak.lines,
        ]


class LeakLimit:
    """limit_leaks(location_limit, filter_fn=None, current_thread_only=False): fail if one stack \
leaves this much behind"""

    def __init__(
        self,
        location_limit: str,
        *,
        filter_fn: Callable[[Stack], bool] | None = None,
        current_thread_only: bool = False,
    ) -> None:
        self._limit = parse_size(location_limit)
        self._filter = filter_fn
        self._this_thread = current_thread_only

    def _counts(self, row: dict[str, Any]) -> bool:
        if row["bytes"] < self._limit:
            return False
        frames = tuple(
            StackFrame(f["function"] or "???", f["file"] or f["module"] or "???", f["line"] or 0)
            for f in row["stack"]
        )
        return not self._filter or self._filter(Stack(frames))

    def overrun(self, capture: Path) -> list[str]:
        report = _report(capture, "leaks", self._this_thread, "--by=stack", "--memory=all")
        _require_whole(report)
        blocks = [row for row in report["rows"] if not (row["file"] or "").startswith(_OWN_FILES)]
        # The line of unseen memory is a sample, which after a short test can be one of ours.
        unseen = [
            row
            for row in report.get("unseen_left", [])
            if row["kind"] != "file" and row["bytes"] >= _LEAST_UNSEEN
        ]
        rows = [row for row in blocks + unseen if self._counts(row)]
        if not rows:
            return []
        lines = [f"The test may leak under {format_size(self._limit)} from one stack, but left:"]
        for row in rows[:_MOST_ROWS]:
            lines.append(_row(row))
            lines += [f"{'':16}{_place(frame)}" for frame in _callers(row)]
        if len(rows) > _MOST_ROWS:
            lines.append(f"and {len(rows) - _MOST_ROWS} more")
        return lines


def _callers(row: dict[str, Any]) -> list[dict[str, Any]]:
    """From the line that is blamed out to the test."""
    places = [_place(frame) for frame in row["stack"]]
    first = places.index(_place(row)) + 1 if _place(row) in places else 0
    callers = []
    for frame in row["stack"][first : first + _MOST_FRAMES]:
        if f"{os.sep}_pytest{os.sep}" in (frame["file"] or ""):
            break
        callers.append(frame)
    return callers
