"""Code that was built without unwind tables keeps its place in stacks."""
import json

import pytest
from builds import build, profile
from harness import run

NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
CALLERS = ["middle", "outer", "main"]


def stacks_of(program):
    """The functions of each large block's stacks by its size, without those of the C library."""
    profile(program)
    found = {}
    for line in run(
        "mpcat", "--format=jsonl", "--stacks", "--min-size=100001", "run.bin"
    ).stdout.splitlines():
        event = json.loads(line)
        names = [
            "cut" if frame["kind"] == "cut" else frame["function"]
            for frame in event["frames"]
            if "libc.so" not in (frame.get("module") or "")
        ]
        found.setdefault(event["size"], set()).add(tuple(names))
    return found


@pytest.mark.parametrize("compiler", ["cc", "clang"])
@pytest.mark.parametrize("flags", ["-O0", "-O2", "-Os", "-O3 -fstack-protector-all"])
def test_stacks_equal_those_of_a_build_with_tables_or_are_marked_as_cut(compiler, flags):
    whole = stacks_of(build("no_tables.c", *flags.split(), compiler=compiler))
    assert whole[100004] == {
        ("leaf", "never_returns", "never_returns_nor_is_named", *CALLERS, "_start")
    }
    if flags != "-O0":
        whole[100003] = {("leaf", "never_returns_nor_is_named", "cut")}
        whole[100004] = {("leaf", "never_returns", "never_returns_nor_is_named", "cut")}
    assert stacks_of(build("no_tables.c", *flags.split(), *NO_TABLES, compiler=compiler)) == whole
