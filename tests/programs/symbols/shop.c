/* The tests build this in many ways, and find each allocation by its size. */
#include <stdlib.h>

void *volatile kept;

static inline __attribute__((always_inline)) void reserve(size_t size)
{
    kept = malloc(size); /* line: reserve */
}

static __attribute__((noinline)) void restock(void)
{
    reserve(1001); /* line: restock */
}

__attribute__((noinline)) void open_shop(void)
{
    restock(); /* line: open_shop */
    kept = NULL;
}

int main(void)
{
    open_shop(); /* line: main */
    return kept != NULL;
}
