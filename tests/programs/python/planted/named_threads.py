"""Three named threads keep 3, 2 and 1 MB. A fourth has a name that UTF-8 cannot hold."""
import _thread
import threading
from concurrent.futures import ThreadPoolExecutor

kept = []


def keep(size):
    kept.append(bytes(size))


for name, size in ("importer of the größte catalogue", 3_000_000), ("é" * 99, 1_000_000):
    threading.Thread(target=keep, args=[size], name=name).start()
threading.Thread(target=keep, args=[1000], name="\udcff").start()
with ThreadPoolExecutor(1, "thumbnails") as pool:
    pool.submit(keep, 2_000_000)

# A thread that `threading` did not start has no name to read.
done = threading.Event()
_thread.start_new_thread(done.set, ())
done.wait()
