/* The program behind the frozen captures that freeze.py makes. Its argument names what it does.
 * tests/e2e/test_frozen.py expects the sizes here, so add to it and change nothing. */
#include <fcntl.h>
#include <mp/capture.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, MIB = 1 << 20, MILLISECOND = 1000 };

static void *volatile kept;

static inline __attribute__((always_inline)) void inlined(size_t size)
{
    kept = malloc(size);
}

static void leak(size_t size)
{
    inlined(size);
}

static void churn(int count, size_t size)
{
    while (count--)
        free(kept = malloc(size));
}

static void *named_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    kept = aligned_alloc(64, 128);
    free(kept);
    return unused;
}

static void map(void)
{
    kept = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, open("subject.c", O_RDONLY), 0);
    kept = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    kept = mremap(kept, PAGE, 3 * (size_t)PAGE, MREMAP_MAYMOVE);
}

static void calls(void)
{
    static char pool[64];
    pthread_t thread;
    pthread_create(&thread, NULL, named_thread, NULL);
    pthread_join(thread, NULL);
    map();
    mp_capture_note_alloc(pool, 24);
    mp_capture_note_alloc(pool + 32, 32);
    mp_capture_note_free(pool);
    kept = malloc((size_t)1 << 60);
}

static void family(void)
{
    leak(1000);
    if (fork() == 0) {
        leak(200);
        exit(3);
    }
    wait(NULL);
    execl("absent", "absent", NULL);
    execl("subject", "subject", "nothing", NULL);
}

static void touch(void)
{
    char *block = kept = malloc(64 * (size_t)MIB);
    madvise(block - (size_t)block % PAGE, 64 * (size_t)MIB, MADV_NOHUGEPAGE);
    memset(block, 1, MIB);
    mp_capture_mark("one");
    memset(block, 1, 3 * (size_t)MIB);
    mp_capture_mark("three");
}

static void phases(void)
{
    churn(3, 100);
    leak(1000);
    map();
    usleep(150 * MILLISECOND);
    mp_capture_mark("later");
    leak(200);
}

static void windows(void)
{
    for (size_t size = 100; size <= 200; size += 100) {
        leak(5);
        mp_capture_start();
        leak(size);
        mp_capture_stop();
    }
}

/* Each sleep has the tail drained, so its blocks are used again. Only the tail gets the last leak.
 */
static void die_later(bool with_parent)
{
    calls();
    for (int round = 0; round < 3; round++) {
        churn(120, 100);
        usleep(300 * MILLISECOND);
    }
    leak(1000);
    churn(40, 100);
    if (with_parent)
        kill(getppid(), SIGKILL);
    leak(200);
    raise(SIGKILL);
}

int main(int argc, char **argv)
{
    const char *what = argc > 1 ? argv[1] : "";
    if (strcmp(what, "calls") == 0)
        calls();
    else if (strcmp(what, "family") == 0)
        family();
    else if (strcmp(what, "touch") == 0)
        touch();
    else if (strcmp(what, "phases") == 0)
        phases();
    else if (strcmp(what, "windows") == 0)
        windows();
    else if (strcmp(what, "sample") == 0)
        churn(2000, 256), leak(64 * (size_t)MIB);
    else if (strcmp(what, "die") == 0)
        leak(1000), raise(SIGKILL);
    else if (strcmp(what, "die-later") == 0)
        die_later(argc > 2);
    else
        leak(30);
    return 0;
}
