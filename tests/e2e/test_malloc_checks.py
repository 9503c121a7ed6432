"""glibc's heap checks work under mprun as they do alone, and the program is still recorded."""
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from builds import build, lives, preloading, profile
from harness import run

LIVES = [("malloc", 100001, "free"), ("calloc", 100002, "realloc"), ("realloc", 100003, None)]
CHECKING = [{"MALLOC_CHECK_": "3"}, {"GLIBC_TUNABLES": "glibc.malloc.check=3"}]
FILLING = [{"MALLOC_PERTURB_": "17"}, {"GLIBC_TUNABLES": "glibc.malloc.perturb=17"}]


def debugging(variables=None):
    return {**preloading("libc_malloc_debug.so.0"), **(variables or {})}


def checker(*flags):
    return build("malloc_checks.c", "-g", *flags)


@pytest.mark.parametrize("variables", CHECKING, ids=str)
def test_an_overrun_of_one_byte_is_caught(variables):
    done = run("mprun", "-q", checker(), "overrun", env=debugging(variables), status=None)
    assert "free(): invalid pointer" in done.stderr
    assert done.returncode in (-signal.SIGABRT, 128 + signal.SIGABRT)


@pytest.mark.parametrize("variables", CHECKING + FILLING, ids=str)
@pytest.mark.parametrize("options", [[], ["--sample=1K"]], ids=["all", "sampled"])
def test_blocks_look_as_they_do_alone_and_count_once(variables, options):
    assert profile(checker(), "look", options=options, env=debugging(variables)) == ""
    assert lives() == LIVES


def test_filling_needs_no_library():
    done = run("mprun", "-q", checker(), "look", env={**os.environ, **FILLING[0]})
    assert done.stdout.endswith(f"filled with {255 - 17}\n")


def test_mcheck_can_still_be_turned_on_in_main():
    done = run("mprun", "-qo", "run.bin", checker(), "mcheck", env=debugging())
    assert done.stdout == "mcheck: 3\n"
    assert lives() == LIVES


def test_so_can_the_library_that_does_it_at_the_start():
    done = run("mprun", "-q", checker("-lmcheck"), "overrun", env=debugging(), status=None)
    assert "memory clobbered past end of allocated block" in done.stderr


def test_mtrace_names_the_programs_own_calls():
    def logged(name):
        """Each line without the block's address."""
        return re.sub(r"(?<=[-+<>] )0x\w+", "", Path(name).read_text())

    program = checker()
    subprocess.run([program, "mtrace"], env=debugging({"MALLOC_TRACE": "alone"}), check=True)
    run("mprun", "-qo", "run.bin", program, "mtrace", env=debugging({"MALLOC_TRACE": "watched"}))
    assert logged("alone").count(program) == 5
    assert logged("watched") == logged("alone")
    assert lives() == LIVES
