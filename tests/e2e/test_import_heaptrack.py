"""An import agrees with heaptrack_print, on captures that heaptrack makes here."""
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import HANG_SECONDS, ROOT, program, run
from imports import assert_sound, events, report

pytestmark = pytest.mark.skipif(not shutil.which("heaptrack"), reason="heaptrack is not installed")


def output_of(*command):
    return subprocess.run(command, capture_output=True, check=True, timeout=HANG_SECONDS).stdout


def printed(path, cost):
    """The text of heaptrack_print, and its exact costs by stack."""
    flags = ["--disable-builtin-suppressions", "--disable-embedded-suppressions", "-t0", "-m0"]
    flags += ["--flamegraph-cost-type", cost, "-F", "stacks", "-H", "sizes"]
    text = output_of("heaptrack_print", *flags, path).decode()
    costs = Counter()
    for line in Path("stacks").read_text().splitlines():
        stack, amount = line.rsplit(" ", 1)
        costs[stack] += int(amount)
    return text, costs


@pytest.mark.parametrize("command", [["churn", "2", "3000"], ["peaks"]], ids=lambda c: c[0])
def test_counts_bytes_peak_and_sites_agree_with_heaptrack_print(command):
    output_of("heaptrack", "-o", "capture", program(command[0]), *command[1:])
    (path,) = Path().glob("capture.*")
    assert run("mpimport", path, "-o", "out.bin").stderr == ""
    assert_sound()

    assert " s; end not recorded" in run("mpreport", "out.bin").stdout  # and no date
    totals = report("out.bin")["totals"]
    text, counts = printed(path, "allocations")
    assert totals["allocated_blocks"] == sum(counts.values()) > 5
    assert totals["peak_bytes"] == sum(printed(path, "peak")[1].values())
    assert totals["leaked_bytes"] == sum(printed(path, "leaked")[1].values())

    allocs = events("--stacks", "out.bin", kinds="alloc")
    sizes = dict(map(int, line.split()) for line in Path("sizes").read_text().splitlines())
    assert Counter(e["size"] for e in allocs) == sizes
    assert totals["allocated_bytes"] == sum(size * count for size, count in sizes.items())

    stacks = Counter(e["stack"] for e in allocs)
    sites = {(stacks[e["stack"]], e["frames"][0]["function"]) for e in allocs}
    pattern = r"^(\d+) calls to allocation functions with .* from:?\n +(.*)"
    top = {(int(count), name) for count, name in re.findall(pattern, text, re.M)}
    named = {site for site in top if not site[1].startswith("0x")}
    assert named and named <= sites and max(top)[0] == max(sites)[0]


def captures_of(binary):
    """Records it with both tools, into imported.bin and own.bin. Gives heaptrack's file."""
    output_of("heaptrack", "-o", "capture", binary)
    (path,) = Path().glob("capture.*")
    run("mpimport", path, "-o", "imported.bin")
    run("mprun", "-q", "-o", "own.bin", binary)
    return path


def blamed(capture, view="allocations"):
    """Blocks by function, but for the pool that heaptrack's own libstdc++ allocates."""
    blocks = Counter()
    for row in report(view, "--top=100", capture)["rows"]:
        if "libstdc++" not in f"{row['module']}{row['file']}":
            blocks[row["function"]] += row["blocks"]
    return blocks


@pytest.mark.parametrize("debug_information", [True, False])
def test_cxx_functions_are_blamed_as_in_our_own_capture(debug_information):
    binary = shutil.copy(program("errands"), "./errands")
    if not debug_information:
        output_of("strip", "--strip-debug", binary)
    captures_of(binary)
    imported = blamed("imported.bin")
    assert imported == blamed("own.bin")
    assert imported["shop::stock<long>"] == imported["shop::Cart::operator()"] == 1
    assert imported["shop::scratch"] == 300

    run("mpmerge", "imported.bin", "--redact", "-o", "redacted.bin")
    aliased = [n for name, n in blamed("redacted.bin").items() if name.startswith("function-")]
    assert sorted(aliased) == sorted(imported.values())


def test_temporary_blocks_are_those_of_heaptrack_print():
    path = captures_of(program("errands"))
    # heaptrack_print mistakes its very first block for a temporary one if it is freed after any
    # other. That block is the pool of libstdc++, which is allocated before main.
    costs = printed(path, "temporary")[1]
    theirs = sum(count for stack, count in costs.items() if re.search(r"(^|;)main\b", stack))
    imported = blamed("imported.bin", "temporary")
    assert imported.total() == theirs and imported == blamed("own.bin", "temporary")
    assert imported["shop::scratch"] == 300
    assert imported["shop::overlap"] == imported["shop::twins"] == 0


def test_rust_functions_are_blamed_by_their_demangled_names():
    source = ROOT / "tests" / "programs" / "symbols" / "crate.rs"
    output_of("rustc", "-O", "--crate-name=shop", source, "-o", "shop")
    captures_of("./shop")
    assert blamed("imported.bin")["shop::shelf::fill"] == 1
    listed = events("--stacks", "imported.bin", kinds="alloc")
    names = {frame["function"] for event in listed for frame in event["frames"]}
    assert not [name for name in names if re.search(r"\$|^_R|^_ZN|::h[0-9a-f]{16}", name)]
