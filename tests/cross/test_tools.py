"""The tools of another processor read and write the same bytes as the native ones."""
import pytest
from agreement import CASES
from emulation import EMULATOR, FOREIGN, execute
from harness import ROOT, program, run, tool

FROZEN = sorted((ROOT / "tests" / "corpus" / "frozen").glob("*.bin"))


def assert_same(name, *arguments):
    # A big-endian program cannot load this machine's locales, which choose how tables are drawn.
    plainly = "env", "LC_ALL=C"
    native = execute(*plainly, tool(name), *arguments)
    assert native[1], native
    assert execute(*plainly, *EMULATOR, FOREIGN / "bin" / name, *arguments) == native


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recorded")
    run("mprun", "-qo", "run.bin", program("families"), cwd=directory)
    return sorted(directory.glob("*.bin"))


@pytest.mark.parametrize("path", FROZEN, ids=lambda path: path.stem)
def test_a_frozen_file_reads_the_same(path):
    assert_same("mpcat", "--format=jsonl", "--events=all", path)
    assert_same("mpreport", "--format=json", path)


def test_every_file_of_the_corpus_gets_the_same_verdict(tmp_path):
    for name, case in CASES.items():
        (tmp_path / f"{name}.bin").write_bytes(case.data)
    assert_same("mpcheck", "--json", *sorted(tmp_path.glob("*.bin")))


def test_a_real_capture_reads_the_same(recorded):
    assert_same("mpcat", "--format=csv", *recorded)
    assert_same("mpreport", "leaks", *recorded)


@pytest.mark.parametrize("codec", ["lz4", "zlib", "none"])
def test_what_it_merges_reads_the_same_here(recorded, codec, tmp_path):
    merged = tmp_path / "merged.bin"
    merging = [FOREIGN / "bin/mpmerge", *recorded, f"--compress={codec}", "-o", merged]
    assert execute(*EMULATOR, *merging)[0] == 0
    run("mpcheck", "--strict", merged)
    assert run("mpcat", merged).stdout == run("mpcat", *recorded).stdout


def test_what_it_repairs_reads_the_same_here(recorded, tmp_path):
    damaged = bytearray(recorded[0].read_bytes())
    damaged[len(damaged) // 2] ^= 1
    (tmp_path / "damaged.bin").write_bytes(damaged[:-100])
    repairing = [FOREIGN / "bin/mprepair", "damaged.bin", "-o", "there.bin"]
    assert execute(*EMULATOR, *repairing, cwd=tmp_path)[0] == 0
    run("mprepair", "damaged.bin", "-o", "here.bin", cwd=tmp_path)
    there, here = (run("mpcat", tmp_path / name).stdout for name in ("there.bin", "here.bin"))
    assert there == here
