"""The search at exit finds what is lost, and nothing else, or says why it was not made."""
import os
import re
import signal
from collections import Counter

import pytest
from harness import program, run
from hosts import assert_whole, events, execute, need_namespaces, recorded, unharmed
from pythons import SYSTEM
from searches import CASES, INDIRECT, LARGE, LOSSES, LOST, NO_PTRACE, POSSIBLE
from searches import WITHOUT_PTRACE, allocator, case, only_search, reasons, searches

ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]

THREADED = ["thread_locals", "registers", "busy_threads", "main_ends_first"]


@pytest.mark.parametrize("name", LOSSES)
def test_exactly_the_lost_blocks_are_found(name):
    unharmed("mprun", case(name))
    search = only_search()
    assert search.last and search.lost() == LOSSES[name]
    assert search.sizes("possible") == ({POSSIBLE: 2} if name == "interior" else {})
    assert_whole()


def test_the_head_of_a_list_is_lost_and_so_is_one_block_of_a_cycle():
    unharmed("mprun", case("large_blocks"))
    assert only_search().sizes("lost") == {LOST: 3, LARGE + LOST: 1}


def test_cxx_objects_are_reachable_through_their_usual_pointers():
    unharmed("mprun", [program("search_objects"), "with an empty array"])
    assert Counter(kind for kind, _ in only_search().found.elements()) == {"lost": 2, "indirect": 6}


@pytest.mark.parametrize("name", THREADED)
def test_threads_are_stopped_without_ptrace(name):
    unharmed("mprun", case(name), around=NO_PTRACE)
    assert only_search().lost() == LOSSES[name]


def test_a_filter_that_kills_for_ptrace_is_as_one_that_refuses():
    unharmed("mprun", case("thread_locals"), around=[*WITHOUT_PTRACE, "kill"])
    assert only_search().lost() == LOSSES["thread_locals"]


@pytest.mark.parametrize("around", [[], NO_PTRACE])
def test_threads_in_another_pid_namespace_are_stopped(around):
    inside = need_namespaces("--pid", "--fork", "--mount-proc")
    unharmed("mprun", [*inside, *case("thread_locals")], around=around, only="search_cases")
    assert only_search().lost() == LOSSES["thread_locals"]


def test_a_write_is_not_cut_short_for_a_search():
    unharmed("mprun", case("blocked_in_write"), find_lost=True)
    assert reasons() == ["threads"]


def test_a_streamed_capture_is_searched_while_it_is_small():
    with open("c.bin", "wb") as stream:
        fd = stream.fileno()
        run("mprun", f"--output-fd={fd}", *case("forked"), pass_fds=[fd])
    assert [search.lost() for search in searches()] == [{LOST: 2, INDIRECT: 2}, {}]


@pytest.mark.parametrize("around, reason", [([], None), (NO_PTRACE, "threads")])
def test_a_sandbox_of_the_programs_own_sees_no_new_calls(around, reason):
    unharmed("mprun", case("strict_sandbox"), around=around)
    assert reasons() == [reason]


@pytest.mark.parametrize("library", ALLOCATORS)
@pytest.mark.parametrize("name", ["large_blocks", "freed_holders", "mappings", "thread_locals"])
def test_other_allocators_hide_nothing(library, name):
    unharmed("mprun", case(name), around=allocator(library))
    assert only_search().lost() == LOSSES[name]


def test_the_keys_of_jemallocs_cache_are_no_pointers():
    unharmed("mprun", case("spanning"), around=allocator("libjemalloc.so.2"))
    assert only_search().lost() == {LARGE + LOST: 1}


@pytest.mark.parametrize("library", ["", *ALLOCATORS])
def test_pointers_in_the_room_that_malloc_usable_size_tells_of_count(library):
    unharmed("mprun", [program("search_slack")], around=allocator(library))
    assert only_search().lost() == {LOST: 1, INDIRECT: 1}


def test_our_exit_handler_may_be_the_one_that_needs_a_new_block_of_them():
    library = "LD_PRELOAD=" + program("libsearch_handlers.so")
    for count in 63, 64, 65:
        unharmed("mprun", case("resized"), around=["env", library, f"HANDLERS={count}"], force=True)
        assert only_search().lost() == LOSSES["resized"]


def test_a_child_is_searched_with_what_it_inherited():
    unharmed("mprun", case("forked"))
    assert [search.lost() for search in searches()] == [{LOST: 2, INDIRECT: 2}, {}]


def test_the_main_thread_too_may_be_left_behind_by_a_fork():
    unharmed("mprun", case("forked_from_other_thread"))
    child, _ = searches()
    assert child.cautious and child.lost() == {LOST: 1}


def test_what_other_threads_held_at_a_fork_is_not_lost_in_the_child():
    unharmed("mprun", case("forked_from_threads"))
    child, parent = searches()
    assert child.cautious and child.lost() == {LOST: 1}
    assert not parent.cautious and parent.lost() == {LOST: 1, INDIRECT: 1}


@pytest.mark.parametrize(
    "setting", [{"min_lifetime": "10s"}, {"rotate": "1ms"}, {"no_resident": True}]
)
def test_the_way_of_recording_changes_nothing(setting):
    unharmed("mprun", case("large_blocks"), **setting)
    assert only_search().lost() == LOSSES["large_blocks"]


@pytest.mark.parametrize("library", ["", ALLOCATORS[0]])
def test_blocks_that_sampling_leaves_out_still_keep_others_reachable(library):
    unharmed("mprun", case("large_blocks"), around=allocator(library), sample="2K")
    search = only_search()
    assert search.cautious and set(search.lost()) <= set(LOSSES["large_blocks"])
    # jemalloc's own records point to each large block, and cannot be told from unrecorded blocks.
    assert search.lost()[LARGE + LOST] == (0 if library else 1)


PYTHON = """
import ctypes, threading, time
malloc = ctypes.CDLL(None).malloc
malloc.restype = ctypes.c_void_p
def lose():
    for _ in range(20):
        malloc(70001)
kept = [malloc(70002), ctypes.c_void_p(malloc(70002))]
objects = [{"key": str(i) * 300, "more": [i]} for i in range(3000)]
threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
malloc.restype = None
lose()
"""


@pytest.mark.parametrize("objects", ["sampled", "all", "none"])
def test_python_is_searched_before_it_shuts_down(objects):
    unharmed("mprun", ["/usr/bin/python3", "-c", PYTHON], python_objects=objects, find_lost=True)
    search = only_search()
    # Stale words hide a few.
    assert search.lost()[70001] >= 15 and set(search.lost()) == {70001}
    order = [event["kind"] for event in events("search,mark")]
    assert order == ["begin", "end", "shutdown"]


@pytest.mark.parametrize("objects", ["sampled", "all", "none"])
def test_an_address_in_a_python_integer_of_one_digit_is_followed(objects):
    """Debian's Python has its heap below 1 GiB. Larger integers leave stale digits behind."""
    script = """if True:
        import ctypes
        malloc = ctypes.CDLL(None).malloc
        malloc.restype = ctypes.c_void_p
        spent = [(1 << 59) + i for i in range(5000)]
        del spent[::2]
        kept = [malloc(1002) for _ in range(2000)]"""
    unharmed("mprun", [SYSTEM, "-c", script], python_objects=objects, find_lost=True)
    search = only_search()
    assert not search.lost() and 1002 not in search.sizes("possible") and not search.cautious


def test_what_a_list_holds_is_reachable_after_it_has_shrunk():
    script = """if True:
        kept = [[bytes(1000) for _ in range(200)] for _ in range(2)]
        for each in kept:
            del each[:180], each[:12]
        more = [[None] * 200 for _ in range(3000)]
        for each in more:
            del each[:180]"""
    for lines in script.splitlines()[:4], script.splitlines():
        unharmed("mprun", [SYSTEM, "-c", "\n".join(lines)], find_lost=True, force=True)
        assert not only_search().lost() and not only_search().cautious


def test_a_shutdown_that_is_noticed_in_a_realloc_gets_a_full_search():
    """Python's first steps then are to add each module to a list, which outgrows its pools."""
    script = """if True:
        import gc, sys
        real, empty = dict(sys.modules), type(sys)("empty")
        sys.modules.clear()
        sys.modules.update(dict.fromkeys(map(str, range(200)), empty))
        sys.modules.update(real)
        gc.collect()"""
    unharmed("mprun", [SYSTEM, "-Sc", script], find_lost=True)
    assert not only_search().cautious


def test_a_costly_search_is_made_only_if_asked_for():
    execute(recorded("mprun", case("many_blocks")), check=True)
    assert reasons() == ["too-costly"]
    execute(recorded("mprun", case("many_blocks"), force=True, find_lost=True), check=True)
    assert [event["kind"] for event in events("unreached")] == ["lost", "indirect"]


def test_only_the_first_of_many_short_processes_are_searched_unasked():
    script = ["sh", "-c", f"for i in $(seq 40); do {CASES} resized; done"]
    unharmed("mprun", script)
    found = Counter(reasons())
    assert set(found) == {None, "brief"} and found[None] >= 16 and reasons()[-1] is None
    unharmed("mprun", script, force=True, find_lost=True)
    assert set(reasons()) == {None}


def test_the_capture_says_why_there_was_no_search():
    unharmed("mprun", case("resized"), no_find_lost=True)
    assert reasons() == ["unwanted"]
    os.remove("c.bin")
    unharmed("preload", case("resized"))
    assert reasons() == ["no-keeper"]


def test_a_process_that_may_not_be_read_says_so():
    powerless = ["setpriv", "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
    unharmed("mprun", case("undumpable"), around=powerless)
    assert reasons() == ["unreadable"]


def test_a_stopped_keeper_does_not_keep_the_program_from_exiting():
    script = f"kill -{signal.SIGSTOP} $PPID; {CASES} resized; kill -{signal.SIGCONT} $PPID"
    execute(recorded("mprun", ["sh", "-c", script]), check=True)
    assert reasons()[0] == "no-keeper"


def test_opposite_options_are_refused():
    assert "either" in run("mprun", "--find-lost", "--no-find-lost", "true", status=125).stderr


def test_the_closing_line_gives_no_advice_on_the_workers_that_a_pool_kills():
    script = """if True:
        import multiprocessing
        kept = [str(number) for number in range(300_000)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(abs, range(10))"""
    said = run("mprun", "--find-lost", "-o", "c.bin", SYSTEM, "-c", script).stderr
    assert re.search(r" in about [\d,]+ blocks \(", said) and "not searched" not in said
