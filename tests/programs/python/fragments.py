"""Keeps a few objects among many that it frees, or makes them beforehand. Prints its anonymous RSS
in bytes before and after malloc_trim."""
import ctypes
import re
import sys

COUNT, EVERY = 200_000, int(sys.argv[1])
libc = ctypes.CDLL(None)


def anonymous_rss():
    with open("/proc/self/smaps_rollup") as file:
        return int(re.search(r"Anonymous: +(\d+)", file.read())[1]) * 1024


def survivor(number):
    return b"%100d" % number


def load(apart):
    kept = [survivor(i) for i in range(0, COUNT, EVERY)] if apart else []
    rows = []
    for i in range(COUNT):
        rows.append(b"%100d" % i)
        if not apart and i % EVERY == 0:
            kept.append(survivor(i))
    return kept


kept = load("apart" in sys.argv)
libc.mp_capture_mark(b"freed")
before = anonymous_rss()
libc.malloc_trim(0)
print(before, anonymous_rss(), 0)
