"""What reports make of searches for lost blocks, in captures whose history is known."""
import csv
import gzip
import json
import re
from pathlib import Path

import pytest
from harness import run
from scripted import EXEC, LINK, LINKED_STREAM, PYTHON, SAMPLE_INTERVAL, SIGNAL, Script
from scripted import ranking, report
from specimens import encoder, story

BEGIN, END, SKIPPED = 1, 2, 3
LOST, INDIRECT, POSSIBLE = 1, 2, 3
FORK, ROTATION, FORK_TOKEN, ROTATED, SHUTDOWN, DROPPED = 1, 3, 13, 5, 1, 3
PARTS = "lost", "possibly_lost", "reachable", "unsearched"


class Searched(Script):
    def block(self, time, size, frames, address=None, **more):
        address = address or next(self.addresses)
        self.add("alloc", time, story.MALLOC, frames, address=address, size=size, **more)
        return address

    def free(self, time, address):
        self.add("free", time, story.FREE, address=address)

    def search(self, time, results=(), until=None, last=True, cautious=False):
        self.add("search", time, BEGIN, value=int(last))
        self.finish(time if until is None else until, results, cautious)

    def finish(self, time, results, cautious=False):
        for address, kind in dict(results).items():
            self.add("unreached", time, kind, address=address)
        self.add("search", time, END, value=int(cautious))

    def fork(self, time, pid):
        self.add("fork", time, value=pid)
        fields = (LINK, FORK), (LINKED_STREAM, self.pid), (FORK_TOKEN, pid)
        return Searched(pid, time, fields)


def parts(*args):
    """They always add up to the leaks."""
    totals = report("leaks", *args)["totals"]
    found = tuple(totals[f"{part}_bytes"] for part in PARTS)
    assert sum(found) == totals["leaked_bytes"]
    return found


def text(*args, status=0):
    return " ".join(run("mpreport", *args, status=status).stdout.split())


def refusal(*args):
    (overrun,) = report(*args, status=1)["overruns"]
    return overrun


@pytest.fixture
def shop():
    script = Searched()
    script.block(0, 90000, "main registry")
    head = script.block(10, 24, "main make_list:3")
    nodes = [script.block(10, 100, "main make_node:9") for _ in range(3)]
    script.block(10, 100, "main make_node:9")
    name = script.block(30, 12, "main greet", thread=101)
    inside = script.block(40, 500, "main slice")
    script.search(50, {head: LOST, name: LOST, inside: POSSIBLE} | dict.fromkeys(nodes, INDIRECT))
    return script.save("shop.bin", end=60)


@pytest.mark.parametrize(
    "options, expected",
    [
        ("", [("make_node", 300), ("make_list", 24), ("greet", 12)]),
        ("--top=1", [("make_node", 300)]),
        ("--from=20ms", [("greet", 12)]),
        ("--tid=101", [("greet", 12)]),
        ("--function=make_*", [("make_node", 300), ("make_list", 24)]),
        ("--skip=make_* --by=function", [("main", 324), ("greet", 12)]),
        ("--memory=all --at=55ms --top=1", [("make_node", 300)]),
    ],
)
def test_lost_ranks_the_lost_blocks(shop, options, expected):
    assert ranking("lost", shop, *options.split()) == expected


def test_the_totals_tell_each_part(shop):
    assert parts(shop) == (336, 500, 90100, 0)
    result = report("lost", shop)
    expected = dict(lost_blocks=5, indirect_bytes=300, indirect_blocks=3, search_time=0.05)
    assert expected.items() <= result["totals"].items()
    assert [row["indirect"] for row in result["rows"]] == [300, 0, 0]
    assert [row["function"] for row in result["possibly_lost"]] == ["slice"]
    assert "300 B of it indirectly, through other lost blocks, such as those from make_list" in (
        text("lost", shop)
    )


@pytest.mark.parametrize("view", ["leaks", "summary"])
def test_lost_blocks_come_before_the_reachable_ones(shop, view):
    shown = text(view, shop)
    assert "Possibly lost 500 B in 1 block Still reachable 88.0 KiB in 2 blocks" in shown
    assert shown.index("Lost 336 B in 5 blocks") < shown.index("Leaked ")
    tables = shown[shown.index("Lost: ") :]
    order = ["make_list", "Possibly lost: ", "slice", "Still reachable", "registry"]
    assert sorted(order, key=tables.index) == order


def test_scripts_get_all_leaks_in_the_same_columns_with_or_without_a_search(shop):
    plain = Script().alloc(0, 1, "main").save("plain.bin")
    rows, old = (run("mpreport", "leaks", f, "--format=csv").stdout for f in (shop, plain))
    assert rows.splitlines()[0] == old.splitlines()[0]
    assert sum(int(row["bytes"]) for row in csv.DictReader(rows.splitlines())) == 90936


def test_each_format_holds_the_lost_blocks_alone(shop):
    for name in "csv folded svg speedscope html pprof".split():
        run("mpreport", "lost", shop, f"--format={name}", "-o", name)
        data = Path(name).read_bytes()
        data = gzip.decompress(data) if name == "pprof" else data
        assert b"make_list" in data and b"registry" not in data, name
    assert "main;make_node 300" in Path("folded").read_text()
    assert report("tree", "--measure=lost", shop)["rows"][0]["bytes"] == 336


def test_the_page_of_leaks_lists_the_lost_blocks(shop):
    page = run("mpreport", "leaks", shop, "--format=html").stdout
    data = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page, re.S)[1])
    assert [line["label"] for line in data["lines"][:3]] == [
        "Lost",
        "Possibly lost",
        "Still reachable",
    ]
    assert [
        row["label"] for row in data["tables"][0]["rows"]
    ] == "make_node make_list greet".split()


def test_only_the_heap_is_searched(shop):
    for words in ["lost"], ["peak", "--max-lost=0"]:
        assert "only the heap" in run("mpreport", *words, shop, "--memory=pool", status=2).stderr


def test_the_budget_counts_direct_and_indirect_losses(shop):
    assert report(shop, "--max-lost=336")["totals"]["budgets"] == "met"
    assert refusal(shop, "--max-lost=335") == "lost: 336 bytes, over the budget of 335"


def test_suppressions_hide_lost_blocks(shop):
    Path("known").write_text("leak:make_\nleak:registry\n")
    result = report("lost", shop, "--suppressions=known", "--max-lost=12")
    assert [row["function"] for row in result["rows"]] == ["greet"]
    assert [row["bytes"] for row in result["suppressions"]] == [324, 0]


@pytest.mark.parametrize(
    "reason, ending, why",
    [
        (1, {}, "turned off; leave out mprun's --no-find-lost"),
        (4, {}, "too much time or memory; record it again with mprun --find-lost"),
        (7, {}, "threads could not be stopped; run it where ptrace"),
        (99, {}, "the search was skipped"),
        (None, {}, "older mprun"),
        (None, {"reason": SIGNAL, "code": 9}, "it was killed"),
    ],
)
def test_without_a_search_each_view_says_why_and_the_budget_fails(reason, ending, why):
    script = Script().alloc(0, 5, "main")
    if reason:
        script.add("search", 1, SKIPPED, value=reason)
    path = script.save("none.bin", **ending)
    for view in "lost", "leaks", "summary":
        assert why in text(view, path)
        assert report(view, path)["totals"]["lost_bytes"] is None
    assert why in run("mpreport", "lost", path, "--format=csv").stderr
    assert why in refusal(path, "--max-lost=1G", "--allow-partial")


def test_the_budget_needs_a_search_even_if_nothing_leaked():
    path = Script().alloc(0, 5, "main", until=1).save("clean.bin")
    assert "cannot be judged" in refusal(path, "--max-lost=0")


def test_results_are_about_the_blocks_that_were_live_at_the_beginning():
    script = Searched()
    reused, freed, later, kept = (script.block(0, 2**n, "main work") for n in range(4))
    script.add("search", 10, BEGIN)
    script.free(11, reused)
    script.block(12, 16, "main work", address=reused)
    script.free(12, freed)
    new = script.block(13, 32, "main work")
    script.finish(20, dict.fromkeys([reused, freed, later, kept, new, 0xBAD0], LOST))
    script.free(30, later)
    assert parts(script.save("busy.bin")) == (8, 0, 0, 48)


@pytest.mark.parametrize("interruption", ["skipped", "gap", "end"])
def test_an_interrupted_search_is_void(interruption):
    script = Searched()
    block = script.block(0, 8, "main")
    script.add("search", 10, BEGIN, value=1)
    script.add("unreached", 10, LOST, address=block)
    if interruption == "skipped":
        script.add("search", 11, SKIPPED, value=5)
    if interruption == "gap":
        script.add("gap", 11, DROPPED, value=1)
    if interruption != "end":
        script.add("search", 12, END)
    result = report("lost", script.save("void.bin"))
    assert (result["totals"]["lost_bytes"], result["rows"]) == (None, [])


@pytest.fixture
def server():
    script = Searched()
    first, second = script.block(0, 1, "main first"), script.block(0, 2, "main second")
    script.search(100, {first: LOST, second: POSSIBLE}, until=190, last=False)
    third = script.block(200, 4, "main third")
    script.search(300, {first: LOST, third: LOST}, until=320, last=False)
    script.block(400, 8, "main second")
    return script.save("server.bin", end=500, reason=SIGNAL, code=9)


def test_the_latest_search_counts_unless_a_time_is_given(server):
    assert parts(server) == (5, 0, 2, 8)
    assert parts(server, "--to=310ms") == (1, 2, 0, 4)
    assert "Searched at 0.300 s; more may have been lost since" in text("lost", server)
    for time, lost in ("0", 1), ("100ms", 1), ("199ms", 1), ("201ms", 5), ("500ms", 5):
        assert report("lost", server, f"--at={time}")["totals"]["lost_bytes"] == lost
    assert report("lost", server, "--at=1s")["totals"]["lost_bytes"] is None
    change = ranking("diff", server, "--measure=lost", "--at=100ms", "--at=300ms", value="change")
    assert change == [("third", 4)]


def test_a_diff_takes_no_missing_search_for_a_fix(server):
    later = Searched().alloc(1, 8, "main first").save("later.bin", end=10)
    for runs in (server, later), (later, server):
        done = run("mpreport", "diff", "--measure=lost", *runs, status=2)
        assert "later.bin was not searched" in done.stderr and not done.stdout
    script = Searched()
    script.block(1, 8, "main first")
    script.search(5, cautious=True)
    said = text("diff", "--measure=lost", server, script.save("wary.bin", end=10))
    assert "more may be lost than it found" in said


def test_the_budget_allows_for_what_was_not_searched_at_the_end(server):
    assert "another 10 B may be lost" in refusal(server, "--max-lost=14")
    for options in ["--max-lost=15"], ["--max-lost=5", "--allow-partial"]:
        assert report(server, *options)["totals"]["budgets"] == "met"


def test_a_cautious_search_is_no_proof():
    script = Searched()
    script.block(0, 8, "main")
    script.search(1, cautious=True)
    path = script.save("cautious.bin")
    assert "more may be lost than it found" in text("lost", path)
    assert "8 B may only seem reachable" in refusal(path, "--max-lost=0")


def test_what_is_allocated_during_the_exit_fails_no_budget():
    script = Searched()
    script.search(1)
    script.block(2, 8, "main")
    assert parts(script.save("late.bin"), "--max-lost=0") == (0, 0, 0, 8)


def test_an_inherited_block_is_lost_once_if_any_holder_lost_it_and_none_freed_it_last():
    parent = Searched()
    both, in_child, freed, fine = (parent.block(0, 2**n, "main") for n in range(4))
    children = parent.fork(10, 2), parent.fork(11, 3)
    for child in children:
        own = child.block(20, 100, "main work")
        child.search(30, dict.fromkeys([both, in_child, freed, own], LOST))
    parent.free(40, freed)
    parent.search(50, {both: LOST, in_child: POSSIBLE})
    files = [each.save(f"{each.pid}.bin") for each in (parent, *children)]
    assert parts(*files) == (203, 0, 8, 0)
    assert ranking("lost", *files, "--by=process", name="pid") == [(2, 100), (3, 100), (1, 3)]


def test_a_daemon_answers_for_its_parent_but_a_parent_not_for_its_worker():
    parent = Searched()
    lost, _ = parent.block(0, 1, "main"), parent.block(0, 2, "main")
    daemon = parent.fork(10, 2)
    worker = daemon.fork(20, 3)
    worker.block(21, 4, "main work")
    worker.add("search", 22, SKIPPED, value=3)
    daemon.search(30, {lost: LOST})
    files = [each.save(f"{each.pid}.bin") for each in (parent, daemon, worker)]
    assert parts(*files) == (1, 0, 2, 4)
    assert "process 3 was not searched, as it was one of many" in refusal(*files, "--max-lost=1")


def test_a_child_does_not_answer_for_what_its_parent_allocated_after_the_fork():
    parent = Searched()
    parent.block(0, 1, "main before")
    child = parent.fork(10, 2)
    parent.block(11, 2, "main after")
    child.search(30)
    files = parent.save("1.bin", end=20, reason=SIGNAL, code=9), child.save("2.bin")
    assert parts(*files) == (0, 0, 1, 2)
    assert "process 1 was not searched, as it was killed" in refusal(*files, "--max-lost=0")


def test_what_an_exec_discards_was_lost_only_before_it():
    script = Searched()
    script.search(10, {script.block(0, 8, "main"): LOST}, last=False)
    path = script.save("exec.bin", end=20, reason=EXEC)
    assert (ranking("lost", path), ranking("lost", path, "--at=10ms")) == ([], [("main", 8)])


def test_a_search_covers_the_blocks_from_before_a_rotation():
    first = Searched()
    old = first.block(0, 1, "main old")
    first.block(0, 2, "main kept")
    second = Searched(2, 10, [(LINK, ROTATION), (LINKED_STREAM, 1)])
    second.search(20, {old: LOST, second.block(11, 4, "main new"): LOST})
    files = first.save("1.bin", end=10, reason=ROTATED), second.save("2.bin")
    assert parts(*files) == (5, 0, 2, 0)
    assert parts(files[1]) == (4, 0, 0, 0)


def test_a_lost_sample_stands_for_its_weight():
    script = Searched(fields=[(SAMPLE_INTERVAL, 4096)])
    script.search(1, {script.block(0, 64, "main", weight=4096): LOST for _ in range(10)})
    totals = report("lost", script.save("sampled.bin"))["totals"]
    assert (totals["lost_bytes"], totals["lost_blocks"]) == (40960, 640)
    assert totals["lost_error"] == pytest.approx(1.96 * 4064 * 10**0.5, rel=0.01)


@pytest.mark.parametrize("time, doubtful", [(1, 8), (3, 0)])
def test_only_a_gap_before_its_search_casts_doubt_on_a_loss(time, doubtful):
    script = Searched()
    block = script.block(0, 8, "main")
    script.add("gap", time, DROPPED, value=2)
    script.search(2, {block: LOST})
    assert ranking("lost", script.save("gap.bin"), value="doubtful") == [("main", doubtful)]


@pytest.mark.parametrize(
    "options, expected",
    [
        ("", (5, 0, 2, 8)),
        ("--redact", (5, 0, 2, 8)),
        ("--from=150ms", (5, 0, 2, 8)),
        ("--to=310ms", (1, 2, 0, 4)),
        ("--from=150ms --to=310ms", None),
        ("--from=310ms", None),
    ],
)
def test_a_copy_keeps_the_searches_that_it_holds_whole(server, options, expected):
    run("mpmerge", server, *options.split(), "-o", "copy.bin")
    if expected:
        assert parts("copy.bin") == expected
    else:
        assert report("lost", "copy.bin")["totals"]["lost_bytes"] is None


def test_a_python_programs_reachable_leaks_come_first():
    script = Searched()
    cache = script.block(0, 10**6, "main.py:1 remember.py:5")
    script.search(10, {script.block(0, 40, "main.py:2 extension.py:7"): LOST})
    script.add("mark", 10, SHUTDOWN)
    script.free(11, cache)
    script.block(12, 7, "main.py:3")
    path = script.save("python.bin")
    assert parts(path) == (40, 0, 10**6, 0)
    shown = text("leaks", path)
    assert shown.startswith("Still reachable 976.6 KiB in 1 block: a Python program's leaks are")
    assert shown.index("remember") < shown.index("extension")
    assert "leaks are nearly always here; see mpreport leaks" in text("lost", path)


def test_what_a_librarys_import_loses_is_set_apart_unless_it_is_mine():
    script = Searched()
    importlib, library = "<frozen importlib._bootstrap>", "/site-packages/fast/__init__.py"
    stack = script.stack("main.py:1")
    for function, file in ("_find_and_load", importlib), ("<module>", library):
        numbers = PYTHON, script.string(function), script.string(file), 1
        frame = script.frames.setdefault(numbers, len(script.frames) + 1)
        stack = script.stacks.setdefault((stack, frame), len(script.stacks) + 1)
    script.events.append(encoder.Event("alloc", 0, story.MALLOC, 0x1000, size=64, stack=stack))
    script.search(1, {0x1000: LOST})
    path = script.save("import.bin")
    assert "Lost nothing Set apart 64 B lost in Python's start-up" in text("lost", path)
    assert report("lost", path, "--mine=fast")["totals"]["lost_bytes"] == 64


def test_growth_in_a_killed_worker_is_not_cleared_by_its_parents_search():
    parent = Searched()
    parent.block(0, 1, "main")
    worker = parent.fork(1, 2)
    for time in range(10, 10000, 10):
        worker.block(time, 2048, "main request")
    parent.search(10000)
    files = parent.save("1.bin"), worker.save("2.bin", end=10000, reason=SIGNAL, code=9)
    assert report("growth", *files)["totals"]["lost_bytes"] is None
    shown = text("growth", *files)
    assert "Lost not known; 2.0 MiB was not searched" in shown and " 0 B request" not in shown


def test_growth_says_which_of_it_is_lost():
    script = Searched()
    dropped = {}
    for time in range(0, 10000, 10):
        script.block(time, 2048, "main cache")
        dropped[script.block(time, 1024, "main request")] = LOST
        if time == 8990:
            script.search(time, dropped, last=False)
    path = script.save("grows.bin", reason=SIGNAL, code=9)
    assert report("growth", path)["totals"]["lost_bytes"] == 900 * 1024
    shown = text("growth", path)
    assert "Lost 900.0 KiB of what these stacks hold; 1.8 MiB is still reachable; " in shown
    assert re.search(r"LOST SITE .* 0 B cache .* 900.0 KiB request", shown)
