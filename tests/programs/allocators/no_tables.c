/* Callers of many shapes, to be built without unwind tables. `outer` has a frame pointer in any
 * build, which a walk could take for theirs. */
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define FRAME __attribute__((noinline))

static void *volatile sink;
static volatile int turns = 3;

FRAME void leaf(size_t size)
{
    sink = malloc(size); // NOLINT(bugprone-signal-handler): the signal is raised, not sent
    sink = NULL;
}

FRAME void with_registers(size_t size)
{
    double sum = 0;
    for (int i = 0, a = turns, b = turns * 7, c = turns * 9; i < turns; i++, a += b, b ^= c) {
        leaf(size);
        sum += a * 0.5 + b + c;
    }
    turns = sum > 0 ? 3 : 4;
}

FRAME void with_array(size_t size)
{
    char text[20000];
    snprintf(text, sizeof text, "%d %d %d %d %d %d %d", turns, 1, 2, 3, 4, 5, 6);
    with_registers(size);
    if (!text[0])
        abort();
}

FRAME void with_alloca(size_t size)
{
    sink = alloca(size / 100);
    with_array(size);
    sink = NULL;
}

FRAME void with_tail_call(size_t size)
{
    with_alloca(size);
    fflush(stdout);
}

static void (*volatile indirect)(size_t) = with_tail_call;

FRAME void handler(int number)
{
    leaf(100002);
    turns = number;
}

FRAME _Noreturn void never_returns(size_t size)
{
    leaf(size);
    exit(0);
}

/* Nothing says where its frame ends, unless it has a frame pointer. */
FRAME _Noreturn void never_returns_nor_is_named(size_t size)
{
    leaf(size);
    never_returns(100004);
}

static void (*volatile last)(size_t) = never_returns_nor_is_named;

FRAME void middle(void)
{
    indirect(100001);
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    last(100003);
    sink = NULL;
}

FRAME void outer(void)
{
    sink = __builtin_frame_address(0);
    middle();
    sink = NULL;
}

int main(void)
{
    outer();
    return 1;
}
