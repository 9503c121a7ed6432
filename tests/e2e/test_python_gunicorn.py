"""A pre-fork server's leak is found across its workers, though one of them is killed."""
import csv
import http.client
import io
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from harness import HANG_SECONDS, run, tool, wait_until
from pythons import PROGRAMS, SYSTEM, captures_in, events

WORKERS, SIZE = 5, 100_000
APP = PROGRAMS / "leaky_app.py"


def request(port):
    """The pid of the worker that answered."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=HANG_SECONDS)
    connection.request("GET", f"/?{SIZE}")
    pid = int(connection.getresponse().read())
    connection.close()
    return pid


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


def use_every_worker(port):
    """Stops each worker that has answered, so that another must."""
    answers = []
    try:
        for _ in range(WORKERS):
            answers.append(request(port))
            os.kill(answers[-1], signal.SIGSTOP)
            wait_until(lambda: is_stopped(answers[-1]))
    finally:
        for pid in answers:
            os.kill(pid, signal.SIGCONT)
    return answers


def test_the_leaking_line_comes_first_with_the_exact_bytes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        server = subprocess.Popen(
            [tool("mprun"), "-o", "run.mp", "--", SYSTEM, "-B", "-m", "gunicorn"]
            + [f"--workers={WORKERS}", f"--bind=fd://{fd}", f"--timeout={HANG_SECONDS}"]
            + [f"--pythonpath={PROGRAMS}", "leaky_app"],
            cwd=tmp_path,
            pass_fds=[fd],
        )
    try:
        answers = use_every_worker(port)
        answers += [request(port) for _ in range(100)]
        victim = answers[-1]
        os.kill(victim, signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{victim}"))
        # The replacement must be up before the end, or it would miss the signal to stop.
        answers += use_every_worker(port)
    finally:
        server.terminate()
        assert server.wait(HANG_SECONDS) == 0
    assert len(set(answers)) == WORKERS + 1

    captures = captures_in(tmp_path)
    merged = tmp_path / "merged.bin"
    run("mpmerge", "-o", merged, *captures)
    line = 1 + next(n for n, text in enumerate(APP.open()) if "# the leak" in text)
    for inputs in [captures, [merged]]:
        report = run("mpreport", "leaks", "--format=csv", *inputs).stdout
        top = next(csv.DictReader(io.StringIO(report)))
        assert (top["function"], top["file"], top["line"]) == ("application", str(APP), str(line))
        assert int(top["blocks"]) == len(answers)
        assert int(top["bytes"]) == len(answers) * sys.getsizeof(bytes(SIZE))
    [end] = events(captures, "--events=end", f"--pid={victim}")
    assert (end["kind"], end["code"]) == ("signal", signal.SIGKILL)
