"""`growth` on real programs, with a leak and without."""
import pytest
from growth_servers import SHOP, gunicorn_shop, redis_cache, redis_window
from harness import run
from pythons import PROGRAMS, SYSTEM, record
from scripted import report

both = pytest.mark.parametrize("leaks", [False, True])


def rising_stacks(*captures):
    """The one that gained most comes first."""
    lines = run("mpreport", "growth", "--format=folded", *captures).stdout.splitlines()
    rows = [line.rsplit(" ", 2) for line in lines]
    return [row[0] for row in sorted(rows, key=lambda row: int(row[1]) - int(row[2]))]


def assert_only_the_audit_grows(captures, leaks):
    stacks = rising_stacks(*captures)
    assert bool(stacks) == leaks
    assert all("hsetCommand" in stack for stack in stacks)
    if leaks:
        growth = report("growth", *captures)["totals"]["growth_bytes"]
        assert growth == pytest.approx(4000 * 540, rel=0.25)


@both
def test_redis_leaks_through_the_helper_that_its_traffic_uses(leaks):
    assert_only_the_audit_grows(redis_cache(0, leaks), leaks)


@both
@pytest.mark.parametrize("seed", [0, 1], ids=["in_turn", "at_random"])
def test_redis_does_not_grow_by_overwriting_older_keys(seed, leaks):
    captures = redis_window(seed, leaks)
    assert_only_the_audit_grows(captures, leaks)
    totals = report("leaks", *captures)["totals"]
    assert totals["replaced_bytes"] > 0.7 * totals["leaked_bytes"]
    assert "replaced blocks from before the capture" in run("mpreport", "leaks", *captures).stdout


@both
def test_flask_under_gunicorn(leaks):
    captures = gunicorn_shop(1, leaks)
    stacks, totals = rising_stacks(*captures), report("growth", *captures)["totals"]
    assert totals["startup_bytes"] > 20 << 20
    assert bool(stacks) == leaks
    if leaks:
        assert all(f"{SHOP}:28)" in stack for stack in stacks)
        assert totals["growth_bytes"] == pytest.approx(1200 * 30 * 257, rel=0.3)


@both
def test_a_short_loop_after_a_large_import(tmp_path, leaks):
    source = PROGRAMS / "planted" / "after_import.py"
    done, captures = record(tmp_path, SYSTEM, source, int(leaks))
    rows = report("growth", *captures)["rows"]
    assert bool(rows) == leaks
    if leaks:
        assert (rows[0]["file"], rows[0]["line"]) == (str(source), 11)
        assert rows[0]["change"] == pytest.approx(int(done.stdout), rel=0.25)
