"""Both readers say of each corpus file what its generator knows by construction."""
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from agreement import CASES, assert_mpcat_agrees, assert_mpcheck_agrees, assert_mprepair_agrees
from agreement import REFUSED, assert_holds_just, events_of, generate, healing, salvage, validity
from harness import ROOT, run

BREAKING = {case.rule: case for case in reversed(CASES.values()) if not case.healable}


def rules_in_the_spec():
    table = re.findall(
        r"^\| (\d+) \| `([a-z.-]+)` \| ([a-z ]+) \|", (ROOT / "spec/format.md").read_text(), re.M
    )
    assert [int(number) for number, _, _ in table] == list(range(1, len(table) + 1))
    return {(rule, verdict) for _, rule, verdict in table}


def test_every_rule_of_the_spec_has_a_file_with_its_verdict():
    covered = {(case.rule, case.verdict) for case in CASES.values() if case.rule}
    assert covered == rules_in_the_spec()


def test_every_type_of_the_spec_is_in_a_good_file():
    good = [case for case in CASES.values() if not case.rule]
    events = re.findall(r"^\| \d+ \| `([a-z-]+)` \|", (ROOT / "spec/events.md").read_text(), re.M)
    assert {event["event"] for case in good for event in case.events} == set(events)
    types = re.findall(r"^\| (\d+) \| [A-Z]+ \|", (ROOT / "spec/format.md").read_text(), re.M)
    segments = [segment for case in good for segment in validity.read(case.data).segments]
    written = {record.header.type for segment in segments for record in segment.records}
    assert types and written >= set(map(int, types))


def test_the_generator_writes_each_case_to_a_directory():
    subprocess.run([sys.executable, "-B", generate.__file__, "--expected", "seeds"], check=True)
    for name, case in CASES.items():
        assert Path(f"seeds/{name}.bin").read_bytes() == case.data
        assert json.loads(Path(f"seeds/{name}.json").read_text())["rule"] == case.rule


@pytest.mark.parametrize("name", CASES)
def test_the_second_reader_says_what_the_generator_does(name):
    case = CASES[name]
    file = validity.read(case.data)
    assert file.verdict == (case.verdict, case.rule, case.offset)
    assert validity.is_complete(file) == case.complete
    healed = healing.read(case.data)
    assert (healed.verdict.rule is None) == case.healable
    capture = salvage.gather([healed])
    assert events_of(capture) == case.events
    assert sorted(capture.missing) == case.missing


@pytest.mark.parametrize("name", CASES)
def test_the_tools_say_what_the_generator_does(name):
    case, path = CASES[name], Path(f"{name}.bin")
    path.write_bytes(case.data)
    assert assert_mpcheck_agrees(path) == (case.verdict, case.rule, case.offset)
    assert assert_mpcat_agrees(path) == case.events
    assert_mprepair_agrees(path)


@pytest.mark.parametrize("rule", BREAKING)
def test_a_merge_checks_what_a_quick_check_does_and_a_strict_one_everything(rule):
    case, output = BREAKING[rule], Path("out.bin")
    Path("in.bin").write_bytes(case.data)
    quick = run("mpcheck", "--quick", "in.bin", status=None).returncode
    merged = run("mpmerge", "in.bin", "-o", output, status=0 if quick == 1 else quick)
    assert bool(merged.stderr) == bool(quick) and output.exists() == (quick != REFUSED)
    if quick != 0:
        assert quick == REFUSED or validity.read(output.read_bytes()).verdict.verdict == "valid"
    else:
        assert validity.read(output.read_bytes()).verdict.rule == (
            None if rule == "index.entries" else rule
        )

    expected = {"unfinished": 1, "corrupt": 3}.get(case.verdict, REFUSED)
    for flag, status in ("--strict", expected), ("--compress=zlib", expected * (expected != 1)):
        output.unlink(missing_ok=True)
        assert "in.bin" in run("mpmerge", flag, "in.bin", "-o", output, status=status).stderr
        if status == REFUSED:
            assert not output.exists()
        else:
            assert_holds_just(output, "in.bin")
