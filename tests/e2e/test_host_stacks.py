"""Awkward stacks neither harm the program nor get the wrong callers."""
import shutil

import pytest
from harness import program, run
from hosts import (
    CAPTURE,
    FIRST,
    SECOND,
    assert_whole,
    both_ways,
    captures,
    count,
    endings,
    events,
    only_size,
    stacks,
    totals,
    unharmed,
)

HOST = program("host_stacks")


def callers(stack):
    return stack[stack.index("leaf") + 1 :]


@pytest.mark.parametrize(
    "scenario, inner, reaches_main",
    [
        ("jumps", "jumper", True),
        ("contexts", "coroutine", False),
        ("signals", "handler", True),
        ("stretches", "stretcher", True),
    ],
)
def test_stacks_are_right_on_both_sides_of_a_change(scenario, inner, reaches_main):
    unharmed("mprun", [HOST, scenario])
    assert_whole()
    outside, inside = stacks(FIRST), stacks(SECOND)
    assert len(outside) == len(inside) == 100
    assert all(callers(stack)[0] == scenario and "main" in stack for stack in outside)
    assert {callers(stack)[0] for stack in inside} == {inner}
    assert {scenario in stack and "main" in stack for stack in inside} == {reaches_main}
    assert totals()["cut_stacks"] == 0


def test_a_handler_may_allocate_after_a_call_through_a_null_pointer():
    unharmed("mprun", [HOST, "bad_calls"])
    assert_whole()
    assert [callers(stack)[0] for stack in stacks(FIRST)] == ["bad_calls"]
    inside = stacks(SECOND)
    assert [callers(stack)[0] for stack in inside] == ["handler"] * 2
    assert not any("cut" in stack[:-1] for stack in inside)


@both_ways
def test_exceptions_pass_through_the_allocator(way):
    unharmed(way, [program("host_exceptions")])
    assert_whole()
    assert [stack[0] for stack in stacks(FIRST)] == ["main"] * 100
    assert [("thrower" in str(stack), "main" in stack) for stack in stacks(SECOND)] == [
        (1, 1)
    ] * 100


@both_ways
def test_a_small_thread_stack_has_room_for_every_slow_path(way):
    unharmed(way, [HOST, "small_stack"])
    assert_whole(files=2)
    assert (count(FIRST), count(SECOND)) == (1, 1)


@pytest.mark.parametrize("how", ["mprotect", "mmap", "munmap"])
def test_a_coroutine_may_run_beneath_a_guard_page_in_the_threads_own_stack(how):
    unharmed("mprun", [HOST, "carved_stack", how])
    assert_whole()
    assert [callers(stack)[0] for stack in stacks(FIRST)] == ["carve"]


def test_deep_recursion_is_whole_and_deeper_is_marked_and_counted():
    unharmed("mprun", [HOST, "recursion"])
    assert_whole()
    [deep], [deeper] = stacks(FIRST), stacks(SECOND)
    assert deep.count("descend") == 10_000 and "main" in deep and "cut" not in deep
    assert deeper[-1] == "cut" and "main" not in deeper
    assert totals()["cut_stacks"] == 1


@both_ways
def test_a_program_may_survive_the_overflow_of_its_stack(way):
    unharmed(way, [HOST, "overflows"], complains=True)
    run("mpcheck", CAPTURE)
    assert (count(FIRST), endings()) == (20, [("exit", 0)])


@both_ways
@pytest.mark.parametrize("scenario", ["timeouts", "endless_timeouts"])
def test_a_signal_handler_may_jump_out_of_a_hook(way, scenario):
    unharmed(way, [HOST, scenario], complains=True)
    run("mpcheck", "--heap", CAPTURE)
    run("mpcheck", "--strict", CAPTURE, status=1)
    assert count(FIRST) >= 100


def test_such_a_jump_leaves_no_lock_of_sampling_or_culling_to_hang_on():
    unharmed("mprun", [HOST, "timeouts_in_malloc"], complains=True, sample=1, min_lifetime="1h")
    assert (count(FIRST), endings()) == (1, [("exit", 0)])


def test_a_handler_that_interrupts_the_defining_of_a_stack_spoils_no_stack():
    unharmed("preload", [HOST, "timeouts_in_new_stacks"], complains=True)
    run("mpcheck", CAPTURE)
    failed = events("failed", "--stacks")
    assert len(failed) > 100
    for event in failed:
        names = (frame.get("function") for frame in event["frames"])
        functions = [name for name in names if name != "turn"]
        path = "".join({"turn_left": "0", "turn_right": "1"}[name] for name in functions[:14])
        assert int(path, 2) == event["size"] % 2**14 and functions[-1] == "_start"


def test_rotation_goes_on_after_such_a_jump():
    unharmed("mprun", [HOST, "timeouts"], complains=True, rotate="16K")
    run("mpcheck", *captures())
    assert count(FIRST) == 100
    assert len(captures()) > 3 and count(SECOND, [CAPTURE]) == 0 and count(SECOND) == 1


def test_a_hundred_thousand_short_lived_threads():
    unharmed("mprun", [HOST, "many_threads"])
    assert_whole()
    assert count(FIRST) == 100_000
    assert (
        run("mpcat", "--format=csv", "--events=thread", CAPTURE).stdout.count(",start,") == 100_001
    )


def test_a_million_distinct_stacks():
    unharmed("mprun", [HOST, "many_stacks"])
    assert_whole()
    lines = run(
        "mpcat", "--format=csv", "--events=alloc", *only_size(FIRST), CAPTURE
    ).stdout.splitlines()
    column = lines[0].split(",").index("stack")
    ids = {line.split(",", column + 1)[column] for line in lines[1:]}
    assert len(ids) == len(lines) - 1 == 1_000_000


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_generated_code_has_no_unwind_data():
    script = f"""
        function hot(n) {{ let sum = 0; for (let i = 0; i < n; i++) sum += i % 7; return sum; }}
        let total = 0;
        for (let i = 0; i < 2000; i++) total += hot(1000) + new ArrayBuffer({FIRST}).byteLength;
        console.log(total);"""
    unharmed("mprun", ["node", "-e", script])
    assert_whole()
    found = stacks(FIRST)
    assert len(found) == 2000
    assert all(stack[-1] == "cut" or "__libc_start_main" in stack for stack in found)
