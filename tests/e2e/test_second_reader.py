"""The tools and the reader in spec/reader agree on real captures and on random damage."""
import os
from pathlib import Path

import pytest
from agreement import assert_mpcat_agrees, assert_mpcheck_agrees, assert_mprepair_agrees
from agreement import assert_holds_just, mutants
from harness import run

MUTANTS = int(os.environ.get("MP_MUTANTS", 300))


def test_the_capture_that_is_mutated_is_valid():
    Path("original.bin").write_bytes(mutants.original())
    assert assert_mpcheck_agrees("original.bin").verdict == "valid"
    assert assert_mpcat_agrees("original.bin")


@pytest.mark.parametrize("seed", range(MUTANTS))
def test_both_readers_make_the_same_of_a_mutant(seed):
    Path("mutant.bin").write_bytes(mutants.mutant(seed))
    assert_mpcheck_agrees("mutant.bin")
    assert_mpcat_agrees("mutant.bin")
    assert_mprepair_agrees("mutant.bin")


@pytest.mark.parametrize("seed", range(MUTANTS // 5))
def test_both_readers_make_the_same_of_two_damaged_copies(seed):
    copies = [Path("a.bin"), Path("b.bin")]
    for number, path in enumerate(copies):
        path.write_bytes(mutants.mutant(f"{seed}.{number}", forgeries=False))
    events = assert_mpcat_agrees(*copies)
    status = run("mpmerge", *copies, "-o", "merged.bin", status=None).returncode
    if events or status == 0:
        assert_holds_just("merged.bin", *copies)
