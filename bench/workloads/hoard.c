/* hoard THREADS BLOCKS SECONDS: builds a heap of so many blocks, keeps replacing some for so long,
 * and frees it. Prints the most CPU time, in milliseconds, that any few calls took. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A thread's CPU clock costs a system call, so it is read once for this many calls. */
enum { CALLS_A_READING = 64, MOST_THREADS = 256, REST_US = 20000, CALLS_A_REST = 200 };

typedef struct {
    pthread_t thread;
    long calls;
    double last, longest;
} worker;

static long blocks_each, seconds;
static pthread_barrier_t all_built;

static void replace(worker *w, void **slot, size_t size)
{
    free(*slot);
    *slot = size ? malloc(size) : NULL;
    if (++w->calls % CALLS_A_READING)
        return;
    struct timespec clock;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &clock);
    double now = (double)clock.tv_sec * 1e3 + (double)clock.tv_nsec / 1e6;
    w->longest = now - w->last > w->longest ? now - w->last : w->longest;
    w->last = now;
}

static void *hoard(void *argument)
{
    worker *w = argument;
    void **slots = calloc((size_t)blocks_each, sizeof *slots);
    for (long i = 0; i < blocks_each; i++)
        replace(w, &slots[i], 24 + i % 5 * 16);
    pthread_barrier_wait(&all_built);
    for (long i = 0, end = time(NULL) + seconds; time(NULL) < end; usleep(REST_US))
        for (int call = 0; call < CALLS_A_REST; call++, i = (i + 7919) % blocks_each)
            replace(w, &slots[i], 24 + i % 5 * 16);
    for (long i = 0; i < blocks_each; i++)
        replace(w, &slots[i], 0);
    /* Freeing the slots would make glibc merge every small block at once. */
    return slots;
}

int main(int argc, char **argv)
{
    static worker workers[MOST_THREADS];
    long threads = argc == 4 ? strtol(argv[1], NULL, 10) : 0;
    if (threads < 1 || threads > MOST_THREADS) {
        fputs("usage: hoard THREADS BLOCKS SECONDS\n", stderr);
        return 2;
    }
    blocks_each = strtol(argv[2], NULL, 10) / threads + 1;
    seconds = strtol(argv[3], NULL, 10);
    pthread_barrier_init(&all_built, NULL, (unsigned)threads);
    for (long i = 0; i < threads; i++)
        pthread_create(&workers[i].thread, NULL, hoard, &workers[i]);
    double longest = 0;
    for (long i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        longest = workers[i].longest > longest ? workers[i].longest : longest;
    }
    printf("%.2f\n", longest);
    return 0;
}
