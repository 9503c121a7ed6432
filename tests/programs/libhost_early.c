/* Linked into host_loader, so it starts before the preload library and ends after it. */
#include "tests/programs/host.h"

static void *blocks[3];

static void last_words(int status, void *block)
{
    (void)status;
    free(block);
    leak(THIRD, 1);
}

static void at_exit(void)
{
    free(blocks[1]);
    leak(THIRD, 1);
}

__attribute__((constructor)) static void before(void)
{
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = allocate(THIRD + 1);
    REQUIRE(on_exit(last_words, blocks[2]) == 0 && atexit(at_exit) == 0);
}

__attribute__((destructor)) static void after(void)
{
    free(blocks[0]);
    leak(THIRD, 1);
}
