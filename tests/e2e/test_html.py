"""The HTML report's file, as it is without a browser."""
import bisect
import json
import random
import re
from pathlib import Path

import pytest
from harness import run
from scripted import Script, report
from test_faults import outcome
from test_resident_report import PAGE, RESIDENT, RESTART, Scanned, rise_and_fall

VIEWS = {"peak": "peak", "leaked": "leaks", "allocated": "allocations", "temporary": "temporary"}


def page_data(*args):
    page = run("mpreport", *args, "--format=html", encoding="utf-8").stdout
    assert len(page.encode()) < 20_000_000
    return json.loads(re.search('id="data">([^<]*)</script>\n</body>\n</html>\n$', page)[1])


def whole_run(data, measure):
    (layer,) = (layer for layer in data["layers"] if layer["name"] == measure)
    levels = [level for level, _ in layer["levels"]]
    last = levels.index(max(levels)) if levels else len(layer["steps"]) + 255
    steps = zip(*(layer["steps"][member::5] for member in (2, 3, 4)))
    counted = [(size, blocks) for slice, size, blocks in steps if slice <= last]
    return sum(size for size, _ in counted), sum(n for _, n in counted) / data["oneBlock"]


@pytest.fixture
def capture():
    script, chance = Script(), random.Random(1)
    for time in range(0, 1000, 3):
        until = chance.choice([None, time, time + chance.randrange(300)])
        script.alloc(time, chance.randrange(1, 9999), f"main f{time % 7}", until=until)
    return script.save("a.bin")


@pytest.mark.parametrize(
    "options",
    ["", "--from=123ms --to=777ms", "--to=500ms", "--from=9s", "--function=f3", "--pid=9"],
)
def test_the_page_holds_the_totals_of_the_report_under_any_filter(capture, options):
    data, totals = page_data(capture, *options.split()), report(capture, *options.split())["totals"]
    for measure in VIEWS:
        assert whole_run(data, measure) == (totals[f"{measure}_bytes"], totals[f"{measure}_blocks"])


def test_every_view_gives_a_page_that_opens_on_its_measure(capture):
    views = {**VIEWS, "live": "live --at=5ms"}
    for measure, view in [*views.items(), ("peak", "tree"), ("allocated", "timeline")]:
        data = page_data(*view.split(), capture)
        assert data["measure"] == measure and whole_run(data, measure)[0] > 0


@pytest.mark.parametrize("options", ["", "--from=28ms", "--at=12ms"])
def test_the_page_holds_the_scan_that_the_resident_view_reports(options):
    command = "resident", rise_and_fall(), *options.split()
    expected = report(*command)["totals"]["resident_bytes"]
    assert whole_run(page_data(*command), "resident")[0] == expected > 0


@pytest.mark.parametrize("stacks, scans", [(10, 100), (3000, 50)])
def test_the_page_holds_a_scan_for_each_step_or_fewer_if_they_are_large(stacks, scans):
    script = Scanned().block(0, "big", 0, 100 * PAGE)
    for number in range(stacks):
        script.alloc(0, 1, f"f{number}")
    for time in range(100):
        step = {} if time else {"step": RESTART}
        script.scan(time, (RESIDENT, time, 1), rss=time + 1, **step)
    (layer,) = (
        each for each in page_data(script.save("a.bin"))["layers"] if each["name"] == "scans"
    )
    held = [slice for slice, (level, _) in enumerate(layer["levels"]) if level]
    assert len(held) == scans and held[-1] == 99
    steps = list(zip(layer["steps"][2::5], layer["steps"][3::5]))
    for last in held:
        assert sum(size for slice, size in steps if slice <= last) == (last + 1) * PAGE


def test_a_page_is_whole_or_absent_when_memory_runs_out_as_it_is_written():
    script = Script()
    for number in range(3):
        script.alloc(0, 1, [f"{number}{'x' * 8000}"])
    command = f"mpreport {script.save('a.bin')} --format=html -o out"

    def fail_at(number):
        Path("fired").unlink(missing_ok=True)
        result, _ = outcome(
            command, FAULT_KIND="allocation", FAULT_AT=str(number), FAULT_MARK="fired"
        )
        return result if Path("fired").exists() else None

    count = bisect.bisect(range(1 << 12), False, lo=1, key=lambda number: not fail_at(number))
    results = {fail_at(number) for number in range(count - 50, count)}
    assert (2, b"", None) in results and results <= {(2, b"", None), outcome(command)[0]}


def test_a_page_cannot_follow_a_growing_capture(capture):
    assert "--follow" in run("mpreport", capture, "--format=html", "--follow", status=2).stderr


def test_long_names_are_pruned_until_the_page_fits():
    files = []
    for pid in range(1, 5):
        script = Script(pid)
        for number in range(200):
            script.alloc(0, 1 + number**2, ["main", f"{pid}/{number}{'<' * 4000}"])
        files.append(script.save(f"{pid}.bin"))
    data = page_data(*files)
    assert data["pruned"] and 100 < len(data["frames"]) < 800
    assert whole_run(data, "leaked") == (4 * sum(1 + n**2 for n in range(200)), 800)
