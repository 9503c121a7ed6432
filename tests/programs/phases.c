/* Keeps 50 MiB that the kernel has filled, and has a peak of 200 MiB. Then, each after a mark: two
 * brief peaks of 60 MiB that are mapped and allocated, and a peak that ends with a fork. */
#include "include/mp/capture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static void *volatile kept;

static void *map(size_t size, int flags)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static void touch_and_free(size_t size)
{
    free(kept = memset(malloc(size), 1, size));
}

int main(void)
{
    kept = map(50 * MIB, MAP_POPULATE);
    touch_and_free(200 * MIB);
    mp_capture_mark("mapped");
    munmap(memset(map(60 * MIB, 0), 1, 60 * MIB), 60 * MIB);
    mp_capture_mark("allocated");
    touch_and_free(60 * MIB);
    mp_capture_mark("forked");
    touch_and_free(200 * MIB);
    if (fork() == 0)
        _exit(!(kept = malloc(1)));
    return wait(NULL) < 0;
}
