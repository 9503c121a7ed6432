"""mappings.py KIND: two lines fill a mapping that a third has made. Threads wait beside them."""
import ctypes
import itertools
import mmap
import os
import sys
import threading

MIB, ROW = 1 << 20, bytes(32)


def pinned(mapping):
    """The kernel may evict a file's pages at any time, unless `ulimit -l` lets us lock them."""
    start, on_fault = ctypes.byref(ctypes.c_char.from_buffer(mapping)), 1
    ctypes.CDLL(None).mlock2(start, ctypes.c_size_t(len(mapping)), on_fault)
    return mapping


def reserve(kind):
    if kind == "file":
        with open("data", "w+b") as file:
            file.truncate(400 * MIB)
            return pinned(mmap.mmap(file.fileno(), 0))
    flags = mmap.MAP_SHARED if kind == "shared" else mmap.MAP_PRIVATE
    return mmap.mmap(-1, 400 * MIB, flags)  # mapper


def load_index():
    sum(map(arena.write, itertools.repeat(ROW, 64 * MIB // len(ROW))))  # second


def load_rows():
    sum(map(arena.write, itertools.repeat(ROW, 192 * MIB // len(ROW))))  # planted


arena = reserve(sys.argv[1])
threading.Thread(target=threading.Event().wait, daemon=True).start()
load_index()
worker = threading.Thread(target=load_rows)
worker.start()
worker.join()
if "fork" in sys.argv:
    gate, closer = os.pipe()
    for _ in range(3):
        if not os.fork():
            os.close(closer)
            os._exit(sum(arena[: 256 * MIB : 4096]) + len(os.read(gate, 1)))
    os.close(closer)
    for _ in range(3):
        os.wait()
if "kill" in sys.argv:
    print("filled", flush=True)
    input()
