"""The lanes, definitions, output and drain are clean under ThreadSanitizer."""
import pytest
from harness import BUILD, run
from hosts import FIRST, SECOND, captures, count, execute, recorded

RACES = BUILD / "tests" / "races"


@pytest.mark.skipif(not RACES.exists(), reason="needs the plain build's tests/races")
@pytest.mark.parametrize(
    "way, scenario, settings",
    [
        ("mprun", "steady", {}),
        ("preload", "steady", {}),
        ("mprun", "steady", {"rotate": "100K"}),
        ("mprun", "windows", {}),
        ("mprun", "steady", {"sample": "16K", "min_lifetime": "1us"}),
    ],
)
def test_many_threads_race_for_nothing(way, scenario, settings):
    # The library is linked in. Older sanitizers need addresses that are not randomised.
    command = ["env", "-u", "LD_PRELOAD", "setarch", "-R", str(RACES), scenario]
    done = execute(recorded(way, command, only="races", **settings))
    assert done.returncode == 0 and "ThreadSanitizer" not in done.stderr, done.stderr
    run("mpcheck", "--strict", "--heap", *captures())
    if scenario == "steady" and "sample" not in settings:
        assert count(FIRST) == count(SECOND) == int(done.stdout)
    assert (len(captures()) > 1) == (scenario == "windows" or "rotate" in settings)
