/* Stacks of well-behaved programs. */
#include "tests/programs/unwind/scenario.h"

#include <alloca.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK_SIZE = 256 * 1024 };

typedef void caller(void (*then)(void));
caller call_with_cfa_in_register, call_with_cfa_in_memory;

static unsigned random_below(unsigned limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(state >> 33) % limit;
}

#define PLAIN_CALLER(name, size)               \
    FRAME static void name(void (*then)(void)) \
    {                                          \
        volatile char frame[size];             \
        frame[0] = 0;                          \
        then();                                \
        (void)frame[0];                        \
    }
PLAIN_CALLER(call_plainly, 8)
PLAIN_CALLER(call_from_twin, 8)
PLAIN_CALLER(call_from_larger_frame, 40)
PLAIN_CALLER(call_from_huge_frame, 300000)

FRAME static void call_after_alloca(void (*then)(void))
{
    volatile char *block = alloca(1 + 16 * random_below(4));
    block[0] = 0;
    then();
}

/* gcc finds such a frame through a pointer that it saves below the frame pointer. */
FRAME static void call_after_realigning(void (*then)(void))
{
    _Alignas(64) volatile char aligned[64];
    volatile char *block = alloca(1 + 16 * random_below(4));
    block[0] = aligned[0] = 0;
    then();
    (void)aligned[0];
}

static void (*in_handler)(void);

static void handle(int signal)
{
    (void)signal;
    in_handler(); /* NOLINT(bugprone-signal-handler) */
}

static void install_handler(int signal, void (*then)(void))
{
    struct sigaction action = {.sa_handler = handle, .sa_flags = SA_ONSTACK | SA_RESTART};
    action.sa_flags |= signal == SIGUSR1 ? SA_NODEFER : 0;
    in_handler = then;
    EXPECT(sigaction(signal, &action, NULL) == 0);
}

FRAME static void call_from_signal(void (*then)(void))
{
    install_handler(SIGUSR1, then);
    raise(SIGUSR1);
}

static void a_repeated_stack_is_kept(void)
{
    for (volatile int i = 0; i < 3; i++) {
        recurse(20, walk_and_compare);
        EXPECT(trace.depth > 20 && trace.kept == (i ? trace.depth : 0));
    }
}

static caller *callers[8];
static unsigned caller_count, level, wandering_walks, kept_frames;

FRAME static void wander(void)
{
    level++;
    for (unsigned turns = level < 9 ? random_below(4) : 0; turns > 0; turns--)
        callers[random_below(caller_count)](wander);
    if (random_below(4) == 0) {
        walk_and_compare();
        wandering_walks++;
        kept_frames += trace.kept;
    }
    level--;
}

static void wander_through(caller *const *choices, unsigned count)
{
    memcpy(callers, choices, count * sizeof *choices);
    caller_count = count;
    while (wandering_walks < 3000)
        wander();
    EXPECT(kept_frames > wandering_walks);
}

/* Different stacks here often have frames with the same pc and sp, over stale return addresses. */
static void reuse_is_exact_among_similar_frames(void)
{
    wander_through((caller *const[]){call_plainly, call_from_twin, call_from_larger_frame}, 3);
}

static void reuse_is_exact_with_alloca(void)
{
    wander_through((caller *const[]){call_plainly, call_after_alloca, call_after_alloca}, 3);
}

static void reuse_is_exact_with_expressions_and_signals(void)
{
    wander_through((caller *const[]){call_plainly, call_after_alloca, call_after_realigning,
                                     call_with_cfa_in_register, call_with_cfa_in_memory,
                                     call_from_signal},
                   6);
}

static uintptr_t inner_sp;
static void (*at_fixed_depth)(void);

FRAME static void walk_with_own_frame_pointer(void)
{
    void *volatile frame = __builtin_frame_address(0);
    walk_and_compare();
    (void)frame;
}

/* Ends at the same sp wherever it starts, and leaves the old frames above that intact. */
FRAME static void sink_to_fixed_depth(void)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (!inner_sp)
        inner_sp = here - 4096;
    volatile char *block = alloca(here - inner_sp);
    block[0] = 0;
    recurse(3, at_fixed_depth);
}

static void a_moved_frame_pointer_is_noticed(void)
{
    for (volatile int saved = 0; saved < 2; saved++) {
        at_fixed_depth = saved ? walk_with_own_frame_pointer : walk_and_compare;
        for (volatile int depth = 40; depth > 0; depth -= 10)
            recurse(depth, sink_to_fixed_depth);
    }
}

static void a_huge_frame_is_crossed(void)
{
    call_from_huge_frame(walk_and_compare);
}

static jmp_buf escape;

static void walk_and_jump(void)
{
    walk_and_compare();
    longjmp(escape, 1);
}

static void longjmp_leaves_no_stale_frames(void)
{
    for (volatile int depth = 1; depth < 20; depth++) {
        if (setjmp(escape) == 0)
            recurse(depth, walk_and_jump);
        recurse(20 - depth, walk_and_compare);
    }
}

static void signal_twice_on(void *stack)
{
    EXPECT(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_SIZE}, NULL) == 0);
    for (volatile int i = 0; i < 2; i++) {
        call_from_signal(walk_and_compare);
        EXPECT(trace.frames[trace.depth - 1].sp - (uintptr_t)stack < STACK_SIZE);
    }
    EXPECT(trace.kept > 0);
    EXPECT(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
    walk_and_compare();
}

static void signal_stacks_below_and_above_are_crossed(void)
{
    char above[STACK_SIZE];
    signal_twice_on(map_guarded(STACK_SIZE));
    signal_twice_on(above);
}

static volatile sig_atomic_t interruptions;

static void walk_interrupted(void)
{
    walk();
    EXPECT(!trace.cut);
    interruptions++;
}

static void call_library(void)
{
    EXPECT(abs(atoi("1")) == 1);
}

/* That includes prologues, epilogues, the PLT and functions that have no frame. */
static void any_instruction_can_be_interrupted(void)
{
    walk();
    install_handler(SIGALRM, walk_interrupted);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    while (interruptions < 500) {
        call_after_alloca(call_library);
        call_from_larger_frame(call_library);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static ucontext_t scheduler, coroutines[2];
static int running;

static void walk_and_yield(void)
{
    for (volatile int i = 0; i < 2; i++)
        walk();
    EXPECT(!trace.cut && trace.depth == 302 && trace.kept == trace.depth);
    swapcontext(&coroutines[running], &scheduler);
}

FRAME static void coroutine(void)
{
    for (;;)
        recurse(300, walk_and_yield);
}

static void a_coroutine_ends_whole_at_its_start_routine(void)
{
    for (volatile int i = 0; i < 2; i++) {
        getcontext(&coroutines[i]);
        coroutines[i].uc_stack = (stack_t){.ss_sp = map_guarded(STACK_SIZE), .ss_size = STACK_SIZE};
        makecontext(&coroutines[i], coroutine, 0);
    }
    for (volatile int turn = 0; turn < 9; turn++) {
        running = turn % 2;
        swapcontext(&scheduler, &coroutines[running]);
        if (turn % 3 == 0)
            walk_and_compare();
    }
}

static void walk_in_thread(void)
{
    recurse(10, walk);
    EXPECT(!trace.cut && trace.depth > 10);
}

static void a_16_kib_thread_stack_is_enough(void)
{
    run_in_thread(16 * 1024, walk_in_thread);
}

static mp_trace handed_on;

static void walk_with_handed_on_trace(void)
{
    trace = handed_on;
    mp_trace_reset(&trace);
    recurse(200, walk_and_compare);
    EXPECT(trace.kept == 0);
    handed_on = trace;
}

static void a_trace_passes_between_threads(void)
{
    walk_with_handed_on_trace();
    for (size_t size = 1 << 20; size <= 4 << 20; size *= 2)
        run_in_thread(size, walk_with_handed_on_trace);
}

static void deep_recursion_is_not_walked_again(void)
{
    for (volatile int depth = 10000; depth < 10003; depth++)
        recurse(depth, walk_and_compare);
    EXPECT(!trace.cut && trace.kept > 10000);
}

static void the_innermost_frames_survive_the_depth_limit(void)
{
    recurse(1, walk);
    int limit = MP_MAX_DEPTH + 1 - (int)trace.depth;
    static const int beyond[] = {-1, 0, 1, 2, 0, 3000, 6000, 9000, 8000, 5000, 0, 9000, 9000};
    for (volatile size_t i = 0; i < sizeof beyond / sizeof *beyond; i++) {
        recurse(limit + beyond[i], walk_and_compare);
        EXPECT(trace.cut == (beyond[i] > 0));
    }
    EXPECT(trace.kept == MP_MAX_DEPTH);
}

const scenario stack_scenarios[] = {
    SCENARIO(a_repeated_stack_is_kept),
    SCENARIO(reuse_is_exact_among_similar_frames),
    SCENARIO(reuse_is_exact_with_alloca),
    SCENARIO(reuse_is_exact_with_expressions_and_signals),
    SCENARIO(a_moved_frame_pointer_is_noticed),
    SCENARIO(a_huge_frame_is_crossed),
    SCENARIO(longjmp_leaves_no_stale_frames),
    SCENARIO(signal_stacks_below_and_above_are_crossed),
    SCENARIO(any_instruction_can_be_interrupted),
    SCENARIO(a_coroutine_ends_whole_at_its_start_routine),
    SCENARIO(a_16_kib_thread_stack_is_enough),
    SCENARIO(a_trace_passes_between_threads),
    SCENARIO(deep_recursion_is_not_walked_again),
    SCENARIO(the_innermost_frames_survive_the_depth_limit),
    {0},
};
