"""DuckDB reads our CSV with no options, also where only a late field needs quotes."""
import csv
import io
import json
import subprocess
from pathlib import Path

import pytest
from harness import HANG_SECONDS, environment, run
from scripted import Script

ROWS_SAMPLED = 20480
AWKWARD = 'pair<int, char> "quoted"'


def assert_duckdb_reads(text, column, last):
    Path("out.csv").write_text(text)
    query = f"select \"{column}\" as value from 'out.csv'"
    command = [environment("duckdb") / "bin" / "duckdb", "-json", "-c", query]
    done = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == 0, done.stderr
    values = [row["value"] or "" for row in json.loads(done.stdout)]
    assert values == [row[column] for row in csv.DictReader(io.StringIO(text))]
    assert values[-1] == last


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    script = Script()
    for number in range(ROWS_SAMPLED + 500):
        script.alloc(0, 100, f"site_{number}", until=1)
    script.alloc(2, 1, [AWKWARD]).add("mark", 3, text="a, b")
    return script.save(tmp_path_factory.mktemp("late") / "late.bin")


@pytest.mark.parametrize(
    "command, last",
    [
        ("mpcat --events=alloc", AWKWARD),
        ("mpcat --events=alloc --stacks", AWKWARD),
        ("mpcat --events=free,mark", "a, b"),
        ("mpreport allocations", AWKWARD),
    ],
)
def test_a_field_with_quotes_after_the_sample_is_read(capture, command, last):
    text = run(*command.split(), "--format=csv", capture).stdout
    assert text.count("\n") > ROWS_SAMPLED
    assert_duckdb_reads(text, "function", last)


def test_an_apostrophe_is_not_taken_for_the_quote():
    name = Script().alloc(0, 1, ["'in apostrophes'"]).save("a.bin")
    assert_duckdb_reads(run("mpcat", "--format=csv", name).stdout, "function", "'in apostrophes'")
