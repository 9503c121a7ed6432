/* Fills the heap, frees it, and prints its anonymous RSS in bytes before and after a trim.
 *
 *   -m N  mebibytes for each thread     -s N  the size of a block; 0 for a mix
 *   -t N  threads, which stay alive     -e    they end instead
 *   -p N  keep a block after every Nth  -a    allocate those beforehand, apart from the rest
 *   -r    free in a random order        -k    free nothing
 *   -b    first free a large block, after which glibc lets tops grow to twice its size
 *   -w N  milliseconds to rest before the trim; -W N, after it
 *   -u    print the usable size of every class instead */
#include "include/mp/capture.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SITE static __attribute__((noinline))

enum { MIB = 1 << 20, MOST_BLOCKS = 1 << 20, MOST_THREADS = 16 };

static size_t mebibytes = 48, size = 1000, pin_every, threads;
static bool apart, shuffled, keeps_all, threads_end;
static void *volatile kept;
static sem_t done;

static void *filled(void *block, size_t bytes)
{
    if (!block)
        abort();
    return memset(block, 1, bytes);
}

SITE void *scratch(size_t bytes)
{
    return kept = filled(malloc(bytes), bytes);
}

SITE void pin(size_t bytes)
{
    kept = filled(malloc(bytes), bytes);
    kept = NULL;
}

/* Threads take turns, so they can share the list. */
static void churn(void)
{
    static void *blocks[MOST_BLOCKS];
    unsigned seed = 1;
    size_t count = 0, pin_size = size ? size : 32;
    for (size_t i = 0; apart && i < mebibytes * MIB / size / pin_every; i++)
        pin(pin_size);
    for (size_t total = 0; total < mebibytes * MIB && count < MOST_BLOCKS; count++) {
        size_t bytes = size ? size : 16 + (size_t)rand_r(&seed) % (64u << rand_r(&seed) % 9);
        blocks[count] = scratch(bytes);
        total += bytes;
        if (pin_every && !apart && (count + 1) % pin_every == 0)
            pin(pin_size);
    }
    if (!threads)
        pin(pin_size);
    for (size_t i = 0; !keeps_all && i < count; i++) {
        size_t other = shuffled ? i + (size_t)rand_r(&seed) % (count - i) : i;
        free(blocks[other]);
        blocks[other] = blocks[i];
    }
}

static void *work(void *go)
{
    pin(1); /* which gives the thread an arena of its own */
    sem_post(&done);
    sem_wait(go);
    churn();
    sem_post(&done);
    while (!threads_end)
        pause();
    return NULL;
}

static void churn_in_threads(void)
{
    static sem_t go[MOST_THREADS];
    pthread_t ids[MOST_THREADS];
    sem_init(&done, 0, 0);
    for (size_t i = 0; i < threads; i++) {
        sem_init(&go[i], 0, 0);
        if (pthread_create(&ids[i], NULL, work, &go[i]))
            abort();
        sem_wait(&done);
    }
    for (size_t i = 0; i < threads; i++) {
        sem_post(&go[i]);
        sem_wait(&done);
        if (threads_end)
            pthread_join(ids[i], NULL);
    }
}

static long anonymous_rss(void)
{
    static char text[8192];
    int fd = open("/proc/self/smaps_rollup", O_RDONLY);
    if (fd < 0 || read(fd, text, sizeof text - 1) <= 0)
        abort();
    close(fd);
    return atol(strstr(text, "Anonymous:") + strlen("Anonymous:")) * 1024;
}

/* In whichever way the process's allocator has. */
static void trim(void)
{
    int (*jemalloc)(const char *, void *, size_t *, void *, size_t) =
        dlsym(RTLD_DEFAULT, "mallctl");
    void (*tcmalloc)(void) = dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory");
    void (*mimalloc)(bool) = dlsym(RTLD_DEFAULT, "mi_collect");
    if (jemalloc)
        jemalloc("arena.4096.purge", NULL, NULL, NULL, 0);
    else if (tcmalloc)
        tcmalloc();
    else if (mimalloc)
        mimalloc(true);
    else
        malloc_trim(0);
}

static int print_classes(void)
{
    for (size_t bytes = 1; bytes <= 128 << 10; bytes++) {
        void *block = malloc(bytes);
        printf("%zu\n", bytes = malloc_usable_size(block));
        free(block);
    }
    return 0;
}

int main(int argc, char **argv)
{
    size_t rest = 0, rest_after = 0;
    for (int flag; (flag = getopt(argc, argv, "m:s:t:p:w:W:arkebu")) > 0;) {
        size_t number = optarg ? strtoul(optarg, NULL, 10) : 0;
        mebibytes = flag == 'm' ? number : mebibytes;
        size = flag == 's' ? number : size;
        threads = flag == 't' && number <= MOST_THREADS ? number : threads;
        pin_every = flag == 'p' ? number : pin_every;
        rest = flag == 'w' ? number : rest;
        rest_after = flag == 'W' ? number : rest_after;
        apart |= flag == 'a';
        shuffled |= flag == 'r';
        keeps_all |= flag == 'k';
        threads_end |= flag == 'e';
        if (flag == 'b')
            free(kept = malloc(30 * MIB));
        if (flag == 'u')
            return print_classes();
    }
    threads ? churn_in_threads() : churn();
    usleep((useconds_t)rest * 1000);
    mp_capture_mark("freed");
    long before = anonymous_rss();
    trim();
    printf("%ld %ld\n", before, anonymous_rss());
    mp_capture_mark("trimmed");
    usleep((useconds_t)rest_after * 1000);
    return 0;
}
