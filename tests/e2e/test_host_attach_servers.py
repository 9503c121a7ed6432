"""Real servers under load lose no request to mprun -p."""
import os
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from attachees import attached, children_of
from harness import HANG_SECONDS, run, wait_until
from hosts import captures, events, needs_root
from pythons import PROGRAMS, SYSTEM
from tables import first_table
from test_python_gunicorn import SIZE, request

# Yama lets other users attach only to a process that has agreed to it.
pytestmark = needs_root
WORKERS = 3


def test_redis_under_its_benchmark():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])

    def ask(*words):
        return subprocess.run(["redis-cli", "-p", port, *words], capture_output=True, text=True)

    def sets():
        found = re.search(r"cmdstat_set:calls=(\d+)", ask("info", "commandstats").stdout)
        return int(found[1]) if found else 0

    # Debian's server is a link to this file, in a package that would also start a service.
    os.symlink(shutil.which("redis-check-rdb"), "redis-server")
    command = ["./redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    load = ["redis-benchmark", "-p", port, *"-q -c 10 -t set -r 1000000 -d 200 -n 20000 -l".split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: ask("ping").stdout == "PONG\n")
            with subprocess.Popen(
                load, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
            ) as client:
                try:
                    for cycle in range(4):
                        with attached(server.pid, output=f"c{cycle}.bin"):
                            before = sets()
                            wait_until(lambda: sets() > before + 2000)
                    # It would have ended at an error, or at a lost connection.
                    assert client.poll() is None
                finally:
                    client.kill()
                assert client.stderr.read() == b""
            assert "total_error_replies:0" in ask("info", "stats").stdout
        finally:
            server.terminate()
        assert server.wait(HANG_SECONDS) == 0
    for name in captures():
        run("mpcheck", "--strict", "--heap", name)
        assert first_table("leaks", name)[0].bytes > 1000 * 200


def test_gunicorn_under_load_with_its_workers():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        server = subprocess.Popen(
            [SYSTEM, "-B", "-m", "gunicorn", f"--workers={WORKERS}", f"--bind=fd://{fd}"]
            + [f"--timeout={HANG_SECONDS}", f"--pythonpath={PROGRAMS}", "leaky_app"],
            pass_fds=[fd],
        )
    answers, enough = [], Event()

    def keep_asking():
        while not enough.wait(0.005):
            answers.append(request(port))

    def await_answers():
        before = len(answers)
        wait_until(lambda: len(answers) > before + 50 or any(each.done() for each in clients))

    with ThreadPoolExecutor() as pool:
        try:
            clients = [pool.submit(keep_asking) for _ in range(2)]
            wait_until(lambda: len(set(answers)) == WORKERS)
            with attached(server.pid, "--no-children", output="master.bin"):
                await_answers()
            with attached(server.pid) as mprun:
                await_answers()
            await_answers()
            workers = children_of(server.pid)
        finally:
            enough.set()
            failures = [each.exception() for each in clients]
            server.terminate()
    assert server.wait(HANG_SECONDS) == 0 and failures == [None, None]
    assert set(answers) == set(workers) and f"and {WORKERS} more" in mprun.said
    assert [name for name in os.listdir() if name.startswith("master")] == ["master.bin"]
    assert {event["pid"] for event in events("end")} == {server.pid, *workers}
    top = first_table("leaks", *captures())[0]
    assert top.function == "application" and top.bytes > 45 * SIZE
