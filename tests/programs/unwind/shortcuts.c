/* Shortcuts read words without knowing that they are frames, and trust a digest of them. */
#include "capture/stacks/shortcuts.h"
#include "tests/programs/unwind/scenario.h"

#include <pthread.h>
#include <sys/mman.h>

enum { STACK_SIZE = 256 * 1024, LEVELS = 100 };

static _Thread_local unsigned taken;

/* A digest of the frames stands in for their id. */
void try_shortcut(mp_registers from)
{
    static _Thread_local mp_shortcuts *all;
    all = all ? all : map_guarded(sizeof *all);
    uint64_t digest = trace.cut, seed = mp_digest(0, mp_loader.epoch);
    for (size_t i = 0; i < trace.depth; i++)
        digest = mp_digest(digest, trace.frames[i].pc);
    uint32_t id = (uint32_t)(digest >> 32) | 1;
    uint32_t found = mp_shortcuts_find(all, MP_NATIVE_SHORTCUT_BITS, &trace.own, &from, seed);
    EXPECT(!found || found == id);
    taken += found != 0;
    if (!found)
        mp_shortcuts_learn(all, MP_NATIVE_SHORTCUT_BITS, &trace, &from, seed, id);
}

static void repeat_stacks(void)
{
    for (volatile int round = 0; round < 3; round++)
        for (volatile int depth = 1; depth <= 10; depth++)
            recurse(depth, walk);
    EXPECT(taken >= 15);
}

static void known_stacks_are_found_in_any_thread(void)
{
    repeat_stacks();
    run_in_thread(4 * STACK_SIZE, repeat_stacks);
}

static char *below_thread;
static int levels_left;

FRAME static void walk_at_each_level(void)
{
    volatile char frame[2000];
    frame[0] = 0;
    walk();
    if (levels_left-- > 0)
        recurse(1, walk_at_each_level);
    (void)frame[0];
}

/* The second stack ends lower, by every amount that could bring a frame to an old one's place. */
static void *replace_the_stack_below(void *unused)
{
    levels_left = LEVELS;
    run_on_stack(below_thread, STACK_SIZE, walk_at_each_level);
    EXPECT(mprotect(below_thread + STACK_SIZE / 2, STACK_SIZE / 2, PROT_NONE) == 0);
    for (size_t less = 0; less < 4096; less += 16) {
        levels_left = 0;
        run_on_stack(below_thread, STACK_SIZE / 2 - less, walk_at_each_level);
        EXPECT(!trace.cut);
    }
    return unused;
}

static void a_stack_that_adjoins_a_threads_own_may_be_replaced(void)
{
    const size_t size = 16 * STACK_SIZE;
    pthread_attr_t attributes;
    pthread_t thread;
    below_thread = map_guarded(STACK_SIZE + size);
    pthread_attr_init(&attributes);
    EXPECT(pthread_attr_setstack(&attributes, below_thread + STACK_SIZE, size) == 0);
    EXPECT(pthread_create(&thread, &attributes, replace_the_stack_below, NULL) == 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

/* A seed ends with a Python frame's position, and is added to the caller's digest. */
static void a_moved_stack_does_not_make_up_for_another_seed(void)
{
    const mp_registers here = {0x401000, 0x7f0000100000, 0};
    for (uintptr_t step = 16; step < 1 << 24; step *= 2) {
        mp_registers there = {here.pc, here.sp + step, 0};
        EXPECT(mp_caller_digest(&here) + mp_digest(1, step) !=
               mp_caller_digest(&there) + mp_digest(1, 0));
    }
}

/* Seeds stand for stacks that differ only in their return addresses. A lane that has changed hands
 * learns some a second time, perhaps with new ids. */
FRAME static void learn_many(void)
{
    enum { STACKS = 40, BITS = MP_NATIVE_SHORTCUT_BITS };
    mp_shortcuts *all = map_guarded(sizeof *all);
    const mp_registers from = MP_CALLER_REGISTERS();
    mp_unwind(&trace, from);
    for (uint32_t stack = 1; stack <= STACKS; stack++) {
        EXPECT(!mp_shortcuts_find(all, BITS, &trace.own, &from, mp_digest(0, stack)));
        EXPECT(mp_shortcuts_learn(all, BITS, &trace, &from, mp_digest(0, stack), stack + 1000));
        EXPECT(mp_shortcuts_learn(all, BITS, &trace, &from, mp_digest(0, stack), stack));
        EXPECT(mp_shortcuts_find(all, BITS, &trace.own, &from, mp_digest(0, stack)) == stack);
    }
    unsigned found = 0;
    for (uint32_t stack = 1; stack <= STACKS; stack++) {
        uint32_t id = mp_shortcuts_find(all, BITS, &trace.own, &from, mp_digest(0, stack));
        EXPECT(!id || id == stack);
        found += id != 0;
    }
    EXPECT(found > STACKS / 2);
}

static void one_footprint_serves_many_stacks(void)
{
    recurse(3, learn_many);
}

const scenario shortcut_scenarios[] = {
    SCENARIO(known_stacks_are_found_in_any_thread),
    SCENARIO(a_stack_that_adjoins_a_threads_own_may_be_replaced),
    SCENARIO(a_moved_stack_does_not_make_up_for_another_seed),
    SCENARIO(one_footprint_serves_many_stacks),
    {0},
};
