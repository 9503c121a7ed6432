/* Registers so many exit handlers before the preload library's constructor registers its own. */
#include <stdlib.h>

static void handler(void)
{
}

__attribute__((constructor)) static void start(void)
{
    const char *wanted = getenv("HANDLERS");
    for (long count = wanted ? strtol(wanted, NULL, 10) : 0; count; count--)
        atexit(handler);
}
