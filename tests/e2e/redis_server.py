"""A real redis under mprun, on a socket in the current directory."""
import contextlib
import os
import shutil
import socket
import subprocess

from harness import HANG_SECONDS, tool, wait_until


def redis(*words):
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(HANG_SECONDS)
        if client.connect_ex("redis.sock"):
            return None
        client.sendall(b"*%d\r\n" % len(words))
        client.sendall(b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words))
        return client.recv(4096)


@contextlib.contextmanager
def recorded_redis(*options, status=0):
    """Leaves run.bin."""
    # Debian's server is a link to this file, in a package that would also start a service.
    os.symlink(shutil.which("redis-check-rdb"), "redis-server")
    command = [tool("mprun"), "-qo", "run.bin", *options, "./redis-server"]
    command += ["--port", "0", "--save", "", "--unixsocket", "redis.sock"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        try:
            wait_until(lambda: redis(b"PING") or server.poll() is not None)
            yield
        finally:
            with contextlib.suppress(ConnectionError):
                redis(b"SHUTDOWN", b"NOSAVE")
        assert (server.stderr.read(), server.wait()) == (b"", status)
