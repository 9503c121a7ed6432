"""What a search for lost blocks costs, and how long it stops a running process."""
import os
import subprocess
import time

from commands import PROGRAMS, mp, under, under_mprun
from measure import Command, in_turn, output_of
from tables import heading, row

# For a quick trial.
SHRINK = int(os.environ.get("MP_BENCH_SHRINK", "1"))
OPTIONS: list[list[str]] = [["--no-find-lost"], [], ["--find-lost"]]


def tree(blocks: int, size: int, *words: str) -> Command:
    return Command([PROGRAMS / "tree", max(blocks // SHRINK, 1), size, *words])


def with_leak_sanitizer(work: Command) -> Command:
    library = output_of("g++", "-print-file-name=liblsan.so").strip()
    return Command(work.words, variables={"LD_PRELOAD": library, "LSAN_OPTIONS": "exitcode=0"})


def was_searched() -> str:
    ends = output_of(*mp("mpcat", "--events=search", "mp.bin").words)
    return "skipped" if "skipped" in ends else "made"


def search(rounds: int) -> None:
    heading(
        "Search at exit",
        "Added time, forced",
        "Added time, by default",
        "Run over LeakSanitizer's",
        "Over valgrind's",
    )
    for title, work in (
        ("One block", tree(1, 64)),
        ("100,000 blocks of 64 B", tree(100_000, 64)),
        ("3 million of 64 B", tree(3_000_000, 64)),
        ("250,000 of 4 KiB", tree(250_000, 4096)),
    ):
        lsan, valgrind, never, always, default = in_turn(
            rounds,
            with_leak_sanitizer(work),
            under(["valgrind", "--undef-value-errors=no"], work, ""),
            under_mprun(work, "-q", "--no-find-lost"),
            under_mprun(work, "-q", "--find-lost"),
            under_mprun(work, "-q"),
        )
        row(
            title,
            f"{always.wall - never.wall:.3f} s",
            f"{default.wall - never.wall:.3f} s, {was_searched()}",
            f"{always.wall / lsan.wall:.2f}x",
            f"{always.wall / valgrind.wall:.2f}x",
        )
    loop = f"for i in $(seq {1000 // SHRINK + 1}); do {PROGRAMS / 'tree'} 1 64; done"
    script = Command(["sh", "-c", loop])
    costs = in_turn(rounds, *(under_mprun(script, "-q", *option) for option in OPTIONS))
    heading("1,000 short processes", "By default", "Forced")
    row("Time over that with no search", *(f"{c.wall / costs[0].wall:.2f}x" for c in costs[1:]))


def pause_and_duration(work: Command, searches: int) -> tuple[float, float]:
    """The longest tick that the server saw, in milliseconds, and a search's mean time."""
    words = list(map(str, under_mprun(work, "-qf").words))
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) as server:
        assert server.stdout and server.stdout.readline() == "ready\n"
        began = time.perf_counter()
        for _ in range(searches):
            output_of(*mp("mprun", "--find-lost-in", server.pid).words)
        duration = (time.perf_counter() - began) / searches
        return float(server.communicate()[0]), duration


def search_pause(rounds: int) -> None:
    heading("Search of a running server", "Longest pause", "Whole search", "Pause over that")
    for title, blocks, size in (
        ("100,000 blocks of 64 B", 100_000, 64),
        ("1 GiB in blocks of 4 KiB", 2**18, 4096),
        ("4 GiB in blocks of 64 KiB", 2**16, 2**16),
    ):
        pause, duration = pause_and_duration(tree(blocks, size, "serve"), rounds)
        row(title, f"{pause:.1f} ms", f"{duration:.2f} s", f"{pause / 1000 / duration:.1%}")
