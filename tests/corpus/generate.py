#!/usr/bin/python3
"""Writes the corpus to a directory: NAME.bin for each case, and nothing else unless asked.

good-* files are valid, unsupported-* files need a later reader, and bad-* files are the rest.
"""
import argparse
import json
from pathlib import Path

import bad
import good
import protected


def cases():
    """Each case by its name."""
    found = {}
    for family in good.FAMILIES + bad.FAMILIES + protected.FAMILIES:
        for name, case in family():
            prefix = {"valid": "good", "unsupported": "unsupported"}.get(case.verdict, "bad")
            assert f"{prefix}-{name}" not in found, name
            found[f"{prefix}-{name}"] = case
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument(
        "--expected", action="store_true", help="also write what a reader must say, as NAME.json"
    )
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for name, case in cases().items():
        (arguments.directory / f"{name}.bin").write_bytes(case.data)
        if arguments.expected:
            expected = {key: value for key, value in vars(case).items() if key != "data"}
            (arguments.directory / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
