"""The tables of a fleet's captures as Dask DataFrames, with a partition for each family.

The workers need this package, and the files under the same paths. docs/tables.md has more."""
from __future__ import annotations

import functools
import sys
import warnings
from typing import Any, Sequence

import dask
import dask.dataframe
import pandas
import pyarrow

from ._arguments import Paths, expand, spell
from ._families import Family, examine, read_with_host, sort_into_families, without_tails
from ._heap import CaptureError, Dataset, Options, Rows
from ._reading import CaptureWarning, complaint, name_files

__all__ = ["Fleet", "open"]

_LISTED_IN_WARNING = 10
_SUMS = ["allocated_bytes", "allocated_blocks", "leaked_bytes", "leaked_blocks", "peak_bytes"]


def _warn_client(text: str) -> None:
    # Outside a worker, the function of distributed is Python's own.
    sys.modules.get("distributed", warnings).warn(text, CaptureWarning)


def _plain(field: Any) -> Any:
    """Families have different dictionaries, which Dask could join only by reading them all."""
    is_coded = pyarrow.types.is_dictionary(field.type)
    return field.with_type(field.type.value_type) if is_coded else field


def _schema(family: Family, naming: Options, name: str, options: Options) -> Any:
    _, reader = read_with_host(Dataset(family.paths, naming), name, options)
    return pyarrow.schema([("family", pyarrow.string()), *map(_plain, reader.schema)])


def _frame(table: Any) -> Any:
    return table.to_pandas(types_mapper=pandas.ArrowDtype)


def _partition(
    family: Family,
    naming: Options,
    name: str,
    options: Options,
    schema: Any,
    columns: Sequence[str] | None = None,
) -> Any:
    """Dask passes the columns that a query needs, and only those are kept."""
    rows, reader = read_with_host(Dataset(family.paths, naming), name, options)
    if rows.verdict and (text := complaint(family.paths, rows)):
        _warn_client(text)
    wanted = schema if columns is None else pyarrow.schema(map(schema.field, columns))

    def column(batch: Any, field: Any) -> Any:
        if field.name in batch.schema.names:
            return batch[field.name].cast(field.type)
        value = family.name if field.name == "family" else None
        return pyarrow.repeat(pyarrow.scalar(value, field.type), len(batch))

    if not len(wanted):
        return pandas.DataFrame(index=range(sum(map(len, reader))))
    batches = (pyarrow.record_batch([column(b, f) for f in wanted], schema=wanted) for b in reader)
    return _frame(pyarrow.Table.from_batches(batches, wanted))


def _verdict(family: Family, naming: Options) -> Any:
    rows = Rows(Dataset(family.paths, naming), "events")
    return family.name, family.paths, rows.verdict, rows.notices


class Fleet:
    """Its tables are those of a Capture, with two more columns: `family` and `host`."""

    def __init__(self, families: Sequence[Family], naming: Options) -> None:
        self.families, self._naming = families, naming

    def _table(self, name: str, keywords: dict[str, object]) -> Any:
        options = spell(keywords)
        smallest = min(self.families, key=lambda family: family.events)
        schema = dask.delayed(_schema)(smallest, self._naming, name, options).compute()
        task = functools.partial(
            _partition, naming=self._naming, name=name, options=options, schema=schema
        )
        with dask.config.set({"dataframe.convert-string": False}):
            meta = _frame(schema.empty_table())
            return dask.dataframe.from_map(task, self.families, meta=meta, label=f"mp-{name}")

    def events(self, **filters: object) -> Any:
        return self._table("events", filters)

    def blocks(self, **filters: object) -> Any:
        return self._table("blocks", filters)

    def stacks(self, **filters: object) -> Any:
        return self._table("stacks", filters)

    def streams(self) -> Any:
        return self._table("streams", {})

    def report(self, view: str = "summary", **options: object) -> Any:
        """Each family's own report."""
        return self._table(view, options)

    def totals(
        self, by: str | Sequence[str] = ("host", "function", "file", "line"), **filters: object
    ) -> Any:
        """What the whole fleet allocated and leaked, by any columns of stacks(by="process").

        `sum_of_peaks` adds what each family held at its own peak, whenever that was."""
        keys = [by] if isinstance(by, str) else list(by)
        # The result is small. Dask would otherwise shuffle between every pair of partitions.
        sums = self.stacks(by="process", **filters).groupby(keys)[_SUMS].sum(split_out=1)
        return sums.reset_index().rename(columns={"peak_bytes": "sum_of_peaks"})

    def verdicts(self) -> Any:
        """Replays each family, and gives a pandas DataFrame of how far to trust it."""
        tasks = [dask.delayed(_verdict)(family, self._naming) for family in self.families]
        columns = ["family", "paths", "verdict", "notices"]
        return pandas.DataFrame(dask.compute(*tasks), columns=columns)

    def __repr__(self) -> str:
        paths = [path for family in self.families for path in family.paths]
        return f"<mp_profiler.dask.Fleet {name_files(paths)}: {len(self.families):,} families>"


def open(*paths: Paths, skip_unreadable: bool = False, **options: object) -> Fleet:
    """Checks the files on the cluster, warns of damaged ones, and sorts them into families.

    A file that is no capture raises an error, or with `skip_unreadable` only warns. The options are
    those of mp_profiler.open."""
    names = without_tails(expand(paths))
    files = dask.compute(*map(dask.delayed(examine), names))
    errors = [file.error for file in files if file.error]
    if errors and not skip_unreadable:
        raise errors[0]
    troubles = [*(f"skipped {error}" for error in errors), *(n for f in files for n in f.notices)]
    if len(troubles) > _LISTED_IN_WARNING:
        troubles[_LISTED_IN_WARNING:] = [f"and {len(troubles) - _LISTED_IN_WARNING:,} more"]
    if troubles:
        warnings.warn("\n  ".join(troubles), CaptureWarning, stacklevel=2)
    if families := sort_into_families(files):
        return Fleet(families, spell(options))
    raise CaptureError(f"{name_files(names)}: no process is recorded there")
