/* Allocation-heavy native workload with a known answer.
 *
 *   churn THREADS OPS_PER_THREAD [DEPTH]
 *
 * Each thread replaces random slots of a 64 Ki-slot table through 64 distinct
 * call paths, DEPTH + 4 frames below its start routine. Prints the number of
 * allocations and bytes that it requested, for comparison with a capture.
 * Build: cc -O2 -g -pthread churn.c -o churn   (no frame pointers, as distros do)
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define SLOTS 65536
#define KEEP_FRAME() __asm__ volatile("" ::: "memory") /* forbids a tail call */
#if __has_attribute(noipa)
#define FRAME __attribute__((noinline, noipa))
#else
#define FRAME __attribute__((noinline))
#endif

struct worker {
    pthread_t thread;
    uint64_t rng, ops, bytes;
    int depth;
    void *slot[SLOTS];
};

static uint64_t next(struct worker *w)
{
    w->rng ^= w->rng << 13;
    w->rng ^= w->rng >> 7;
    w->rng ^= w->rng << 17;
    return w->rng;
}

FRAME static void churn_leaf(struct worker *w, uint64_t r)
{
    void **slot = &w->slot[(r >> 16) % SLOTS];
    size_t size = 16 + 8 * (r & 63);
    free(*slot);
    *slot = malloc(size);
    *(volatile char *)*slot = 1;
    w->bytes += size;
}

typedef void step(struct worker *, uint64_t);
#define STEP(name, call)                                 \
    FRAME static void name(struct worker *w, uint64_t r) \
    {                                                    \
        call(w, r);                                      \
        KEEP_FRAME();                                    \
    }
#define LEVEL(n, call) \
    STEP(n##0, call)   \
    STEP(n##1, call)   \
    STEP(n##2, call)   \
    STEP(n##3, call)   \
    static step *const n[4] = {n##0, n##1, n##2, n##3};

LEVEL(inner, churn_leaf)
LEVEL(middle, inner[r & 3])
LEVEL(outer, middle[r >> 2 & 3])

FRAME static void descend(struct worker *w, int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth > 1) {
        descend(w, depth - 1);
    } else {
        for (uint64_t i = 0; i < w->ops; i++) {
            uint64_t r = next(w);
            outer[r >> 4 & 3](w, r);
        }
    }
    KEEP_FRAME();
}

static void *run(void *arg)
{
    struct worker *w = arg;
    descend(w, w->depth);
    for (size_t i = 0; i < SLOTS; i++)
        free(w->slot[i]);
    return NULL;
}

int main(int argc, char **argv)
{
    int threads = argc > 2 ? atoi(argv[1]) : 0;
    if (threads < 1) {
        fputs("usage: churn THREADS OPS_PER_THREAD [DEPTH]\n", stderr);
        return 2;
    }
    struct worker *all = calloc(threads, sizeof *all);
    uint64_t ops = 0, bytes = 0;
    for (int i = 0; i < threads; i++) {
        all[i].rng = 0x9e3779b97f4a7c15u * (i + 1);
        all[i].ops = strtoull(argv[2], NULL, 10);
        all[i].depth = argc > 3 ? atoi(argv[3]) : 16;
        pthread_create(&all[i].thread, NULL, run, &all[i]);
    }
    for (int i = 0; i < threads; i++) {
        pthread_join(all[i].thread, NULL);
        ops += all[i].ops;
        bytes += all[i].bytes;
    }
    free(all);
    printf("%" PRIu64 " %" PRIu64 "\n", ops, bytes);
    return 0;
}
