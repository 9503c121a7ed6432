/* Built twice, with names of one length, so that the two have the same layout. */
#include <stdlib.h>

#ifndef NAME
#define NAME plugin_one
#endif

static _Thread_local char *volatile last[32];

__attribute__((noinline)) static void *NAME(size_t size)
{
    last[size % 32] = malloc(size);
    return last[size % 32];
}

void *enter(size_t size);
void *enter(size_t size)
{
    return NAME(size);
}
