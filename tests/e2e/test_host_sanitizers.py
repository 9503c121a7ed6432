"""A program that is built with any sanitizer runs unharmed, and the capture says what it misses."""
import json
import subprocess

import pytest
from harness import ROOT, run

OWN_MALLOC, HIDDEN = "malloc of its own", "where no hook sees"


@pytest.mark.parametrize(
    "compiler, sanitizer, caveat",
    [
        ("gcc", "address", HIDDEN),
        ("gcc", "thread", HIDDEN),
        ("gcc", "leak", None),
        ("gcc", "undefined", None),
        ("clang", "address", OWN_MALLOC),
        ("clang", "thread", OWN_MALLOC),
        ("clang", "memory", OWN_MALLOC),
        ("clang", "leak", OWN_MALLOC),
        ("clang", "undefined", None),
    ],
)
def test_a_sanitized_program_runs_unharmed(compiler, sanitizer, caveat):
    source = ROOT / "tests/programs/sanitized.c"
    flags = ["-pthread", f"-fsanitize={sanitizer}"]
    subprocess.run([compiler, *flags, source, "-o", "sanitized"], check=True)
    # Older sanitizers need addresses that are not randomised.
    done = run("mprun", "-q", "-o", "run.mp", "--only=sanitized", "setarch", "-R", "./sanitized")
    assert done.stdout == "7\n" and "==" not in done.stderr, done.stderr
    run("mpcheck", "--strict", "run.mp")
    notices = str(json.loads(run("mpreport", "--format=json", "run.mp").stdout)["notices"])
    assert [text for text in (OWN_MALLOC, HIDDEN) if text in notices] == [caveat] * bool(caveat)
    if caveat != OWN_MALLOC:
        assert run("mpcat", "run.mp").stdout.count("12345") >= 3000
