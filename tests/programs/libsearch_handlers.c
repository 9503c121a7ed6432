/* Registers so many exit handlers before the preload library's constructor registers its own. */
#include <stdlib.h>

static void handler(void)
{
}

__attribute__((constructor)) static void start(void)
{
    for (long count = strtol(getenv("HANDLERS"), NULL, 10); count; count--)
        atexit(handler);
}
