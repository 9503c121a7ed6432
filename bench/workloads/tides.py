"""tides.py MIB SECONDS: keeps giving back a part of a large mapping and writing it again."""
import mmap
import sys
import time

size, seconds = int(sys.argv[1]) << 20, float(sys.argv[2])
end = time.monotonic() + seconds
memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
part = size // 32
start = 0
while time.monotonic() < end:
    for offset in range(start, start + part, mmap.PAGESIZE):
        memory[offset] = 1
    time.sleep(0.02)
    start = (start + part) % size
    memory.madvise(mmap.MADV_DONTNEED, start, part)
    time.sleep(0.02)
