"""The search agrees with valgrind and LeakSanitizer, on our own cases and on real programs."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import HANG_SECONDS, ROOT, program, run, wait_until
from hosts import execute, recorded
from redis_server import redis
from scripted import report
from searches import LOSSES, case, only_search, searches

pytestmark = pytest.mark.skipif(
    bool(os.environ.get("MP_SANITIZED")), reason="once, in the plain build"
)

VALGRIND = "valgrind --log-file=valgrind.log --fair-sched=yes --child-silent-after-fork=yes".split()
# Only its leak check is wanted, and it starts much sooner so.
VALGRIND += ["--undef-value-errors=no", "--read-inline-info=no"]

# The cases that a peer itself gets wrong.
NOT_FOR_VALGRIND = {
    "large_blocks": "its blocks have low addresses, at which plain numbers seem to point",
    "odd_memory": "it reads neither the program's own break nor protected pages",
    "only_in_epoll": "it does not ask the kernel",
    "registers": "it does not read vector registers",
}
NOT_FOR_SANITIZER = {
    "mappings": "it does not read the program's own mappings",
    "odd_memory": "the same",
    "signal_stack": "it misses the frames beneath such a stack",
    "only_in_epoll": "it does not ask the kernel",
    "busy_threads": "it misses a block that realloc is moving",
}


def amount(sizes):
    return sum(sizes.elements()), sum(sizes.values())


def valgrinds(*kinds):
    """The bytes and the blocks of those kinds."""
    log = Path("valgrind.log").read_text().replace(",", "")
    assert "HEAP SUMMARY" in log
    found = re.findall(rf"(?:{'|'.join(kinds)}) lost: (\d+) bytes in (\d+) blocks", log)
    return sum(int(size) for size, _ in found), sum(int(count) for _, count in found)


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    """The directory of the cases as rebuilt for LeakSanitizer."""
    directory = tmp_path_factory.mktemp("sanitized")
    for compiler, source in [
        ("clang", "search_cases.c"),
        ("clang++", "search_objects.cc"),
        ("clang", "lost_webs.c"),
    ]:
        flags = ["-D_GNU_SOURCE", "-O1", "-fno-builtin", "-fsanitize=leak", "-pthread"]
        output = directory / Path(source).stem
        subprocess.run(
            [compiler, *flags, ROOT / "tests/programs" / source, "-o", output],
            check=True,
        )
    return directory


def sanitizers(command):
    done = execute(["env", "LSAN_OPTIONS=symbolize=0", *command])
    found = re.search(r"(\d+) byte\(s\) leaked in (\d+) allocation", done.stderr)
    assert found or done.returncode == 0, done.stderr
    return tuple(map(int, found.groups())) if found else (0, 0)


@pytest.mark.parametrize("name", [*LOSSES, "objects"])
def test_the_cases_lose_as_much_as_the_peers_find(name, sanitized):
    command = [program("search_objects")] if name == "objects" else case(name)
    execute(recorded("mprun", command), check=True)
    ours = amount(only_search().lost())
    if name not in NOT_FOR_VALGRIND:
        execute([*VALGRIND, *command], check=True)
        assert ours == valgrinds("definitely", "indirectly")
    if name not in NOT_FOR_SANITIZER:
        assert ours == sanitizers([sanitized / Path(command[0]).name, *command[1:]])


SQL = """create table t(a, b); create index i on t(b);
with recursive n(x) as (select 1 union all select x + 1 from n where x < 500)
insert into t select x, hex(x * x) from n; select count(distinct b) from t;"""
PERL = 'my %h = map { $_ => [$_ x 9] } 1..500; my $c = []; push @$c, $c; print "a" =~ /(\\w)/'
CMAKE = 'foreach(i RANGE 50)\n string(REGEX REPLACE "1" "x" s "${i}")\n list(APPEND l ${s})\n'
CMAKE += "endforeach()\n"
SOURCE = ROOT / "README.md"

PROGRAMS = {
    "git": ["git", "diff", "--no-index", "--stat", SOURCE, ROOT / "CHANGELOG.md"],
    "sqlite3": ["sqlite3", ":memory:", SQL],
    "perl": ["perl", "-e", PERL],
    "cmake": ["cmake", "-P", "script.cmake"],
    "sort": ["sort", SOURCE],
    "xz": ["xz", "-T2", "-0", "--block-size=4K", "-k", "script.cmake", "-f"],
    "as": ["as", "/dev/null", "-o", "empty.o"],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_real_programs_lose_what_valgrind_finds(name):
    Path("script.cmake").write_text(CMAKE)
    command = list(map(str, PROGRAMS[name]))
    status = execute([*VALGRIND, *command]).returncode
    assert execute(recorded("mprun", command, find_lost=True)).returncode == status
    assert amount(only_search().lost()) == valgrinds("definitely", "indirectly")


def serve_redis(around, meanwhile):
    command = [
        *around,
        "./redis-server",
        "--port",
        "0",
        "--save",
        "",
        "--unixsocket",
        "redis.sock",
    ]
    command += ["--enable-debug-command", "yes"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: redis(b"PING") or server.poll() is not None)
            assert redis(b"DEBUG", b"POPULATE", b"2000") == b"+OK\r\n"
            assert redis(b"RPUSH", b"list", *[b"%d" % i * 50 for i in range(300)]) == b":300\r\n"
            assert redis(b"EVAL", b"return {1, 2}", b"0").startswith(b"*2")
            meanwhile(server.pid)
            assert redis(b"DBSIZE") == b":2001\r\n"
        finally:
            redis(b"SHUTDOWN", b"NOSAVE")
        assert server.wait(HANG_SECONDS) == 0


def test_redis_loses_what_valgrind_finds_while_it_runs_and_at_its_end():
    os.symlink(shutil.which("redis-check-rdb"), "redis-server")

    def search(pid):
        run("mprun", "--find-lost-in", pid, "--max-pause=60s")

    serve_redis([*VALGRIND, "--soname-synonyms=somalloc=*jemalloc*"], lambda pid: None)
    serve_redis(recorded("mprun", [], find_lost=True), search)
    assert [amount(search.lost()) for search in searches()] == [
        valgrinds("definitely", "indirectly")
    ] * 2


@pytest.mark.parametrize(
    "patterns, hidden",
    [
        ("make_top", 10_000 + 100 + 3001 * 16),
        ("make_left", 100 + 3001 * 16),
        ("make_right", 1000 + 16),  # which another lost block points to as well
        ("make_ring", 20_000 + 2 * 16),
        ("make_top make_right make_ring", 31_100 + 3003 * 16),
    ],
)
def test_a_suppressed_block_hides_those_that_it_leads_to(patterns, hidden, sanitized):
    Path("known").write_text("".join(f"leak:{pattern}\n" for pattern in patterns.split()))
    run("mprun", "--find-lost", "-qo", "run.bin", program("lost_webs"))
    run("mpmerge", "run.bin", "-o", "merged.bin")
    left = 31_100 + 3004 * 16 - hidden
    for view, budget, file in ("lost", "lost", "run.bin"), ("leaks", "leaked", "merged.bin"):
        totals = report(view, file, "--suppressions=known", f"--max-{budget}={left}")["totals"]
        assert (totals["lost_bytes"], totals["suppressed_bytes"]) == (left, hidden)
        assert not totals["reachable_bytes"]
    done = execute(["env", "LSAN_OPTIONS=suppressions=known", sanitized / "lost_webs"])
    assert f" {left} byte(s) leaked" in done.stderr
