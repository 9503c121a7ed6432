"""Totals gcov's line counts for one source directory, and fails below a percentage."""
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", type=Path, help="the object tree of a --coverage build")
    parser.add_argument("directory", help="the sources to count")
    parser.add_argument("percent", type=float, help="the least that passes")
    arguments = parser.parse_args()

    covered = total = 0
    for name, lines in sorted(lines_run(arguments.objects, arguments.directory).items()):
        missed = sorted(number for number, ran in lines.items() if not ran)
        covered += len(lines) - len(missed)
        total += len(lines)
        if missed:
            print(f"{name}: not run: {' '.join(map(str, missed))}")
    percent = 100 * covered / max(total, 1)
    print(f"{arguments.directory}: {covered} of {total} lines ran, {percent:.1f}%", end="")
    print(f" (at least {arguments.percent:g}% must)")
    return 0 if percent >= arguments.percent else 1


if __name__ == "__main__":
    sys.exit(main())
