/* Allocates once from each of 2^DEPTH distinct stacks, and leaks every third block. Usage:
 * many_stacks DEPTH */
#include <stdlib.h>

static void *volatile kept;
static volatile unsigned long calls;

static __attribute__((noinline)) void take_block(void)
{
    kept = malloc(16 + calls * 7919 % 1000);
    if (calls++ % 3)
        free(kept);
    kept = NULL;
}

static __attribute__((noinline)) void descend(unsigned depth) /* NOLINT(misc-no-recursion) */
{
    if (depth) {
        descend(depth - 1);
        descend(depth - 1);
    } else {
        take_block();
    }
    kept = NULL;
}

int main(int argc, char **argv)
{
    descend(argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 0);
    return 0;
}
