/* Its constructor allocates from many stacks: in 512 places that run once each, or under
 * CONSTRUCTOR_LOOPS=N in 128 places that run N times. Each place leaves one block. */
#include <stdlib.h>

enum { DEPTH = 9, KEPT_SIZE = 30011 };

static void *volatile block;
static volatile int returns;

/* NOLINTNEXTLINE(misc-no-recursion): it is what makes the stacks */
static __attribute__((noinline)) void branch(int depth, size_t last_size)
{
    if (depth) {
        branch(depth - 1, 0);
        returns++;
        branch(depth - 1, last_size);
    } else {
        block = malloc(last_size ? last_size : 1);
        if (!last_size)
            free(block);
    }
    returns++;
}

#define FOUR(statement) statement statement statement statement
#define PLACE                 \
    branch(DEPTH, KEPT_SIZE); \
    returns++;

#define MANY_PLACES FOUR(FOUR(FOUR(PLACE PLACE)))

void construct(void);

/* NOLINTNEXTLINE(readability-function-size): each place must be a call of its own */
__attribute__((constructor)) void construct(void)
{
    const char *loops = getenv("CONSTRUCTOR_LOOPS");
    if (!loops) {
        FOUR(MANY_PLACES)
    }
    for (volatile int left = loops ? atoi(loops) : 0; left > 0; left--) {
        MANY_PLACES
    }
}
