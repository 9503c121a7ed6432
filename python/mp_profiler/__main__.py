"""python -m mp_profiler COMMAND"""
from __future__ import annotations

import argparse
import sys

from . import _parquet


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m mp_profiler")
    # Each command's parser sets `run`, which takes the arguments and returns the exit status.
    _parquet.add_command(parser.add_subparsers(metavar="COMMAND", required=True))
    arguments = parser.parse_args()
    status: int = arguments.run(arguments)
    return status


if __name__ == "__main__":
    sys.exit(main())
