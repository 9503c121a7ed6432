"""Two workers allocate, set their titles and are killed."""
import os
import signal

from setproctitle import setproctitle

for role, size in ("[mail] --password=" + "2retnuh"[::-1], 9_000_000), ("[search]", 5_000_000):
    if os.fork() == 0:
        kept = bytes(size)
        setproctitle(f"shop: worker {role}")
        os.kill(os.getpid(), signal.SIGKILL)
    os.wait()
