"""Keeps a few objects among many that it frees, or makes them beforehand, or in a child. Prints its
anonymous RSS in bytes before and after malloc_trim, or the code in $TRIM."""
import ctypes
import os
import pickle
import re
import sys

COUNT, WIDTH = (20_000, 2000) if "large" in sys.argv else (200_000, 100)
EVERY = int(sys.argv[1])
libc = ctypes.CDLL(None)


def anonymous_rss():
    with open("/proc/self/smaps_rollup") as file:
        return int(re.search(r"Anonymous: +(\d+)", file.read())[1]) * 1024


def survivor(number):
    return b"%*d" % (WIDTH, number)


def load(apart):
    kept = [survivor(i) for i in range(0, COUNT, EVERY)] if apart else []
    rows = []
    for i in range(COUNT):
        rows.append(b"%*d" % (WIDTH, i))
        if not apart and i % EVERY == 0:
            kept.append(survivor(i))
    return kept


def load_in_child():
    reading, writing = os.pipe()
    if os.fork() == 0:
        with open(writing, "wb") as pipe:
            pickle.dump(load(False), pipe)
        os._exit(0)
    with open(reading, "rb") as pipe:
        kept = pickle.load(pipe)
    os.wait()
    return kept


kept = load_in_child() if "child" in sys.argv else load("apart" in sys.argv)
libc.mp_capture_mark(b"freed")
before = anonymous_rss()
exec(os.environ.get("TRIM", "libc.malloc_trim(0)"))
print(before, anonymous_rss(), 0)
