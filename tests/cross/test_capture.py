"""The preload library and mprun of another processor count exactly."""
import os
from collections import Counter

import pytest
from emulation import EMULATOR, FOREIGN, execute
from harness import rows, run

PRELOADED = [*EMULATOR, "-E", f"LD_PRELOAD={FOREIGN}/lib/libmpcapture.so"]
FAMILIES = FOREIGN / "programs/families"


@pytest.mark.parametrize("keeper", [False, True], ids=["preloaded", "mprun"])
def test_threads_and_forks_count_exactly_with_whole_stacks(keeper, tmp_path):
    # The kernel cannot run the program itself, so mprun starts a second emulator.
    mprun = [*EMULATOR, FOREIGN / "bin/mprun", "--"] if keeper else []
    environment = {**os.environ, "MP_OUTPUT": "run.bin"}
    status, _, said = execute(*mprun, *PRELOADED, FAMILIES, cwd=tmp_path, env=environment)
    assert status == 0 and (b"wrote run.bin and 2 more" in said) == keeper, said
    files = sorted(tmp_path.iterdir())
    run("mpcheck", "--strict", *files)

    live, taken = set(), Counter()
    for row in rows(*files):
        if row["event"] == "alloc" and row["size"] == "1001":
            assert row["function"] == "take_block"
            taken[row["pid"], row["tid"]] += 1
            live.add((row["pid"], row["address"]))
        elif row["event"] == "free":
            live.discard((row["pid"], row["address"]))
    assert list(taken.values()) == [5000] * 6 and len(live) == 6 * 50

    stacks = run("mpreport", "leaks", "--format=folded", *files).stdout.splitlines()
    leaks = [stack for stack in stacks if ";work;take_block " in stack]
    assert sum(int(leak.split()[-1]) for leak in leaks) == 6 * 50 * 1001
    assert any(leak.startswith("_start;") and ";main;" in leak for leak in leaks), leaks
    assert not any("cut" in leak for leak in leaks)
