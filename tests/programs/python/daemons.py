"""Exits while daemon threads allocate without the interpreter's lock."""
import ctypes
import sys
import threading

churn = ctypes.CDLL(sys.argv[1]).churn_forever
started = ctypes.c_int()


def work(depth):
    return work(depth - 1) if depth else churn(ctypes.byref(started))


for _ in range(3):
    threading.Thread(target=work, args=(300,), daemon=True).start()
while started.value < 3:
    threading.Event().wait(0.001)
print("done")
