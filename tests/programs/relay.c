/* relay THREADS STEPS: threads swap blocks through a few shared slots, and free or grow what they
 * get. Mappings go round likewise. Everything is released by the end. */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { SLOTS = 8, MOST_THREADS = 64, PAGE = 1 << 16 };

static _Atomic(void *) blocks[SLOTS], mappings[SLOTS];
static atomic_ulong allocations;
static long steps;

static void pass_mapping(unsigned choice)
{
    void *fresh = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fresh = mremap(fresh, PAGE, 2 * PAGE, MREMAP_MAYMOVE);
    void *old = atomic_exchange(&mappings[choice % SLOTS], fresh);
    if (old)
        munmap(old, 2 * PAGE);
}

static void *relay(void *argument)
{
    unsigned seed = (unsigned)(uintptr_t)argument;
    void *block = NULL;
    for (long step = 0; step < steps; step++) {
        unsigned choice = (unsigned)rand_r(&seed);
        /* Too large for a thread's own cache, so other threads get the address at once. */
        size_t size = choice % 3 ? 1100 + choice / 8 % 4 * 1000 : 24;
        if (choice % 5 == 0) {
            free(block);
            block = NULL;
        }
        if (choice % 97 == 0 && realloc(block, PTRDIFF_MAX))
            abort();
        if (choice % 64 == 0)
            pass_mapping(choice / 64);
        block = atomic_exchange(&blocks[choice / 256 % SLOTS], realloc(block, size));
    }
    free(block);
    allocations += (unsigned long)steps;
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[MOST_THREADS];
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MOST_THREADS)
        return 2;
    steps = strtol(argv[2], NULL, 10);
    mallopt(M_ARENA_MAX, 1);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, relay, (void *)(uintptr_t)i);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    for (int slot = 0; slot < SLOTS; slot++) {
        free(blocks[slot]);
        if (mappings[slot])
            munmap(mappings[slot], 2 * PAGE);
    }
    printf("%lu\n", allocations);
    return 0;
}
