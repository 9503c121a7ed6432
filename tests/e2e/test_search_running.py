"""A process that runs on is searched, when asked, and cannot tell."""
import json
import os
import signal
import socket
import struct
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from harness import program, run, state_of, tool, wait_until
from hosts import assert_whole, await_sealed, captures, dialogue, endings, events
from hosts import need_namespaces, needs_root, recorded, unharmed
from searches import INDIRECT, LOST, NO_PTRACE, allocator, only_search, reasons, searches
from test_out_of_memory import cgroup_mounts

SERVER = program("search_server")
ONE_LIST = {LOST: 1, INDIRECT: 1}
# A loaded machine may take any time.
PATIENT = "60s"
NOBODY = 65534
# Their search takes long, and more memory than an unforced one may have.
MANY = "3000000"


def children(pid, name):
    found = []
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        try:
            found += [int(child)] * (Path(f"/proc/{child}/comm").read_text() == name + "\n")
        except OSError:
            pass
    return found


@contextmanager
def serving(*scenario, around=(), inside=(), **settings):
    """Gives the dialogue, which also has the server's pid, and checks that the server ends well."""
    command = recorded("mprun", [*inside, SERVER, *scenario], **{"max_pause": PATIENT, **settings})
    with dialogue([*around, *command]) as server:
        server.reach("ready")
        (parent,) = children(server.process.pid, "unshare") if inside else [server.process.pid]
        (server.pid,) = children(parent, "search_server")
        yield server
        assert server.finish() == (0, "", "")


def lose_more(server):
    server.resume()
    server.reach("done")


def ask(server, *options, status=0):
    return run("mprun", "--find-lost-in", server.pid, *options, status=status).stderr


def test_a_server_is_searched_from_outside_as_often_as_asked():
    with serving("serve") as server:
        said = ask(server)
        assert "stood still for" in said and "next: mpreport lost c" in said
        assert only_search().lost() == ONE_LIST and not only_search().last
        lose_more(server)
        assert run("mprun", "-q", "--find-lost-in", server.process.pid).stderr == ""
    assert [search.lost()[LOST] for search in searches()] == [1, 2, 2]
    assert_whole()


def test_a_server_whose_threads_come_and_go_is_searched_every_time():
    with serving("relaying") as server:
        for _ in range(10):
            ask(server)
        assert [search.lost() for search in searches()] == [ONE_LIST] * 10


def test_pages_that_a_fork_shares_are_not_copied_by_a_search():
    with serving("sharing", "dontfork") as server:
        (server.pid,) = children(server.pid, "search_server")
        ask(server)
        sums = Path(f"/proc/{server.pid}/smaps_rollup").read_text()
        assert int(sums.split("Shared_Dirty:")[1].split()[0]) >= 64 << 10


@pytest.mark.parametrize("call", ["epoll_wait", "epoll_pwait", "poll", "ppoll"])
def test_calls_that_wait_go_on_waiting(call):
    with serving("waiting", call) as server:
        ask(server)
        ask(server)
        assert [search.lost() for search in searches()] == [ONE_LIST] * 2


@pytest.mark.parametrize("library", ["", "libjemalloc.so.2"])
def test_busy_threads_lose_nothing_and_compute_the_same(library):
    with serving("busy", around=allocator(library)) as server:
        for _ in range(10):
            ask(server)
    assert [search.lost() for search in searches()] == [ONE_LIST] * 11


@pytest.mark.parametrize("container", [False, True])
def test_the_server_runs_on_while_its_copy_is_read(container):
    def open_files(pid):
        with suppress(OSError):
            return [os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()]

    inside = need_namespaces("--pid", "--fork", "--mount-proc") if container else []
    with serving("large", inside=inside, only="search_server") as server:
        with subprocess.Popen([tool("mprun"), "-q", f"--find-lost-in={server.pid}"]) as asker:
            wait_until(lambda: children(server.process.pid, "mp-search"))
            (searcher,) = children(server.process.pid, "mp-search")
            # Its replay opens the capture a second time.
            wait_until(lambda: (open_files(searcher) or []).count(os.path.abspath("c.bin")) > 1)
            os.kill(searcher, signal.SIGSTOP)
            lose_more(server)
            os.kill(searcher, signal.SIGCONT)
        assert asker.returncode == 0 and len(events("unreached")) == 2


@pytest.mark.parametrize("scenario", [["unforkable"], ["uncopied", "wipe"], ["uncopied", "omit"]])
def test_what_a_copy_would_not_do_for_is_searched_in_place(scenario):
    with serving(*scenario) as server:
        ask(server)
        assert only_search().lost() == ONE_LIST


def test_a_search_that_would_pause_too_long_is_given_up():
    with serving("serve") as server:
        assert "--max-pause" in ask(server, "--max-pause=1us", status=125)
        lose_more(server)
    assert reasons() == ["long-pause", None]


def test_no_copy_is_made_in_a_cgroup_that_is_nearly_full():
    """Files stand in for the cgroup's. What counts is the memory that is not just a cache."""
    mounts = cgroup_mounts()
    if not mounts:
        pytest.skip("no cgroup of version 1 or 2 on this machine")
    old = 1 in mounts
    top, _ = mounts[1 if old else 2]
    limit, usage = ("limit_in_bytes", "usage_in_bytes") if old else ("max", "current")
    script = "".join(f"mount -t tmpfs none {at}; mkdir -p {own}; " for at, own in mounts.values())
    script += f"echo {1 << 30} >{mounts[1 if old else 2][1]}/memory.{limit}; "
    script += f"echo {1 << 30} | tee {top}/memory.{limit} >{top}/memory.{usage}; "
    script += f'ln -s "$PWD/stat" {top}/memory.stat; exec "$@"'
    with serving(
        "serve", around=[*need_namespaces("--mount"), "sh", "-ec", script, "sh"]
    ) as server:
        assert "too little memory" in ask(server, status=125)
        Path("stat").write_text(f"cache 1\n{'total_' * old}inactive_file {1 << 29}\n")
        ask(server)
    assert reasons() == ["no-memory", None, None]


def test_the_searchers_death_at_any_step_does_no_harm():
    with serving("busy") as server:
        for step in range(30):
            ask(server, f"--max-pause={300 + step * step * 10}us", status=None)
        ask(server)
    assert "long-pause" in reasons() and searches()[-1].lost() == ONE_LIST


def test_without_ptrace_one_thread_searches_itself_and_several_say_so():
    with serving("ticking", around=NO_PTRACE) as server:
        ask(server)
        assert only_search().lost() == ONE_LIST
    with serving("waiting", "poll", around=NO_PTRACE, force=True) as server:
        assert "ptrace" in ask(server, status=125)
    assert reasons() == ["threads", None]


def test_a_stopped_process_stays_stopped():
    with serving("serve") as server:
        os.kill(server.pid, signal.SIGSTOP)
        wait_until(lambda: state_of(server.pid) == "T")
        ask(server)
        wait_until(lambda: state_of(server.pid) == "T")
        os.kill(server.pid, signal.SIGCONT)


def test_earlier_files_of_a_rotation_are_part_of_the_search():
    with serving("ticking", rotate="20ms") as server:
        wait_until(lambda: len(captures()) > 2)
        ask(server)
    assert [search.lost() for search in searches()] == [ONE_LIST] * 2


def test_a_server_whose_file_keeps_only_its_last_moments_is_searched():
    with serving("ticking", keep="100ms") as server:
        ask(server)
        wait_until(lambda: any(gap["kind"] == "compacted" for gap in events("gap")))
        ask(server)
    assert reasons()[-2:] == [None, None]
    totals = json.loads(run("mpreport", "lost", "--format=json", "c.bin").stdout)["totals"]
    assert (totals["lost_bytes"], totals["indirect_bytes"]) == (LOST + INDIRECT, INDIRECT)


@pytest.mark.parametrize("around", [[], NO_PTRACE])
def test_marks_are_searched_if_asked(around):
    unharmed("mprun", [SERVER, "marks"], around=around)
    assert reasons() == [None]
    unharmed(
        "mprun", [SERVER, "marks"], around=around, force=True, find_lost=True, max_pause=PATIENT
    )
    found = [(search.last, search.lost()[LOST], search.lost()[INDIRECT]) for search in searches()]
    assert found == [(False, 1, 0), (False, 2, 2), (True, 3, 6)]


def test_each_window_ends_with_a_search_in_which_older_blocks_are_roots():
    unharmed("mprun", [SERVER, "windows"], paused=True, find_lost=True, max_pause=PATIENT)
    found = [(search.last, search.cautious, search.lost()) for search in searches()]
    assert found == [(True, True, ONE_LIST), (True, True, {LOST: 1, INDIRECT: 2})]
    assert endings() == [("stop", 0)] * 2


@pytest.mark.parametrize("scenario", ["serve", "ticking"])
def test_a_timed_window_ends_with_a_search_whether_idle_or_busy(scenario):
    with serving(scenario, duration="1500ms", find_lost=True):
        await_sealed()
    assert only_search().last and only_search().lost() == ONE_LIST
    assert endings() == [("stop", 0)]


def test_a_window_that_a_signal_ends_is_searched():
    with serving("serve", toggle_signal="USR1", find_lost=True) as server:
        os.kill(server.pid, signal.SIGUSR1)
        await_sealed()
    assert only_search().last and only_search().lost() == ONE_LIST


def test_what_was_in_epoll_at_the_moment_of_the_copy_counts():
    with serving("polling", no_find_lost=True) as server:
        for _ in range(3):
            ask(server)
    assert [search.lost() for search in searches()[:3]] == [ONE_LIST] * 3


def is_held(pid):
    """Whether the process's second thread is stopped by ptrace, or in the handler of signal 33."""
    (tid,) = set(os.listdir(f"/proc/{pid}/task")) - {str(pid)}
    call = Path(f"/proc/{tid}/syscall").read_text().split()
    return state_of(tid) == "t" or call[2:4] == ["0x80", "0x0"]  # FUTEX_WAIT_PRIVATE


@pytest.mark.parametrize("around, forced", [([], True), ([], False), (NO_PTRACE, True)])
def test_no_thread_or_handler_runs_after_the_exit_handlers(around, forced):
    settings = {"find_lost": True} if forced else {}
    with dialogue([*around, *recorded("mprun", [SERVER, "ending", MANY], **settings)]) as server:
        pid = int(server.process.stdout.readline())
        wait_until(lambda: is_held(pid))
        os.kill(pid, signal.SIGALRM)
        server.resume()
        assert server.finish() == (0, "", "")
    assert reasons() == [None if forced else "too-costly"]


def maps_of_own_snapshots():
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "comm").read_text() == "mp-snapshot\n" and (process / "cwd").samefile(
                "."
            ):
                found.append((process / "maps").read_text())
    return list(filter(None, found))


def test_a_snapshot_does_not_pass_for_a_process_of_the_run():
    command = [program("busy_heap"), "hold", MANY, "pause", "0"]
    with dialogue(recorded("mprun", command, no_find_lost=True)) as job:
        job.reach("ready")
        (pid,) = children(job.process.pid, "busy_heap")
        assert "mprun-presence" in Path(f"/proc/{pid}/maps").read_text()
        seen = []
        with subprocess.Popen([tool("mprun"), f"--find-lost-in={pid}", f"--max-pause={PATIENT}"]):
            wait_until(lambda: seen.extend(maps_of_own_snapshots()) or seen)
        assert "mprun-presence" not in seen[0]
        assert job.finish()[0] == 0


def test_threads_are_stopped_while_their_process_waits_for_its_turn():
    script = f"{SERVER} ending {MANY} <&3 & read line <&4; {SERVER} ending 1 <&3; wait"
    go, going = os.pipe()
    command = recorded("mprun", ["bash", "-c", f"exec 3<&0 4<&{go}; {script}"])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, pass_fds=[go], **pipes) as job:
        first = int(job.stdout.readline())
        wait_until(lambda: is_held(first))
        (searcher,) = children(job.pid, "mp-search")
        os.kill(searcher, signal.SIGSTOP)
        os.close(going)
        second = int(job.stdout.readline())
        wait_until(lambda: is_held(second))
        assert len(children(job.pid, "mp-search")) == 2
        os.kill(searcher, signal.SIGCONT)
        assert job.wait() == 0
    os.close(go)


@pytest.mark.parametrize("around", [[], NO_PTRACE])
def test_threads_go_on_if_the_last_flush_needs_them(around):
    unharmed("mprun", [SERVER, "flushing"], around=around, find_lost=True)
    # A thread that was draining has some blocks' addresses on its stack.
    assert 29900 < only_search().lost()[LOST] <= 30000


def test_a_signal_ends_a_program_that_waits_for_its_last_search():
    with dialogue(recorded("mprun", [SERVER, "large"], find_lost=True)) as server:
        server.reach("ready")
        server.process.stdin.close()
        wait_until(lambda: children(server.process.pid, "mp-search"))
        os.kill(*children(server.process.pid, "mp-search"), signal.SIGSTOP)
        server.process.terminate()
        assert server.process.wait() == -signal.SIGTERM
    assert reasons() == ["no-keeper"]


@needs_root
def test_another_user_may_not_have_a_process_stopped():
    with serving("serve") as server:
        inodes = set()
        for link in Path(f"/proc/{server.process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):  # mprun keeps opening files for a moment
                inodes.add(os.readlink(link)[len("socket:[") : -1])
        rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
        (name,) = {row[7][1:] for row in rows if row[6] in inodes and row[-1].startswith("@")}
        # A password of 0, MP_MESSAGE_SEARCH, no descriptors, and the oldest process.
        request = struct.pack("=QII2x2s", 0, 11, 0, b"0")
        for user, is_answered in (NOBODY, False), (0, True):
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
                os.seteuid(user)
                try:
                    caller.connect("\0" + name)
                finally:
                    os.seteuid(0)
                caller.send(request)
                assert bool(caller.recv(8192)) == is_answered
    assert reasons() == [None, None]


def test_asking_about_the_wrong_process_says_what_is_wrong():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert "not being recorded" in run("mprun", "--find-lost-in", other.pid, status=125).stderr
    assert "no such process" in run("mprun", "--find-lost-in", other.pid, status=125).stderr
    assert "must be" in run("mprun", "--find-lost-in=self", status=125).stderr
