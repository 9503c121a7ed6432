/* Fills the heap, frees it, and prints its anonymous RSS in bytes before and after a trim, and
 * the usable size of all the short-lived blocks.
 *
 *   -m N  mebibytes for each thread      -s N  the size of a block; 0 for a mix
 *   -t N  threads, which stay alive      -f N  children, which share 16 MiB of blocks
 *   -p N  keep a block after every Nth   -a    allocate those beforehand, apart from the rest
 *   -r    free in a random order         -k    free nothing
 *   -b    first free a large block, after which glibc lets tops grow to twice its size
 *   -v N  first reserve mebibytes, and never touch them
 *   -c    trim once beforehand too       -i    empty the thread's cache in tcmalloc after freeing
 *   -w N  milliseconds to rest before the trim */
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
#include <sys/wait.h>
#include <unistd.h>

#define SITE static __attribute__((noinline))

enum { MIB = 1 << 20, MOST_BLOCKS = 1 << 20, MOST_THREADS = 32 };

static size_t option[128] = {['m'] = 48, ['s'] = 1000};
static size_t usable;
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
    size_t count = 0, size = option['s'], every = option['p'], pin_size = size ? size : 32;
    for (size_t i = 0; option['a'] && i < option['m'] * MIB / size / every; i++)
        pin(pin_size);
    for (size_t total = 0; total < option['m'] * MIB && count < MOST_BLOCKS; count++) {
        size_t most = size ? 1 : (size_t)64 << rand_r(&seed) % 9;
        size_t bytes = size ? size : 16 + (size_t)rand_r(&seed) % most;
        blocks[count] = scratch(bytes);
        total += bytes;
        usable += malloc_usable_size(blocks[count]);
        if (every && !option['a'] && (count + 1) % every == 0)
            pin(pin_size);
    }
    if (!option['t'])
        pin(pin_size);
    for (size_t i = 0; !option['k'] && i < count; i++) {
        size_t other = option['r'] ? i + (size_t)rand_r(&seed) % (count - i) : i;
        free(blocks[other]);
        blocks[other] = blocks[i];
    }
    if (option['i']) {
        void (*empty_cache)(void) = dlsym(RTLD_DEFAULT, "MallocExtension_MarkThreadIdle");
        empty_cache();
    }
}

static void *work(void *go)
{
    pin(1); /* which gives the thread an arena of its own */
    sem_post(&done);
    sem_wait(go);
    churn();
    sem_post(&done);
    for (;;)
        pause();
    return NULL;
}

static void churn_in_threads(size_t threads)
{
    static sem_t go[MOST_THREADS];
    sem_init(&done, 0, 0);
    for (size_t i = 0; i < threads; i++) {
        pthread_t thread;
        if (i == MOST_THREADS || sem_init(&go[i], 0, 0) ||
            pthread_create(&thread, NULL, work, &go[i]))
            abort();
        sem_wait(&done);
    }
    for (size_t i = 0; i < threads; i++) {
        sem_post(&go[i]);
        sem_wait(&done);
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
    if (jemalloc)
        jemalloc("arena.4096.purge", NULL, NULL, NULL, 0);
    else if (tcmalloc)
        tcmalloc();
    else
        malloc_trim(0);
}

/* Returns in each child. */
static void fork_workers(size_t workers)
{
    for (size_t i = 0; i < 16 * MIB / 1000; i++)
        scratch(1000);
    for (size_t i = 0; i < workers; i++)
        if (fork() == 0)
            return;
    while (wait(NULL) > 0)
        continue;
    exit(0);
}

int main(int argc, char **argv)
{
    for (int flag; (flag = getopt(argc, argv, "m:s:t:f:p:v:w:arkbci")) > 0;)
        option[flag] = optarg ? strtoul(optarg, NULL, 10) : 1;
    if (option['b'])
        free(kept = malloc(30 * MIB));
    if (option['v'])
        kept = malloc(option['v'] * MIB);
    if (option['f'])
        fork_workers(option['f']);
    if (option['t'])
        churn_in_threads(option['t']);
    else
        churn();
    if (option['c'])
        trim();
    usleep((useconds_t)option['w'] * 1000);
    mp_capture_mark("freed");
    long before = anonymous_rss();
    trim();
    printf("%ld %ld %zu\n", before, anonymous_rss(), usable);
    return 0;
}
