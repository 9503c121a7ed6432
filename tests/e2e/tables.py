"""Reads the summary as a user does: the text of `mpreport FILE`, and its first table."""
import collections
import re

import pytest
from harness import run

Row = collections.namedtuple("Row", "bytes function place")
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def first_table(*arguments):
    text = run("mpreport", *arguments).stdout
    lines = text.splitlines()
    header = next(
        i for i, line in enumerate(lines) if re.search(r"^ +(BYTES|RESIDENT) .* SITE$", line)
    )
    column, rows = lines[header].index("SITE"), []
    for line in lines[header + 1 :]:
        if not line:
            break
        size = re.match(r" *([\d,.]+) (B|.iB) ", line[:column])
        if size:
            function, _, place = line[column:].partition("  ")
            rows.append(Row(float(size[1].replace(",", "")) * UNITS[size[2]], function, place))
    return rows


def planted_line(source, mark="planted"):
    return next(i for i, line in enumerate(source.open(), 1) if line.endswith(f"# {mark}\n"))


def place_of(source, mark="planted"):
    return f"{source.name}:{planted_line(source, mark)}"


def assert_planted_first(captures, source, size):
    """Returns the rows."""
    rows = first_table(*captures)
    assert rows[0].place.rpartition("/")[2] == place_of(source), rows
    assert rows[0].bytes == pytest.approx(int(size), rel=0.15), rows
    return rows
