"""mlockall does for the program what it does without us, and locks none of our memory."""
import errno
import os

import pytest
from harness import program
from hosts import FIRST, SECOND, both_ways, count, execute, needs_root, recorded, stacks

USUAL_LIMIT = ["prlimit", f"--memlock={8 << 20}"]
WITHOUT_RIGHTS = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
AS_A_USER = [*USUAL_LIMIT, *WITHOUT_RIGHTS]

# A longer environment, and the loader's notes on one more library.
SLACK_KIB = 32


def assert_as_alone(way, around, *arguments, error=0):
    command = [program("host_locking"), *arguments]
    runs = [execute([*around, *line]) for line in (command, recorded(way, command))]
    assert [(done.returncode, done.stderr) for done in runs] == [(0, "")] * 2
    alone, watched = ([int(word) for word in done.stdout.split()] for done in runs)
    assert watched[:3] == alone[:3] and alone[0] == error
    assert abs(watched[3] - alone[3]) <= SLACK_KIB and (alone[3] > 1000) == (not error)
    assert count(FIRST) == 1 and ["main" in stack for stack in stacks(SECOND)] == [True]


@both_ways
@pytest.mark.parametrize("when", ["main", "early"])
@pytest.mark.parametrize("calls", ["c", "f", "cf", "co", "fo", "cfo", "cf c"])
def test_under_the_usual_limit(way, when, calls):
    assert_as_alone(way, AS_A_USER, when, *calls.split())


@needs_root
@pytest.mark.parametrize("calls", ["c", "cf", "cfo", "f c"])
def test_with_the_right_to_lock_anything(calls):
    assert_as_alone("mprun", USUAL_LIMIT, "large", *calls.split())


@pytest.mark.parametrize(
    "around, arguments, error",
    [
        (AS_A_USER, ["large", "cf"], errno.ENOMEM),
        (AS_A_USER, ["main", "o"], errno.EINVAL),
        (["prlimit", "--memlock=0", *WITHOUT_RIGHTS], ["main", "cf"], errno.EPERM),
    ],
    ids=["too large", "bad flags", "forbidden"],
)
def test_it_fails_where_it_fails_alone(around, arguments, error):
    assert_as_alone("mprun", around, *arguments, error=error)
