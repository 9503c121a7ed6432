"""Sorts the files of a fleet into families, each of which can be read without the others.

A family is the files of one run, with any that its processes are linked to, as by a fork."""
from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any, Hashable, Iterable, Iterator, Sequence

from ._heap import CaptureError, Dataset, Options, Rows
from ._reading import Table


@dataclass
class FileFacts:
    path: str
    streams: list[dict[str, Any]]
    notices: list[str]
    error: Exception | None = None


@dataclass(frozen=True)
class Family:
    name: str
    paths: tuple[str, ...]
    events: int


def without_tails(paths: Sequence[str]) -> list[str]:
    """A glob may catch them beside their captures."""
    named = set(paths)
    return [path for path in paths if not (path.endswith(".tail") and path[:-5] in named)]


def examine(path: str) -> FileFacts:
    try:
        streams = Table("streams", Rows(Dataset([path]), "streams"))
        return FileFacts(path, list(streams.rows()), streams.notices)
    except (CaptureError, OSError) as error:
        return FileFacts(path, [], [], error)


def _ties(file: FileFacts) -> Iterator[Hashable]:
    for stream in file.streams:
        yield stream["origin"], stream["boot_id"], stream["host"]
        yield from filter(None, (stream["id"], stream["linked_id"]))


def _family_of(files: list[FileFacts]) -> Family:
    streams = [stream for file in files for stream in file.streams]
    first = min(streams, key=lambda stream: (stream["start"], stream["id"]))
    began = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(first["origin"] // 10**9))
    events = sum(stream["events"] for stream in streams)
    return Family(f"{began}-{first['id']:016x}", tuple(file.path for file in files), events)


def sort_into_families(files: Iterable[FileFacts]) -> list[Family]:
    """A file with no stream is in none."""
    leaders: dict[Hashable, Hashable] = {}

    def leader(key: Hashable) -> Hashable:
        while leaders.setdefault(key, key) != key:
            leaders[key] = leaders[leaders[key]]
            key = leaders[key]
        return key

    files = [file for file in files if file.streams]
    for file in files:
        for tie in _ties(file):
            leaders[leader(tie)] = leader(file.path)
    groups: dict[Hashable, list[FileFacts]] = {}
    for file in files:
        groups.setdefault(leader(file.path), []).append(file)
    return sorted(map(_family_of, groups.values()), key=lambda family: family.name)


def read_with_host(dataset: Dataset, name: str, options: Options) -> tuple[Rows, Any]:
    """A table, and a pyarrow reader of it that has the column `host`.

    Only a merged file can have several hosts. Rows that are of no one stream then list them all."""
    import pyarrow

    rows = Rows(dataset, name, options)
    reader = pyarrow.RecordBatchReader.from_stream(Table(name, rows))
    if "host" in reader.schema.names:
        return rows, reader
    hosts = [stream["host"] for stream in Table("streams", Rows(dataset, "streams")).rows()]
    # Streams count from 1, which leaves the first place for all of them.
    by_stream = pyarrow.array([",".join(sorted(set(hosts) - {""})), *hosts]).dictionary_encode()
    schema = reader.schema.insert(0, pyarrow.field("host", by_stream.type))

    def add_host(batch: Any) -> Any:
        has_stream = "stream" in schema.names
        streams = batch["stream"].fill_null(0) if has_stream else pyarrow.repeat(0, len(batch))
        return pyarrow.record_batch([by_stream.take(streams), *batch.columns], schema=schema)

    return rows, pyarrow.RecordBatchReader.from_batches(schema, map(add_host, reader))
