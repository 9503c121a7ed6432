"""What the tests of mpimport share."""
import json
import sys
from pathlib import Path

from harness import ROOT, run

sys.path.append(str(ROOT / "tests" / "corpus"))
import foreign  # noqa: E402, F401


def imported(content, *flags, output="out.bin", status=0):
    """Imports bytes, and gives what mpimport said."""
    Path("in").write_bytes(content)
    return run("mpimport", "in", "-fo", output, *flags, status=status).stderr


def events(*args, kinds="all"):
    listed = run("mpcat", "--format=jsonl", f"--events={kinds}", *args).stdout
    return [json.loads(line) for line in listed.splitlines()]


def report(*args):
    return json.loads(run("mpreport", "--format=json", *args).stdout)


def assert_sound(path="out.bin", complete=True):
    checked = json.loads(run("mpcheck", "--heap", "--json", path).stdout)
    assert (checked["verdict"], checked["complete"]) == ("valid", complete)
