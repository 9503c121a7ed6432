"""The cases for the search for lost blocks, and reading its results out of captures."""
import os
from collections import Counter
from dataclasses import dataclass, field

import pytest
from harness import program
from hosts import events

# The sizes of tests/programs/search.h.
LOST, INDIRECT, POSSIBLE, REACHABLE = range(201, 205)
LARGE = 1 << 20

CASES = program("search_cases")
# A sanitized mprun would use ptrace to look for leaks of its own.
WITHOUT_PTRACE = ["env", "LSAN_OPTIONS=detect_leaks=0", CASES, "without_ptrace"]
NO_PTRACE = [*WITHOUT_PTRACE, "refuse"]

# The sizes of the blocks that each case loses, directly or not.
LOSSES = {
    "shapes": {LOST: 4, INDIRECT: 99},
    "odd_memory": {LOST: 1},
    "large_blocks": {LOST: 4, INDIRECT: 99, LARGE + LOST: 1, LARGE + INDIRECT: 1},
    "only_in_epoll": {LOST: 1},
    "interior": {LOST: 1},
    "freed_holders": {LOST: 60},
    "resized": {LOST: 1},
    "exit_in_call": {LOST: 1, INDIRECT: 1},
    "mappings": {LOST: 1},
    "thread_locals": {LOST: 3, INDIRECT: 3},
    "ended_thread": {LOST: 2, INDIRECT: 2},
    "registers": {LOST: 1},
    "busy_threads": {LOST: 1, INDIRECT: 1},
    "main_ends_first": {LOST: 1, INDIRECT: 1},
    "signal_stack": {LOST: 1},
    "coroutine": {LOST: 1, INDIRECT: 1},
}


def allocator(library):
    if library and os.environ.get("MP_SANITIZED"):
        pytest.skip("a sanitizer cannot share mprun with another allocator")
    return ["env", f"LD_PRELOAD={library}"]


def case(name):
    return [CASES, name, program("libsearch_locals.so")]


@dataclass
class Search:
    pid: int
    reason: str = None
    last: bool = False
    cautious: bool = False
    found: Counter = field(default_factory=Counter)  # of (kind, size)
    addresses: set = field(default_factory=set)

    def sizes(self, *kinds):
        return Counter(size for kind, size in self.found.elements() if kind in kinds)

    def lost(self):
        """The sizes of the blocks that are lost, directly or not."""
        return self.sizes("lost", "indirect")


def searches(files=None):
    """Those that ended or were skipped, in that order."""
    done, open_ones, sizes, at_begin = [], {}, {}, {}
    for event in events("alloc,search,unreached", files=files):
        pid, kind = event["pid"], event["kind"]
        if event["event"] == "alloc":
            # A child has its parent's blocks, at the same addresses.
            sizes[pid, event["address"]] = sizes[event["address"]] = event["size"]
        elif event["event"] == "unreached":
            known, address = at_begin[pid], event["address"]
            if address not in open_ones[pid].addresses:
                open_ones[pid].found[kind, known.get((pid, address), known[address])] += 1
            open_ones[pid].addresses.add(address)
        elif kind == "begin":
            open_ones[pid], at_begin[pid] = Search(pid, last=bool(event.get("last"))), dict(sizes)
        else:
            done.append(open_ones.pop(pid, Search(pid)))
            done[-1].reason, done[-1].cautious = event.get("reason"), bool(event.get("cautious"))
    return done


def only_search(files=None):
    (search,) = searches(files)
    assert search.reason is None
    return search


def reasons():
    return [event.get("reason") for event in events("search") if event["kind"] != "begin"]
