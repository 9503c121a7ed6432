/* Missing and false unwind data, and hosts that are short of something. */
#include "tests/programs/unwind/scenario.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum { STACK_SIZE = 256 * 1024, PAGE = 4096 };

typedef void caller(void (*then)(void));
typedef void false_caller(void (*then)(void), uintptr_t fp);
caller call_without_data, call_without_data_end, call_with_cfa_in_register;
caller call_from_bare_frame, call_from_bare_dead_end;
false_caller call_with_frame_pointer, call_with_false_data;

static _Thread_local unsigned system_calls;
static bool memory_is_short;

long __real_syscall(long number, ...);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    system_calls++;
    if (number == SYS_mmap && memory_is_short) {
        errno = ENOMEM;
        return -1;
    }
    return __real_syscall(number, a, b, c, d, e, f);
}

FRAME static void expect_whole_stack_through(caller *function)
{
    walk_and_compare();
    uint32_t depth = trace.depth;
    uintptr_t outermost = trace.frames[0].pc;
    for (volatile int i = 0; i < 2; i++)
        function(walk);
    EXPECT(!trace.cut && trace.depth == depth + 1 && trace.frames[0].pc == outermost);
    EXPECT(trace.kept == trace.depth);
}

static void code_without_data_is_crossed_by_frame_pointer(void)
{
    expect_whole_stack_through(call_without_data);
}

static void code_without_data_or_frame_pointer_is_crossed_by_reading_it(void)
{
    expect_whole_stack_through(call_from_bare_frame);
}

FRAME static void a_frame_with_no_way_out_is_crossed_from_its_entry(void)
{
    walk_and_compare();
    uint32_t depth = trace.depth;
    call_from_bare_dead_end(walk);
    EXPECT(!trace.cut && trace.depth == depth + 1);
}

FRAME static void an_outer_frame_pointer_does_not_hide_callers(void)
{
    void *volatile frame = __builtin_frame_address(0);
    caller *volatile unnamed = call_from_bare_dead_end;
    unnamed(walk);
    EXPECT(frame && trace.cut && trace.depth == 1);
}

static void generated_code_is_crossed_by_frame_pointer(void)
{
    char *code = map_guarded(STACK_SIZE);
    size_t size = (uintptr_t)call_without_data_end - (uintptr_t)call_without_data;
    memcpy(code, (const void *)call_without_data, size);
    EXPECT(mprotect(code, STACK_SIZE, PROT_READ | PROT_EXEC) == 0);
    __builtin___clear_cache(code, code + size);
    expect_whole_stack_through((caller *)code);
    EXPECT(!mp_module_at(trace.frames[trace.depth - 1].pc));
}

static void expect_cut_with(uintptr_t fp)
{
    for (volatile int i = 0; i < 2; i++) {
        call_with_frame_pointer(walk, fp);
        EXPECT(trace.cut && trace.depth == 1);
    }
    for (volatile int i = 0; i < 2; i++) {
        call_with_false_data(walk, fp);
        EXPECT(trace.cut);
    }
}

static uintptr_t stack_top;

static void try_garbage(void)
{
    uintptr_t unreadable = (uintptr_t)map_guarded(STACK_SIZE) - PAGE;
    volatile uintptr_t loop[2] = {(uintptr_t)loop, 42};
    const uintptr_t garbage[] = {0,         1,          PAGE,           -1UL,
                                 -8UL,      -16UL,      -24UL,          INTPTR_MAX - 7,
                                 1UL << 47, unreadable, (uintptr_t)loop};
    for (size_t i = 0; i < sizeof garbage / sizeof *garbage; i++)
        expect_cut_with(garbage[i]);
    for (uintptr_t fp = stack_top - 15; stack_top && fp < stack_top + 32; fp++)
        expect_cut_with(fp);
}

static void garbage_frame_pointers_cut_the_stack(void)
{
    try_garbage();
    run_in_thread(4 * STACK_SIZE, try_garbage);
    char *stack = map_guarded(STACK_SIZE);
    stack_top = (uintptr_t)stack + STACK_SIZE;
    run_on_stack(stack, STACK_SIZE, try_garbage);
}

static void every_word_of_the_stack_can_be_taken_for_a_frame(void)
{
    walk();
    uintptr_t start = trace.frames[trace.depth - 1].sp, end = trace.frames[0].sp + 2 * PAGE;
    for (uintptr_t fp = start; fp < end; fp += sizeof fp) {
        call_with_frame_pointer(walk, fp);
        call_with_false_data(walk, fp);
    }
}

static uintptr_t abandoned_frame;
static ucontext_t outside;

static void point_past_the_stack(void)
{
    call_with_false_data(walk, stack_top + PAGE);
}

static void point_into_neighbour(void)
{
    call_with_frame_pointer(walk, abandoned_frame);
}

FRAME static void abandon_stack(void)
{
    abandoned_frame = (uintptr_t)__builtin_frame_address(0);
    setcontext(&outside);
}

static void a_neighbouring_stack_may_be_unmapped(void)
{
    char *stack = map_guarded(2 * STACK_SIZE);
    stack_top = (uintptr_t)stack + STACK_SIZE;
    getcontext(&outside);
    if (!abandoned_frame)
        run_on_stack(stack + STACK_SIZE, STACK_SIZE, abandon_stack);

    void (*const strays[])(void) = {point_past_the_stack, point_into_neighbour};
    for (volatile int turn = 0; turn < 4; turn++) {
        bool mapped = turn % 2 == 0;
        mprotect(stack + STACK_SIZE, STACK_SIZE, mapped ? PROT_READ : PROT_NONE);
        run_on_stack(stack, STACK_SIZE, strays[turn / 2]);
        EXPECT(trace.cut == !mapped && trace.depth == 1);
    }
}

static void count_system_calls(void)
{
    for (volatile int round = 0; round < 2; round++) {
        system_calls = 0;
        for (int depth = 1; depth < 1000; depth += 37)
            recurse(depth, walk_only);
    }
    EXPECT(system_calls == 0 && !trace.cut);
}

static void a_warm_walk_makes_no_system_call(void)
{
    count_system_calls();
    run_in_thread(4 * STACK_SIZE, count_system_calls);
}

static void the_stack_is_cut_when_memory_is_short(void)
{
    for (volatile int round = 0; round < 2; round++) {
        memory_is_short = true;
        recurse(1000, walk_only);
        EXPECT(trace.cut && trace.depth < 1000 && (trace.depth > 0) == (round > 0));
        memory_is_short = false;
        recurse(round ? 1000 : 1, walk_only);
        EXPECT(!trace.cut);
    }
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && defined(__OPTIMIZE__)
static void walk_the_slowest_way(void)
{
    call_from_bare_dead_end(walk_only);
    call_with_cfa_in_register(walk_only);
}

static void a_walk_needs_under_2_kib_of_stack(void)
{
    char *stack = memset(map_guarded(STACK_SIZE), 'x', STACK_SIZE);
    run_on_stack(stack, STACK_SIZE, walk_the_slowest_way);
    uintptr_t lowest = (uintptr_t)stack + strspn(stack, "x");
    EXPECT(!trace.cut && trace.frames[trace.depth - 1].sp - lowest < 2048);
}
#endif

const scenario hostile_scenarios[] = {
    SCENARIO(code_without_data_is_crossed_by_frame_pointer),
    SCENARIO(code_without_data_or_frame_pointer_is_crossed_by_reading_it),
    SCENARIO(a_frame_with_no_way_out_is_crossed_from_its_entry),
    SCENARIO(an_outer_frame_pointer_does_not_hide_callers),
    SCENARIO(generated_code_is_crossed_by_frame_pointer),
    SCENARIO(garbage_frame_pointers_cut_the_stack),
    SCENARIO(every_word_of_the_stack_can_be_taken_for_a_frame),
    SCENARIO(a_neighbouring_stack_may_be_unmapped),
    SCENARIO(a_warm_walk_makes_no_system_call),
    SCENARIO(the_stack_is_cut_when_memory_is_short),
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && defined(__OPTIMIZE__)
    SCENARIO(a_walk_needs_under_2_kib_of_stack),
#endif
    {0},
};
