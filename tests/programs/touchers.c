/* Touches pages of mappings that other functions made, as a bundled allocator's users do. */
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define MIB ((size_t)1 << 20)

static char *arena, *block;
static volatile int returns;

static APART void reserve(size_t size, int advice)
{
    arena = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena == MAP_FAILED)
        exit(1);
    madvise(arena, size, advice);
}

/* It is slow, so that it is sampled even on a busy machine. */
static APART void fill(volatile char *start, size_t size)
{
    for (size_t at = 0; at < size; at += 4)
        start[at] = (char)(returns = returns % 1000003 * 7 + 1);
}

/* The test waits meanwhile for this thread to be sampled, which some faults lead to. */
static void await_input(void)
{
    block = memset(malloc(MIB), 1, MIB);
    puts("ready");
    fflush(stdout);
    getchar();
}

static APART void load_index(void)
{
    fill(arena, 64 * MIB);
    returns++;
}

static APART void *load_rows(void *unused)
{
    await_input();
    fill(arena + 64 * MIB, 192 * MIB);
    returns++;
    return unused;
}

static void two_lines(int advice)
{
    pthread_t thread;
    reserve(1024 * MIB, advice);
    await_input();
    /* A burst of faults, after which the kernel samples seldom. */
    block = memset(malloc(4 * MIB), 1, 4 * MIB);
    load_index();
    if (pthread_create(&thread, NULL, load_rows, NULL) != 0 || pthread_join(thread, NULL) != 0)
        exit(1);
}

static void give_back(const char *how, char *start, size_t size)
{
    if (strcmp(how, "madvise") == 0)
        madvise(start, size, MADV_DONTNEED);
    else if (strcmp(how, "munmap") == 0)
        munmap(start, size);
    else
        (void)mmap(start, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

/* The peak ends at once, in pieces. */
static void brief_peak(const char *how)
{
    reserve(1024 * MIB, MADV_NOHUGEPAGE);
    fill(arena, 200 * MIB);
    for (size_t at = 0; at < 200 * MIB; at += MIB / 2)
        give_back(how, arena + at, MIB / 2);
}

static int may_sample_faults(void)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
                                    .exclude_kernel = 1};
    return syscall(SYS_prctl, PR_GET_SECCOMP) == 0 &&
           syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) >= 0;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "perf") == 0)
        return !may_sample_faults();
    if (argc == 3 && strcmp(argv[1], "peak") == 0)
        brief_peak(argv[2]);
    else
        two_lines(argc > 1 ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return 0;
}
