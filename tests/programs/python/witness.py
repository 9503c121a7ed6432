"""`free(malloc(here()))` allocates a size of its own, and prints Python's view of that stack."""
import ctypes
import itertools
import json
import os
import sys

FIRST_SIZE = 30_000_000

libc = ctypes.CDLL(None)
malloc, free = libc.malloc, libc.free
malloc.argtypes, malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
free.argtypes, free.restype = [ctypes.c_void_p], None
sizes = itertools.count(FIRST_SIZE)
log = os.open("expected.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def here():
    frame, frames = sys._getframe(1), []
    while frame:
        frames.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno or 0])
        frame = frame.f_back
    size = next(sizes)
    os.write(log, json.dumps([os.getpid(), size, frames]).encode() + b"\n")
    return size


def probe(*_):
    free(malloc(here()))
    return 0
