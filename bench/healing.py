"""What parity and healing cost, and how small zstd makes a capture."""
import os
import random
from pathlib import Path

import commands
from commands import mp, under_mprun
from measure import Command, in_turn, peak_mib_and_seconds, run_once
from tables import heading, row

# 1 GB at this many pairs. The variable is for trying the code out.
PAIRS = int(os.environ.get("MP_BENCH_PAIRS", 160_000_000))
HOLES, HOLE_SIZE = 100, 4096


def making_parity(rounds: int) -> None:
    heading("Making 3% of parity", "mp", "`par2 create`", "Our speed")
    run_once(under_mprun(commands.churn(1, PAIRS // 10), "-q", "--parity=0"))
    with_parity, without, peer = in_turn(
        rounds,
        mp("mpmerge", "mp.bin", "-o", "/dev/null"),
        mp("mpmerge", "mp.bin", "-o", "/dev/null", "--parity=0"),
        Command(["par2", "create", "-q", "-r3", "peer.par2", "mp.bin"], leaves="peer*"),
    )
    size = f"{os.path.getsize('mp.bin') / 1e6:.0f} MB"
    for title, mine, theirs in [
        (f"All of `mpmerge`, {size}, wall time", with_parity.wall, peer.wall),
        ("The same in CPU time", with_parity.cpu, peer.cpu),
        ("What parity adds to it, CPU time", max(with_parity.cpu - without.cpu, 1e-3), peer.cpu),
    ]:
        row(title, f"{mine:.3f} s", f"{theirs:.2f} s", f"{theirs / mine:.0f}x")


def punch_holes(name: str) -> None:
    dice, size = random.Random(1), os.path.getsize(name)
    with open(name, "r+b") as file:
        for _ in range(max(HOLES * PAIRS // 160_000_000, 1)):
            file.seek(dice.randrange(size // HOLE_SIZE) * HOLE_SIZE)
            file.write(bytes(HOLE_SIZE))
        os.fsync(file.fileno())


def parity(rounds: int) -> None:
    making_parity(rounds)
    run_once(under_mprun(commands.churn(1, PAIRS), "-q"))
    run_once(mp("mpmerge", "mp.bin", "--parity=0", "-o", "plain.bin", leaves="plain.bin"))
    size = f"{os.path.getsize('mp.bin') / 1e9:.2f} GB"
    heading(f"Wall time, {size}", "mp", "Against", "First turn", "Second turn", "Peak RSS")

    def compare(title: str, ours: Command, other_title: str, other: Command) -> None:
        # A virtual machine is slow to supply new pages. In its second turn the other command gets
        # those that its first output has just freed.
        mine, *theirs = (cost.wall for cost in in_turn(rounds, ours, other, other))
        memory = f"{peak_mib_and_seconds(ours)[0]:.0f} MiB"
        turns = (f"{wall:.2f} s, {mine / wall:.2f}x" for wall in theirs)
        row(title, f"{mine:.2f} s", other_title, *turns, memory)

    compare("`mpcheck`", mp("mpcheck", "mp.bin"), "no parity", mp("mpcheck", "plain.bin"))
    os.remove("plain.bin")
    punch_holes("mp.bin")
    # It fails unless every hole heals. The memory is that of the larger of its two processes.
    repairing = mp("mprepair", "--strict", "mp.bin", "-o", "out", leaves="out")
    copying = Command(["sh", "-c", "cp --reflink=never mp.bin out && sync out"], leaves="out")
    compare(f"`mprepair`, {HOLES} holes of 4 KiB", repairing, "`cp` and `sync`", copying)
    os.remove("out")


def zstd(rounds: int) -> None:
    heading("Size", "LZ4", "`mprun`, zstd", "`mpmerge`, zstd", "heaptrack", "Ratios to it")
    workloads = {
        "`cc1plus`": commands.compiling(),
        "`clang-tidy`": commands.CLANG_TIDY,
        "`cc1plus` on `instances.cc`": commands.compiling("instances.cc"),
    }
    for title, work in workloads.items():
        sizes = []
        for codec in "lz4", "zstd":
            run_once(under_mprun(work, "-q", "--no-children", f"--compress={codec}"))
            sizes.append(os.path.getsize("mp.bin"))
        run_once(mp("mpmerge", "mp.bin", "--compress=lz4", "-fo", "plain.bin"))
        run_once(mp("mpmerge", "plain.bin", "--compress=zstd", "-fo", "out"))
        run_once(commands.under_heaptrack(work))
        sizes += [Path("out").stat().st_size, commands.peer_capture().stat().st_size]
        ratios = f"{sizes[1] / sizes[3]:.2f}x, {sizes[2] / sizes[3]:.2f}x"
        row(title, *(f"{size / 1e6:.2f} MB" for size in sizes), ratios)
