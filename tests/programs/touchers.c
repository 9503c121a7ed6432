/* Touches pages of mappings that other functions made, as a bundled allocator's users do. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define APART __attribute__((noinline, noclone))
#define MIB ((size_t)1 << 20)

static char *arena;
static volatile int returns;

static APART void reserve(size_t size, int advice)
{
    arena = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena == MAP_FAILED)
        exit(1);
    madvise(arena, size, advice);
}

static APART void fill(char *start, size_t size)
{
    memset(start, 1, size);
    returns++;
}

static APART void load_index(void)
{
    fill(arena, 64 * MIB);
    returns++;
}

static APART void *load_rows(void *unused)
{
    fill(arena + 64 * MIB, 192 * MIB);
    returns++;
    return unused;
}

/* The test looks at the process from outside meanwhile. */
static void await_input(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
}

static void two_lines(int advice)
{
    pthread_t thread;
    reserve(1024 * MIB, advice);
    await_input();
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
    else if (strcmp(how, "decommit") == 0)
        mmap(start, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    else
        syscall(SYS_madvise, start, size, MADV_DONTNEED);
}

/* The peak ends at once, in pieces, unless no hook can see that. */
static void brief_peak(const char *how)
{
    reserve(1024 * MIB, MADV_NOHUGEPAGE);
    fill(arena, 200 * MIB);
    if (strcmp(how, "syscall") == 0)
        await_input();
    for (size_t at = 0; at < 200 * MIB; at += MIB / 2)
        give_back(how, arena + at, MIB / 2);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "peak") == 0)
        brief_peak(argv[2]);
    else
        two_lines(argc > 1 ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return 0;
}
