"""The %%mp magic of IPython and Jupyter."""
from __future__ import annotations

import argparse
import ast
import functools
import glob
import html
import linecache
import shlex
import tempfile
from pathlib import Path
from types import CodeType
from typing import Any, NoReturn

from . import _tools
from .tracking import Tracker

# The page gets an origin of its own, so that it cannot reach the notebook's.
_FRAME = (
    '<iframe title="Memory report" sandbox="allow-scripts" '
    'style="width: 100%; height: 900px; border: 0" srcdoc="{}"></iframe>'
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _tools.ToolError(f"%%mp: {message}")


@functools.lru_cache(maxsize=None)
def _session_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="mp-cells-")


def _compile(shell: Any, cell: str) -> tuple[CodeType, CodeType]:
    """The statements, and the last expression. Lines are numbered as the user sees them."""
    blank_lines = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "\n" * (1 + blank_lines) + shell.transform_cell(cell)
    # Versions of IPython differ in when they raise execution_count.
    name = f"In[{max(len(shell.history_manager.input_hist_raw) - 1, 0)}]"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    tree = shell.transform_ast(shell.compile.ast_parse(source, name))
    last = ast.parse("None", mode="eval")
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        last = ast.Expression(tree.body.pop().value)
    return shell.compile(tree, name, "exec"), shell.compile(last, name, "eval")


def _show(shell: Any, capture: Path) -> None:
    others = f"{glob.escape(str(capture.with_suffix('')))}.[0-9]*{glob.escape(capture.suffix)}"
    files = [str(capture), *sorted(glob.glob(others))]
    page = Path(tempfile.mkdtemp(dir=_session_directory().name), "report.html")
    _tools.run("mpreport", "--format=html", "-o", page, "--", *files)
    summary = _tools.run("mpreport", "--", *files)
    frame = _FRAME.format(html.escape(page.read_text("utf-8")))
    shell.display_pub.publish({"text/html": frame, "text/plain": f"{summary}\nThe page: {page}"})


def register(shell: Any) -> None:
    def mp(line: str, cell: str) -> object:
        """Records the cell's memory, and shows the report under it.

        It takes mprun's options, as in `%%mp -o cell.bin --python-objects=all`."""
        parser = _Parser(add_help=False, allow_abbrev=False)
        parser.add_argument("-o", "--output")
        known, arguments = parser.parse_known_args(shlex.split(line))
        statements, last = _compile(shell, cell)
        output = known.output or Path(tempfile.mkdtemp(dir=_session_directory().name), "cell.bin")
        tracker = Tracker(output, ["--quiet", *arguments])
        has_begun = False
        # A cell that fails or is interrupted for its memory needs the report most.
        try:
            with tracker:
                has_begun = True
                exec(statements, shell.user_global_ns, shell.user_ns)
                return eval(last, shell.user_global_ns, shell.user_ns)
        finally:
            if has_begun:
                _show(shell, tracker.path)

    shell.register_magic_function(mp, "cell")
