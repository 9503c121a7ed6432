"""Totals of culled blocks give the right counts, although their sizes differ."""
import json
import re

import pytest
from harness import program, run
from hosts import CAPTURE, events, totals

SIZES = [17 + i // 100 % 47 if i % 100 else 100000 for i in range(1000000)]


def record(*options):
    return run("mprun", "-o", CAPTURE, "--min-lifetime=1h", *options, program("uneven_blocks"))


def test_sampled_counts_and_bytes_are_unbiased():
    # About 40,000 small blocks are sampled, so 4% is seven standard deviations.
    closing = record("--sample=1K").stderr
    said = int(re.search(r"([\d,]+) allocations", closing)[1].replace(",", ""))
    culled = events("culled")
    listed = sum(event["blocks"] * event["weight"] / event["size"] for event in culled)
    assert [said, listed, totals()["allocated_blocks"]] == [pytest.approx(len(SIZES), 0.04)] * 3
    assert totals()["allocated_bytes"] == pytest.approx(sum(SIZES), 0.01)


def test_the_histogram_has_each_block_under_its_own_size():
    record()
    report = json.loads(run("mpreport", "--format=json", CAPTURE).stdout)
    blocks = {row["up_to"]: row["blocks"] for row in report["sizes"]}
    assert blocks == {64: 990000, 262144: 10000}
