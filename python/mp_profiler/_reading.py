"""Captures as tables. docs/tables.md has the columns and the options."""
from __future__ import annotations

import warnings
from typing import Any, Iterator, Sequence

from . import _arrow
from ._arguments import Paths, expand, spell
from ._heap import Dataset, Rows


class CaptureWarning(UserWarning):
    """A capture is damaged, cut or partial, so its tables miss something."""

    __module__ = "mp_profiler"


def is_complete(verdict: str) -> bool:
    return "complete" in verdict.split(", ")


def name_files(paths: Sequence[str]) -> str:
    return paths[0] + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")


def complaint(paths: Sequence[str], rows: Rows) -> str | None:
    """What a user must hear before believing these rows, if anything."""
    if is_complete(rows.verdict) and "healed" not in rows.verdict:
        return None
    return "\n  ".join([f"{name_files(paths)}: {rows.verdict}", *rows.notices])


class Table:
    """Rows for any library that takes an Arrow stream. Each use reads them from the start.

    `verdict` and `notices` say how far to trust them, as a report's Capture line does."""

    def __init__(self, name: str, rows: Rows) -> None:
        self._name, self._rows = name, rows
        self.verdict, self.notices = rows.verdict, rows.notices

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.capsule()

    def rows(self) -> Iterator[dict[str, Any]]:
        """Needs no library, but is slow. Times are nanoseconds since 1970."""
        return _arrow.dictionaries(self._rows)

    def to_pandas(self) -> Any:
        """Needs pandas and pyarrow. Names are categories, and the rest stays in Arrow's memory."""
        import numpy
        import pandas
        import pyarrow

        def convert(column: Any) -> Any:
            if not pyarrow.types.is_dictionary(column.type):
                return pandas.arrays.ArrowExtensionArray(column)
            # All batches have the same dictionary, which pyarrow would take long to find out.
            names = column.chunk(0).dictionary.to_pylist() if column.num_chunks else []
            narrow = numpy.min_scalar_type(-len(names) - 2)
            parts = [chunk.indices.to_numpy() for chunk in column.chunks] or [[]]
            codes = numpy.concatenate(parts, dtype=narrow, casting="unsafe")
            return pandas.Categorical.from_codes(codes, names)

        table = pyarrow.table(self)
        columns = dict(zip(table.column_names, map(convert, table.columns)))
        return pandas.DataFrame(columns, copy=False)

    def __repr__(self) -> str:
        return f"<mp_profiler.Table {self._name}: use to_pandas(), rows() or any reader of Arrow>"


class Capture:
    """Any number of files, on one timeline. Keywords are the tools' options, as in min_size="1M".

    `verdict` has the words of a report's Capture line, and `notices` its sentences."""

    def __init__(self, *paths: Paths, **options: object) -> None:
        self.paths = expand(paths)
        self._dataset: Dataset | None = Dataset(self.paths, spell(options))
        whole = self._rows("events", {})
        self.verdict, self.notices = whole.verdict, whole.notices
        self.complete = is_complete(self.verdict)
        if text := complaint(self.paths, whole):
            warnings.warn(text, CaptureWarning, stacklevel=3)

    def _rows(self, name: str, options: dict[str, object]) -> Rows:
        if not self._dataset:
            raise ValueError("the capture is closed")
        return Rows(self._dataset, name, spell(options))

    def _listing(self, name: str, filters: dict[str, object]) -> Table:
        rows = self._rows(name, filters)
        if "culled" in self.verdict:
            text = f"short-lived blocks were culled, and have no rows in {name}()"
            warnings.warn(f"{text}; stacks() and report() count them", CaptureWarning, stacklevel=3)
        return Table(name, rows)

    def events(self, **filters: object) -> Table:
        """A row for each event. Takes events, from_, to, pid, tid, function, min_size, max_size."""
        return self._listing("events", filters)

    def blocks(self, **filters: object) -> Table:
        """A row for each allocation, with its lifetime and its blamed line.

        Takes from_, to, pid, tid, function, min_size, max_size and memory."""
        return self._listing("blocks", filters)

    def stacks(self, **filters: object) -> Table:
        """A row for each stack, with its totals and frames.

        Takes from_, to, pid, tid, function, memory, suppressions and by="process"."""
        return Table("stacks", self._rows("stacks", filters))

    def streams(self) -> Table:
        """A row for each program that a process ran, with its host."""
        return Table("streams", self._rows("streams", {}))

    def report(self, view: str = "summary", **options: object) -> Table:
        """The rows of a view of mpreport, with its options. `table` picks another of its tables."""
        rows = self._rows(view, options)
        if not is_complete(rows.verdict) and rows.verdict != self.verdict:
            warnings.warn(str(complaint(self.paths, rows)), CaptureWarning, stacklevel=2)
        return Table(view, rows)

    def close(self) -> None:
        """The files are closed once the tables that were made from it are gone too."""
        self._dataset = None

    def __enter__(self) -> Capture:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<mp_profiler.Capture {name_files(self.paths)}: {self.verdict}>"


def open(*paths: Paths, **options: object) -> Capture:
    """Opens captures by paths or globs, and replays them once for their verdict and their names.

    Takes debug_dir, sysroot, skip, mine and interpreter_frames. Warns if the capture is not
    complete, and raises CaptureError for a file that is none."""
    return Capture(*paths, **options)
