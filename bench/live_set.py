"""How the cost of a report grows with live blocks, forks and mappings."""
import shutil
from pathlib import Path

from commands import PROGRAMS, mp, under_mprun
from measure import Command, in_turn, peak_mib_and_seconds, run_once
from tables import heading, row

VIEWS: dict[str, list[str]] = {
    "Summary": [],
    "`leaks`": ["leaks"],
    "`--max-peak`": ["--max-peak=1T"],
}


def record_keep(mode: str, count: int, *options: str) -> list[Path]:
    """Gives the files, which stay until the next call with this count."""
    run_once(under_mprun(Command([PROGRAMS / "keep", mode, count]), "-q", *options))
    directory = Path(f"keep-{count}")
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    return [file.rename(directory / file.name) for file in sorted(Path().glob("mp*.bin"))]


def blocks(rounds: int) -> None:
    count = 30_000_000
    heading("The summary of 30 million live blocks", "Peak RSS", "Time", "Over 3 million's")
    cases: list[tuple[str, str, list[str], float]] = [
        ("Exact", "blocks", [], 1.0),
        ("Live at a fork", "forked", [], 1.0),
        ("Sampled: 86% of them", "blocks", ["--sample=8"], 0.86),
    ]
    for title, mode, options, recorded in cases:
        reports = [mp("mpreport", *record_keep(mode, n, *options)) for n in (count // 10, count)]
        small, large = (cost.wall for cost in in_turn(rounds, *reports))
        each = peak_mib_and_seconds(reports[1])[0] * 2**20 / (count * recorded)
        row(title, f"{each:.1f} B a block", f"{large:.1f} s", f"{large / small:.1f}x")


def forks(rounds: int) -> None:
    heading("Time, and over that of a tenth of the input", *VIEWS)
    for title, mode, count in (
        ("A chain of 2,000 forks", "chain", 2000),
        ("50,000 mappings with 500 children", "mappings", 500),
    ):
        captures = [record_keep(mode, n) for n in (count // 10, count)]
        cells = []
        for words in VIEWS.values():
            reports = [mp("mpreport", *words, *files) for files in captures]
            small, large = (cost.wall for cost in in_turn(rounds, *reports))
            cells.append(f"{large:.2f} s, {large / small:.1f}x")
        row(title, *cells)
