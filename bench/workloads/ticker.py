"""As ticker.c, with one thread, in Python."""
import ctypes
import os
import select
import time

PR_SET_PTRACER, ANY = 0x59616D61, ctypes.c_ulong(-1)

ctypes.CDLL(None).prctl(PR_SET_PTRACER, ANY, 0, 0, 0)
longest, before = 0.0, time.monotonic()
while True:
    block = bytes(1000)
    is_asked = select.select([0], [], [], 0.0005)[0]
    now = time.monotonic()
    longest, before = max(longest, now - before), now
    if is_asked and not os.read(0, 1):
        break
    if is_asked:
        print(f"{1000 * longest:.1f}", flush=True)
        longest = 0.0
