"""The tools and the reader in spec/reader agree on real captures and on random damage."""
import os
from pathlib import Path

import pytest
from agreement import assert_mpcat_agrees, assert_mpcheck_agrees, assert_mprepair_agrees
from agreement import mutants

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
