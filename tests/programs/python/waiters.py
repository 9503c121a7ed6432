"""Has pool.c work, beside idle threads. A comment gives the size that its line owns."""
import ctypes
import queue
import sys
import threading
import time

# A call through PyDLL keeps the interpreter's lock.
pool, locked = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])


def in_thread(function):
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    return thread


def work():
    pool.in_pool(100003)  # 100003


pool.start()
in_thread(queue.Queue().get)
in_thread(lambda: time.sleep(1000))
locked.in_pool(200001)
pool.in_pool(100001)  # 100001
pool.in_pool(100002)  # 100002
in_thread(work).join()
pool.in_parallel(100004)  # 100004
locked.in_parallel(100005)  # 100005
locked.in_pool(200002)
in_thread(lambda: pool.idle())
while not locked.count_idlers():
    time.sleep(0.001)
pool.in_pool(100006)  # 100006
