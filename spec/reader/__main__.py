"""Prints each file's verdict (check), or all that the files hold together (dump), as JSON Lines.

Exits with 0 if all files are valid, 1 if not, and 2 if one cannot be read.
"""
import argparse
import json
import signal
import sys
from pathlib import Path

from . import dump, healing, salvage, validity


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m spec.reader", description=__doc__)
    parser.add_argument("command", choices=["check", "dump"])
    parser.add_argument("paths", metavar="FILE", nargs="+", type=Path)
    arguments = parser.parse_args()
    try:
        stored = [path.read_bytes() for path in arguments.paths]
    except OSError as error:
        parser.error(str(error))
    files = [validity.read(data) for data in stored]
    healed = [healing.read(data) for data in stored]
    for path, file, after in zip(arguments.paths, files, healed):
        report = {"file": str(path), **file.verdict._asdict()}
        if arguments.command == "check":
            more = {"complete": validity.is_complete(file), "healable": not after.verdict.rule}
            print(json.dumps(report | more))
        elif file.verdict.rule:
            print(json.dumps(report), file=sys.stderr)
    if arguments.command == "dump":
        for line in dump.dump(salvage.gather(healed)):
            print(json.dumps(line))
    return int(any(file.verdict.rule for file in files))


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(main())
