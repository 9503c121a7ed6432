"""python -m mp_profiler parquet: writes captures as a data set, a partition for each family."""
from __future__ import annotations

import argparse
import importlib.util
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from ._arguments import expand, spell
from ._families import Family, examine, read_with_host, sort_into_families, without_tails
from ._heap import CaptureError, Dataset, Options, Rows
from ._reading import complaint

TABLES = ("blocks", "events", "stacks", "streams")
EXIT_USAGE, EXIT_DAMAGED, EXIT_UNSUPPORTED = 2, 3, 4


def _say(text: object) -> None:
    print(f"mp_profiler: {text}", file=sys.stderr)


def _tables(text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(TABLES):
        raise argparse.ArgumentTypeError(f"'{min(unknown)}' is not one of {', '.join(TABLES)}")
    return sorted(set(text.split(",")))


def add_command(commands: Any) -> None:
    summary = "write captures as a Parquet data set, in DIR/TABLE/family=NAME/"
    parser = commands.add_parser(
        "parquet",
        help=summary,
        description=summary,
        epilog="Exit status: 0 done, 2 usage or I/O error, 3 a capture is damaged (all that is "
        "readable was written), 4 not a capture or unsupported.",
    )
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="the captures to read")
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="where the tables go")
    add("-f", "--force", action="store_true", help="replace the tables that DIR has")
    which = f"which to write (default: {','.join(TABLES)})"
    add("--tables", type=_tables, default=TABLES, metavar="LIST", help=which)
    for name, value in ("skip", "PATTERN"), ("mine", "PATTERN"), ("debug-dir", "DIR"):
        add(f"--{name}", action="append", metavar=value, help="as in mpreport")
    add("--sysroot", metavar="DIR", help="as in mpreport")
    parser.set_defaults(run=_run)


def _write_family(family: Family, naming: Options, tables: list[str], root: Path) -> bool:
    """True if it is damaged."""
    import pyarrow.parquet

    dataset = Dataset(family.paths, naming)
    whole = Rows(dataset, "events")
    if text := complaint(family.paths, whole):
        _say(text)
    options = {"stacks": spell({"by": "process"}), "events": spell({"events": "all"})}
    for name in tables:
        _, reader = read_with_host(dataset, name, options.get(name, ()))
        if name == "streams":
            streams = reader.read_all()
            verdicts = pyarrow.repeat(whole.verdict, len(streams))
            reader = streams.append_column("verdict", verdicts).to_reader()
        directory = root / name / f"family={family.name}"
        directory.mkdir(parents=True)
        # Without Arrow's own schema, names are read back as plain strings.
        with (directory / "part-0.parquet").open("wb") as file, pyarrow.parquet.ParquetWriter(
            file, reader.schema, compression="zstd", store_schema=False
        ) as writer:
            for batch in reader:
                writer.write_batch(batch)
    return "damaged" in whole.verdict


def _is_table(path: Path) -> bool:
    return path.is_dir() and all(entry.name.startswith("family=") for entry in path.iterdir())


def _write(arguments: argparse.Namespace) -> int:
    output: Path = arguments.output
    # Tables of two conversions side by side would be joined as one.
    old = [output / name for name in TABLES if (output / name).exists()]
    for path in old:
        if not _is_table(path):
            raise ValueError(f"{path} is in the way, and is no table of ours; choose another -o")
        if not arguments.force:
            raise ValueError(f"{path} exists; --force replaces it")
    files = [examine(path) for path in without_tails(expand(arguments.files))]
    for file in files:
        if file.error:
            raise file.error
    lost = [notice for file in files if not file.streams for notice in file.notices]
    for notice in lost:
        _say(notice)
    if not (families := sort_into_families(files)):
        raise CaptureError("no process is recorded in these files")
    naming = spell(
        {key: getattr(arguments, key) for key in ("skip", "mine", "debug_dir", "sysroot")}
    )
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=output) as scratch:
        damaged = [_write_family(one, naming, arguments.tables, Path(scratch)) for one in families]
        for path in old:
            path.rename(Path(scratch, f"old-{path.name}"))
        for name in arguments.tables:
            Path(scratch, name).rename(output / name)
    return EXIT_DAMAGED if any(damaged) or lost else 0


def _run(arguments: argparse.Namespace) -> int:
    if not importlib.util.find_spec("pyarrow"):
        _say("parquet needs pyarrow; run: pip install pyarrow")
        return EXIT_USAGE
    # So that the unfinished files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return _write(arguments)
    except (CaptureError, OSError, ValueError, MemoryError) as error:
        _say(error)
        return EXIT_UNSUPPORTED if isinstance(error, CaptureError) else EXIT_USAGE
