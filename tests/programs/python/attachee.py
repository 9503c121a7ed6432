"""A running Python program to attach to. It keeps small objects at each line of its input."""
import ctypes
import sys
import threading

PR_SET_PTRACER, ANY = 0x59616D61, ctypes.c_ulong(-1)
kept = [None] * 800_000
places = iter(range(len(kept)))


def keep_objects():
    for number in range(200_000):
        kept[next(places)] = "%060d" % number  # planted


ctypes.CDLL(None).prctl(PR_SET_PTRACER, ANY, 0, 0, 0)
print("ready", flush=True)
for line in sys.stdin:
    if line == "thread\n":
        thread = threading.Thread(target=keep_objects)
        thread.start()
        thread.join()
    else:
        keep_objects()
    print("done", flush=True)
