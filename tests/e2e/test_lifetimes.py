"""The view of how long blocks lived."""
from harness import run
from scripted import MINIMUM_LIFETIME, Script, report

CLASSES = "under_1ms", "under_100ms", "under_10s", "longer", "unfreed", "untimed"


def spread(*args):
    found = report("lifetimes", *args)
    rows = {row["function"]: [row[life] for life in CLASSES] for row in found["rows"]}
    totals = [found["totals"][f"{life}_bytes"] for life in CLASSES]
    assert totals == [sum(column) for column in zip(*rows.values())]
    assert sum(totals) == found["totals"]["allocated_bytes"]
    return rows


def test_each_block_of_a_site_is_in_the_class_of_its_lifetime():
    script = Script().alloc(5, 128, "main mixed").alloc(6, 1000, "main kept")
    for power, life in enumerate([0, 1, 99, 100, 9999, 10_000]):
        script.alloc(10, 2**power, "main mixed", until=10 + life)
    name = script.save("a.bin")
    assert spread(name) == {
        "mixed": [1, 6, 24, 32, 128, 0],
        "kept": [0, 0, 0, 0, 1000, 0],
    }
    assert spread(name, "--from=8ms", "--to=1s") == {"mixed": [1, 6, 8, 0, 48, 0]}
    assert "UNFREED" in run("mpreport", "lifetimes", name, env={"COLUMNS": "80"}).stdout


def test_culled_blocks_are_not_given_a_lifetime():
    script = Script(fields=[(MINIMUM_LIFETIME, 10**9)]).alloc(0, 7, "main work")
    script.add("culled", 5, 1, "main work", size=300, value=3)
    assert spread(script.save("a.bin")) == {"work": [0, 0, 0, 0, 7, 300]}


def test_mappings_have_no_lifetimes():
    name = Script().save("a.bin")
    assert "only blocks" in run("mpreport", "lifetimes", name, "--memory=file", status=2).stderr
