"""Real servers under seeded traffic. Each function records one in the current directory."""
import contextlib
import http.client
import os
import random
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from harness import HANG_SECONDS, tool, wait_until
from pythons import PROGRAMS, SYSTEM, captures_in

SHOP = PROGRAMS / "planted" / "flask_shop.py"
VALUE = b"v" * 500


@contextlib.contextmanager
def redis_server(*options):
    """Gives a function that sends commands, and waits for their one-line replies."""
    # Debian's server is a link to this file, in a package that would also start a service.
    os.symlink(shutil.which("redis-check-rdb"), "redis-server")
    command = [tool("mprun"), "-qo", "run.mp", *options, "./redis-server", "--port", "0"]
    command += ["--save", "", "--unixsocket", "redis.sock", "--pidfile", "redis.pid"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            with socket.socket(socket.AF_UNIX) as client:
                client.settimeout(HANG_SECONDS)
                wait_until(lambda: client.connect_ex("redis.sock") == 0)
                replies = client.makefile("rb")

                def send(*commands):
                    client.sendall(b"".join(command + b"\r\n" for command in commands))
                    for _ in commands:
                        assert replies.readline()[:1] in b"+:"

                yield send
        finally:
            server.terminate()


def audit_entries(turn):
    return [b"HSET audit %d-%d %s" % (turn, i, VALUE) for i in range(4)]


def redis_cache(seed, leaks):
    """Keys are set, and all flushed now and then. The leak's strings have the same helper."""
    choose = random.Random(seed)
    period, keys = choose.randrange(50, 300), choose.randrange(2000, 20_000)
    with redis_server() as send:
        for turn in range(1000):
            sets = [b"SET %d %s" % (choose.randrange(keys), VALUE) for _ in range(60)]
            send(b"SELECT 1", *sets, *[b"FLUSHDB"] * (turn % period == 0))
            send(b"SELECT 0", *audit_entries(turn) * leaks)
    return captures_in(Path())


def redis_window(seed, leaks):
    """The capture begins once the keys are there: they are overwritten in turn, or at random."""
    choose = random.Random(seed)
    keys = choose.randrange(300, 900) * 100
    with redis_server("--paused", "--toggle-signal=URG") as send:
        for first in range(0, keys, 100):
            send(*(b"SET %d %s" % (key, VALUE) for key in range(first, first + 100)))
        os.kill(int(Path("redis.pid").read_text()), signal.SIGURG)
        for turn in range(1000):
            some = range(60 * turn, 60 * turn + 60)
            some = choose.sample(range(keys), 60) if seed % 2 else some
            sets = [b"SET %d %s" % (key % keys, VALUE) for key in some]
            send(*sets, *audit_entries(turn) * leaks)
    return captures_in(Path())


def gunicorn_shop(seed, leaks):
    """One to three workers, which import large modules in mid-run, and stop by either signal."""
    choose = random.Random(seed)
    pages, modules = choose.randrange(10, 60), ["asyncio", "unittest", "numpy"]
    imports = dict(zip(choose.sample(range(900), len(modules)), modules))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        command = [tool("mprun"), "-qo", "run.mp", "--", SYSTEM, "-B", "-m", "gunicorn"]
        command += [f"--workers={1 + seed % 3}", f"--bind=fd://{fd}", f"--timeout={HANG_SECONDS}"]
        command += ["--log-level=error", f"--pythonpath={SHOP.parent}", SHOP.stem]
        server = subprocess.Popen(command, pass_fds=[fd])
    with server:
        try:
            for turn in range(1200):
                query = f"pages={pages}" + "&audit=30" * leaks
                query += f"&module={imports[turn]}" if turn in imports else ""
                connection = http.client.HTTPConnection("127.0.0.1", port, timeout=HANG_SECONDS)
                connection.request("GET", f"/{choose.randrange(10_000)}?{query}")
                assert connection.getresponse().read() == b"ok"
                connection.close()
        finally:
            server.send_signal(choose.choice([signal.SIGINT, signal.SIGTERM]))
    return captures_in(Path())
