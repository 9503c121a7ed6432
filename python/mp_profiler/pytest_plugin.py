"""pytest --mp, and the markers limit_memory and limit_leaks. docs/python-package.md has more."""
from __future__ import annotations

import contextlib
import gc
import hashlib
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any, Callable, Generator, TypeVar

import pytest

from ._limits import LeakLimit, MemoryLimit, Peak, Stack, StackFrame, format_size
from ._tools import ToolError
from .tracking import track

__all__ = ["Stack", "StackFrame"]

_MARKERS: dict[str, type[MemoryLimit] | type[LeakLimit]] = {
    "limit_memory": MemoryLimit,
    "limit_leaks": LeakLimit,
}
_Hook = TypeVar("_Hook")


def _hook(**options: Any) -> Callable[[_Hook], _Hook]:
    """Older versions of pytest.hookimpl have no types."""
    hookimpl: Callable[..., Callable[[_Hook], _Hook]] = getattr(pytest, "hookimpl")
    return hookimpl(**options)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("mp", "memory profiling with mp").addoption
    add("--mp", action="store_true", help="record each test, and list those that used most")
    add("--mp-top", type=int, default=5, metavar="N", help="list N tests (default 5); 0 for all")
    add("--mp-dir", metavar="DIR", help="keep each test's capture here, not only a failure's")
    parser.addini("mp", "as --mp", type="bool")


@_hook(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    records_all = bool(config.getoption("mp") or config.getini("mp"))
    # It acts on the same markers, with or without its flag.
    memray = config.pluginmanager.get_plugin("memray_manager")
    if memray and not records_all:
        return
    if memray:
        if config.getoption("memray"):
            raise pytest.UsageError("give either --mp or --memray")
        config.pluginmanager.unregister(memray)
    for limit in _MARKERS.values():
        config.addinivalue_line("markers", str(limit.__doc__))
    config.pluginmanager.register(Recorder(config, records_all), "mp_recorder")


def _limits_of(item: pytest.Item) -> list[MemoryLimit | LeakLimit]:
    limits = []
    for name, limit in _MARKERS.items():
        for marker in item.iter_markers(name):
            try:
                limits.append(limit(*marker.args, **marker.kwargs))
            except (TypeError, ValueError) as error:
                raise pytest.fail.Exception(f"{name}: {error}", pytrace=False) from None
    return limits


class Recorder:
    def __init__(self, config: pytest.Config, records_all: bool) -> None:
        self._records_all = records_all
        self._top: int = config.getoption("mp_top")
        kept = config.getoption("mp_dir")
        self._kept = Path(config.invocation_params.dir, kept) if kept else None
        self._scratch = tempfile.gettempdir()
        self._latest: tuple[int, list[str]] | None = None
        self._peaks: dict[str, tuple[int, list[str]]] = {}

    @_hook(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """Wraps the item's own method, so that an overrun is a failure like any other."""
        if not self._records_all and not any(map(item.get_closest_marker, _MARKERS)):
            yield
            return
        test = item.runtest
        setattr(item, "runtest", lambda: self._record(item, test))
        yield
        setattr(item, "runtest", test)

    def _capture_of(self, item: pytest.Item) -> Path:
        name = re.sub(r"[^A-Za-z0-9_]+", "-", item.nodeid)[-100:].strip("-")
        if not self._kept:
            return Path(tempfile.mkdtemp(prefix="mp-pytest-", dir=self._scratch), f"{name}.bin")
        self._kept.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256(item.nodeid.encode(errors="replace")).hexdigest()[:8]
        return self._kept / f"{name}-{digest}.bin"

    def _record(self, item: pytest.Item, test: Callable[[], None]) -> None:
        __tracebackhide__ = True
        limits = _limits_of(item)
        seeks_leaks = any(isinstance(limit, LeakLimit) for limit in limits)
        capture = self._capture_of(item)
        tracker = track(
            capture,
            force=True,
            quiet=True,
            python_objects="all",
            stacks="all" if seeks_leaks or self._kept else "python",
            no_children=True,
        )
        pid = os.getpid()
        failure: list[str] = []
        try:
            # A full collection also empties Python's lists of spare objects. The test would take
            # those unseen, and seem to leak the ones that it leaves there.
            if limits:
                gc.collect()
            with tracker:
                test()
                if seeks_leaks:
                    gc.collect()
            failure = self._judge(capture, limits) if os.getpid() == pid else []
        finally:
            if os.getpid() == pid:
                self._finish(capture, keep=bool(failure))
        if failure:
            pytest.fail("\n".join(failure), pytrace=False)

    def _judge(self, capture: Path, limits: list[MemoryLimit | LeakLimit]) -> list[str]:
        for limit in limits:
            try:
                lines = limit.overrun(capture)
            except ToolError as error:
                lines = [str(error)]
            if lines:
                view = "leaks" if isinstance(limit, LeakLimit) else "peak"
                return [*lines, f"Next: mpreport {view} {shlex.quote(str(capture))}"]
        return []

    def _finish(self, capture: Path, keep: bool) -> None:
        # If there is no capture, mprun has said why.
        with contextlib.suppress(ToolError):
            if self._records_all:
                peak = Peak(capture)
                self._latest = peak.bytes, peak.lines
        if not keep and not self._kept:
            shutil.rmtree(capture.parent, ignore_errors=True)

    @_hook(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        """xdist carries a report's attributes from the workers."""
        report = (yield).get_result()
        if self._latest:
            report.mp_peak, self._latest = self._latest, None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "mp_peak"):
            self._peaks[report.nodeid] = getattr(report, "mp_peak")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._peaks:
            return
        terminalreporter.write_sep("=", "tests that held most memory")
        ranked = sorted(self._peaks.items(), key=lambda test: (-test[1][0], test[0]))
        for name, (size, lines) in ranked[: self._top if self._top > 0 else None]:
            terminalreporter.write_line(f"{format_size(size):>10}  {name}", bold=True)
            for line in lines:
                terminalreporter.write_line(f"  {line}")
        if self._kept:
            terminalreporter.write_line(f"The captures are in {self._kept}")
