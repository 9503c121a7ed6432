"""The preload library and mprun of another processor count exactly."""
import os
import shutil
from collections import Counter

import pytest
from emulation import EMULATOR, FOREIGN, execute
from harness import rows, run

PRELOADED = [*EMULATOR, "-E", f"LD_PRELOAD={FOREIGN}/lib/libmpcapture.so"]
FAMILIES = FOREIGN / "programs/families"
LOADER = FOREIGN / "programs/host_loader"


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


def load_libraries(directory, *scenario):
    environment = {**os.environ, "MP_OUTPUT": "run.bin"}
    status, _, said = execute(*PRELOADED, LOADER, *scenario, cwd=directory, env=environment)
    assert status == 0, said
    return sorted(directory.glob("*.bin"))


def test_a_hundred_libraries_come_and_go(tmp_path):
    for number in range(100):
        shutil.copy(FOREIGN / "programs/libhost_plugin.so", tmp_path / f"plugin{number}.so")
    found = rows(*load_libraries(tmp_path, "many_libraries"))
    assert sum(row["function"] == "plugin_one" for row in found) == 600


def test_the_hook_of_dlmopen_keeps_the_run_path(tmp_path):
    files = load_libraries(tmp_path, "apart", "dlmopen")
    assert "dlmopen" in run("mpcat", "--events=note", *files).stdout


def test_so_does_that_of_dlopen_and_a_library_that_binds_deeply_is_recorded(tmp_path):
    found = rows(*load_libraries(tmp_path, "apart", "RTLD_DEEPBIND"))
    assert sum(row["function"] == "plugin_one" for row in found) == 1


def test_a_library_that_is_loaded_late_records_and_puts_the_linkage_back(tmp_path):
    """All of attaching but the ptrace, which emulation lacks."""
    commands = "linkage leak MP_OUTPUT=run.bin leak thread saved one detach leak linkage".split()
    status, output, said = execute(
        *EMULATOR,
        *[FOREIGN / "programs/attachee", "serve", FOREIGN / "lib/libmpcapture.so"],
        input="\n".join([*commands, ""]).encode(),
        cwd=tmp_path,
        env={**os.environ, "PLUGINS": str(FOREIGN / "programs")},
    )
    before, after = [line for line in output.splitlines() if line.startswith(b"0x")]
    assert (status, said, after) == (0, b"", before)
    run("mpcheck", "--strict", "--heap", tmp_path / "run.bin")
    assert rows("--events=note", tmp_path / "run.bin") == []
    leaks = run("mpreport", "leaks", "--format=folded", tmp_path / "run.bin").stdout.splitlines()
    assert sum(int(leak.split()[-1]) for leak in leaks if ";leak_blocks " in leak) == 200 * 1001
    assert any(";plugin_one " in leak for leak in leaks)
    assert sum(row["size"] == "1003" for row in rows("--events=alloc", tmp_path / "run.bin")) == 100
    assert not any("saved_pointers" in leak for leak in leaks)
