/* A server in miniature, whose events do not compress: a leak, a cache that turns over, temporary
 * blocks, and one early spike that is the peak unless the leak outgrows it.
 *
 *     long_run ROUNDS LEAKS_PER_ROUND WORKERS END
 *
 * Workers inherit a table. END is "exit", "kill", "wait" (prints "ready" and waits for a line),
 * "forever", or "recycle" (each worker is replaced 100 times, and then they exit). What it does
 * depends on nothing but its arguments, so two captures of it agree. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noinline))

enum { CACHE = 2000, TABLE = 500, SPIKE = 3000, TURNS_PER_ROUND = 1000, GENERATIONS = 100 };

static uint64_t state = 88172645463325252;
static void *cache[CACHE], *table[TABLE], *spiked[SPIKE];
static void *volatile sink;

static size_t draw(size_t limit)
{
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return (size_t)(state % limit);
}

static inline __attribute__((always_inline)) void *touched(size_t size)
{
    sink = memset(malloc(size), 1, size);
    return sink;
}

SITE static void leak(void)
{
    touched(16 + draw(200));
}

SITE static void replace_in_cache(void)
{
    size_t at = draw(CACHE);
    free(cache[at]);
    cache[at] = touched(32 + draw(400));
}

SITE static void use_scratch(void)
{
    free(touched(1 + draw(3000)));
}

SITE static void load_table(void)
{
    for (size_t i = 0; i < TABLE; i++)
        table[i] = touched(1000);
}

SITE static void spike(void)
{
    for (size_t i = 0; i < SPIKE; i++)
        spiked[i] = touched(4000 + draw(100));
    for (size_t i = 0; i < SPIKE; i++)
        free(spiked[i]);
}

SITE static void map_buffer(void)
{
    static void *buffer;
    if (buffer)
        munmap(buffer, 64 << 10);
    buffer = mmap(NULL, 64 << 10, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void serve(long rounds, long leaks, int spikes)
{
    for (long round = 0; round != rounds; round++) {
        for (long i = 0; i < leaks; i++)
            leak();
        for (int i = 0; i < TURNS_PER_ROUND; i++) {
            replace_in_cache();
            use_scratch();
        }
        map_buffer();
        if (spikes && round == rounds / 8)
            spike();
        usleep(1000);
    }
}

static void run_workers(long workers, long rounds, long leaks)
{
    for (long i = 0; i < workers; i++) {
        draw(1);
        if (fork() == 0) {
            free(table[i]);
            serve(rounds, leaks, 0);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        ;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    long rounds = atol(argv[1]), leaks = atol(argv[2]), workers = atol(argv[3]);
    const char *end = argv[4];
    load_table();
    if (strcmp(end, "forever") == 0)
        rounds = -1;
    for (int i = 0; workers && i < (strcmp(end, "recycle") == 0 ? GENERATIONS : 1); i++)
        run_workers(workers, rounds, leaks);
    if (!workers)
        serve(rounds, leaks, 1);
    if (strcmp(end, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(end, "wait") == 0)
        return write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &state, 1) < 0;
    return 0;
}
