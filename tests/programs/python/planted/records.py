"""A cache on a method keeps every instance: records.py COUNT [return|exit|INT|TERM|fork|window]

Prints how many bytes the planted line holds, by Python's own count."""
import ctypes
import functools
import os
import signal
import sys


class Order:
    __slots__ = ["items"]  # or before 3.11 the planted line would also make a dictionary

    def __init__(self, number):
        self.items = tuple(map(f"item {{}} of order {number}".format, range(30)))  # planted

    @functools.lru_cache(maxsize=None)
    def weigh(self):
        return sys.getsizeof(self.items) + len(self.items) * sys.getsizeof(self.items[15])


def take_orders():
    return sum(Order(number).weigh() for number in range(int(sys.argv[1])))


ending = sys.argv[2] if sys.argv[2:] else "return"
signal.signal(signal.SIGINT, signal.default_int_handler)
if ending == "window":
    take_orders()
    ctypes.CDLL(None).mp_capture_start()
held = take_orders()
if ending == "fork":
    # Each child frees what it inherited as it shuts down, and leaks as much again of its own.
    for _ in range(2):
        if os.fork() == 0:
            take_orders()
            sys.exit()
        os.wait()
    held *= 3
print(held, flush=True)
if ending == "exit":
    sys.exit(0)
if ending in ("INT", "TERM"):
    signal.raise_signal(signal.Signals["SIG" + ending])
