/* jemalloc's entry points. With an argument, it also resets an arena. */
#include <dlfcn.h>
#include <jemalloc/jemalloc.h>
#include <stdio.h>

static void (*volatile release)(void *, int) = dallocx;

static int reset_arena(void)
{
    unsigned arena;
    char control[64];
    if (mallctl("arenas.create", &arena, &(size_t){sizeof arena}, NULL, 0) != 0)
        return 1;
    snprintf(control, sizeof control, "arena.%u.reset", arena);
    return !mallocx(100, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE) ||
           mallctl(control, NULL, NULL, NULL, 0) != 0;
}

int run(int argc)
{
    void *block = rallocx(mallocx(100001, 0), 100002, MALLOCX_ZERO);
    if (xallocx(block, 100003, 0, 0) < 100003 || xallocx(block, (size_t)1 << 50, 0, 0) >> 50)
        return 1;
    sdallocx(block, 100003, 0);
    release(mallocx(100004, MALLOCX_ALIGN(4096)), 0);
    void *(*looked_up)(size_t, int) = (void *(*)(size_t, int))dlsym(RTLD_DEFAULT, "mallocx");
    dallocx(looked_up(100005, 0), 0);
    return argc > 1 ? reset_arena() : 0;
}

int main(int argc, char **argv)
{
    (void)argv;
    return run(argc);
}
