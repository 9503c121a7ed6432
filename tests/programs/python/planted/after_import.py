"""Imports take most of the run, and more memory than the leak. Only main() holds that."""
import sys

import flask  # noqa: F401
import numpy


def main(leaks):
    kept = []
    for step in range(5000):
        batch = numpy.full(200, step)
        if (batch * batch).sum() >= 0 and leaks:
            kept.append(batch)
    print(sum(map(sys.getsizeof, kept)))


main(sys.argv[1] == "1")
