"""Totals gcov's line counts for each source directory, and fails below a percentage."""
import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path


def lines_run(objects: Path, directory: str) -> dict[str, dict[int, bool]]:
    """For each source file, whether each of its lines ran in any object."""
    notes = sorted(map(str, (objects / directory).rglob("*.gcno")))
    command = ["gcov", "--json-format", "--stdout", *notes]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    ran: dict[str, dict[int, bool]] = defaultdict(lambda: defaultdict(bool))
    for report in output.splitlines():
        for source in json.loads(report)["files"]:
            path = Path(source["file"])
            if path.is_relative_to(directory) and path.exists():
                for line in source["lines"]:
                    ran[str(path)][line["line_number"]] |= line["count"] > 0
    return ran


def is_covered(objects: Path, directory: str, least: float) -> bool:
    """Prints the lines that did not run, and the total."""
    covered = total = 0
    for name, lines in sorted(lines_run(objects, directory).items()):
        missed = sorted(number for number, ran in lines.items() if not ran)
        covered += len(lines) - len(missed)
        total += len(lines)
        if missed:
            print(f"{name}: not run: {' '.join(map(str, missed))}")
    percent = 100 * covered / max(total, 1)
    print(f"{directory}: {covered} of {total} lines ran, {percent:.1f}% (at least {least:g}% must)")
    return percent >= least


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", type=Path, help="the object tree of a --coverage build")
    parser.add_argument("percent", type=float, help="the least that passes")
    parser.add_argument("directories", nargs="+", help="the sources to count")
    given = parser.parse_args()
    verdicts = [is_covered(given.objects, name, given.percent) for name in given.directories]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
