"""Leaks objects below and above the largest size that Python pools: objects.py [pause]"""
import ctypes
import sys

SMALL, LARGE, COUNT = 333, 3333, 20_000


def small(size):
    return bytes(size)


def large(size):
    return bytes(size)


def brief(size):
    return bytes(size)


def leak(make, size):
    size -= sys.getsizeof(b"")
    for _ in range(COUNT):
        keep(make(size))
        brief(size)


keep = ctypes.pythonapi.Py_IncRef
keep.argtypes, keep.restype = [ctypes.py_object], None
if sys.argv[1:] == ["pause"]:
    leak(large, LARGE)
    ctypes.CDLL(None).mp_capture_start()
    leak(small, SMALL)
else:
    leak(small, SMALL)
    leak(large, LARGE)
