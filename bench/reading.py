"""The time and memory of the tools that read captures."""
from pathlib import Path

import commands
from commands import PROGRAMS, PYWORK, SQLITE, mp, under_mprun
from measure import Command, in_turn, peak_mib_and_seconds, run_once
from tables import heading, row

READERS = {
    "mpcheck": mp("mpcheck", "mp.bin"),
    "mprepair": mp("mprepair", "mp.bin", "-o", "out", leaves="out"),
    "mpmerge": mp("mpmerge", "mp.bin", "-o", "out", leaves="out"),
    "mpcat": mp("mpcat", "--format=csv", "mp.bin"),
    "mpreport": mp("mpreport", "mp.bin"),
}


def compare(rounds: int, title: str, ours: Command, peer_title: str, peer: Command) -> None:
    mine, theirs = (cost.wall for cost in in_turn(rounds, ours, peer))
    row(title, f"{mine:.4f} s", peer_title, f"{theirs:.4f} s", f"{theirs / mine:.2f}x")


def tools(rounds: int) -> None:
    heading("Wall time", "mp", "Peer", "Its time", "Our speed")
    run_once(under_mprun(SQLITE))
    run_once(commands.under_heaptrack(SQLITE))
    peer = Command(["heaptrack_print", commands.peer_capture()])
    compare(rounds, "`mpreport`, `rows.sql`", READERS["mpreport"], "`heaptrack_print`", peer)
    true = Command(["true"])
    compare(20 * rounds, "`mprun true`", under_mprun(true), "`true`", true)
    if not commands.has_memray():
        return
    run_once(under_mprun(PYWORK, "--stacks=python", "--python-objects"))
    run_once(commands.under_memray(commands.PYWORK, "--trace-python-allocators"))
    size = f"{commands.capture_facts()['events'] / 1e6:.1f} M events"
    for name, verb in (("mpreport", "stats"), ("mpcheck", "stats"), ("mpcat", "parse")):
        peer = commands.memray(verb, "peer.bin")
        compare(rounds, f"`{name}`, {size}", READERS[name], f"`memray {verb}`", peer)


def memory_and_time(command: Command) -> str:
    memory, wall = peak_mib_and_seconds(command)
    return f"{memory:.0f} MiB, {wall:.1f} s"


def scale(rounds: int) -> None:
    heading("Peak RSS and time", *(f"`{name}`" for name in READERS))
    for pairs in (20_000_000, 200_000_000):
        run_once(under_mprun(commands.churn(1, pairs), "-q"))
        facts, size = commands.capture_facts(), Path("mp.bin").stat().st_size
        title = f"{facts['events'] / 1e6:.0f} M events, {size / 1e9:.2f} GB"
        row(title, *map(memory_and_time, READERS.values()))

    heading("Wall time on the larger", "mp", "Peer", "Its time", "Our speed")
    quick, hashing = mp("mpcheck", "--quick", "mp.bin"), Command(["xxhsum", "-H3", "mp.bin"])
    compare(rounds, "`mpcheck --quick`", quick, "`xxhsum -H3`", hashing)
    copying = Command(["sh", "-c", "cp --reflink=never mp.bin out && sync out"], leaves="out")
    for name in ("mprepair", "mpmerge"):
        compare(rounds, f"`{name}`", READERS[name], "`cp` and `sync`", copying)
    bounds = [f"--from={facts['seconds'] * 0.5:.3f}", f"--to={facts['seconds'] * 0.501:.3f}"]
    part = mp("mpcat", "--format=csv", *bounds, "mp.bin")
    compare(1, "`mpcat`, 0.1% of the time", part, "all of it", READERS["mpcat"])


def against_heaptrack(rounds: int, title: str, work: Command) -> None:
    run_once(under_mprun(work, "-q"))
    run_once(commands.under_heaptrack(work))
    readers = READERS["mpreport"], Command(["heaptrack_print", commands.peer_capture()])
    mine, theirs = (cost.wall for cost in in_turn(rounds, *readers))
    my_mib, their_mib = (peak_mib_and_seconds(reader)[0] for reader in readers)
    costs = f"{my_mib:.0f} MiB, {mine:.2f} s", f"{their_mib:.0f} MiB, {theirs:.2f} s"
    row(title, *costs, f"{theirs / mine:.2f}x", f"{my_mib / their_mib:.2f}x")


def stacks(rounds: int) -> None:
    heading("Peak RSS and time", "`mpreport`", "`heaptrack_print`", "Our speed", "Our memory")
    against_heaptrack(rounds, "`cc1plus`", commands.compiling())
    against_heaptrack(rounds, "A million stacks", Command([PROGRAMS / "many_stacks", 20]))

    page = mp("mpreport", "--format=html", "-o", "out", "mp.bin", leaves="out")
    heading("Peak RSS and time", "`mpcheck`", "`mpcat`", "`mpreport`", "as HTML", "The page")
    costs = [memory_and_time(READERS[name]) for name in ("mpcheck", "mpcat", "mpreport")]
    costs.append(memory_and_time(page))
    row("A million stacks", *costs, f"{Path('out').stat().st_size / 1e6:.1f} MB")
