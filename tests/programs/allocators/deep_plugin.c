/* A plug-in for back_doors.c. With IDLE it needs no C library, and with APART it frees nothing that
 * it is given. */
#include <stdlib.h>
#include <sys/mman.h>

void *kept;

#ifndef IDLE
__attribute__((constructor)) static void start(void)
{
    free(calloc(1, 100002));
}
#endif

int run(void *given)
{
#if !defined(IDLE) && !defined(APART)
    free(given);
#endif
#ifdef MAPS
    munmap(mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 20);
#endif
#ifndef IDLE
    kept = malloc(100003);
#endif
    return given != NULL;
}
