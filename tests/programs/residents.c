/* Holds memory in known ways: residents SCENARIO [ARGUMENT]... */
#include "include/mp/capture.h"
#include "tests/programs/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE static __attribute__((noinline))
#define MIB ((size_t)1 << 20)

enum { PAGE = 4096, WORKERS = 3, UNAVAILABLE = 77, COLLAPSE = 25, INSTALL_GUARD = 102 };

static void *volatile kept;
static volatile int latest_site; /* keeps the compiler from making one function of several */
static char **arguments;

static void need(int ok)
{
    if (!ok) {
        perror("residents");
        exit(1);
    }
}

static char *fill(void *block, size_t size)
{
    need(block && block != MAP_FAILED);
    kept = memset(block, 1, size);
    return block;
}

static void read_all(const volatile char *block, size_t size)
{
    for (size_t at = 0; at < size; at += PAGE)
        (void)block[at];
}

#define ALLOCATOR(name, call)    \
    SITE char *name(size_t size) \
    {                            \
        latest_site = __LINE__;  \
        kept = call;             \
        need(kept != NULL);      \
        return kept;             \
    }

ALLOCATOR(reserve, malloc(size))
ALLOCATOR(work, malloc(size))
ALLOCATOR(only_read, calloc(1, size))
ALLOCATOR(give_back, aligned_alloc(PAGE, size))
ALLOCATOR(huge, aligned_alloc(2 * MIB, size))
ALLOCATOR(small, malloc(size))
ALLOCATOR(own, malloc(size))
ALLOCATOR(map, mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))

static void reservation(void)
{
    reserve(5120 * MIB);
    fill(work(200 * MIB), 200 * MIB);
}

static void kinds_of_page(void)
{
    read_all(only_read(40 * MIB), 40 * MIB);
    char *block = huge(32 * MIB);
    madvise(block, 32 * MIB, MADV_HUGEPAGE);
    fill(block, 16 * MIB);
    read_all(block, 32 * MIB);
    block = fill(give_back(40 * MIB), 40 * MIB);
    mp_capture_mark("full");
    need(madvise(block + 10 * MIB, 30 * MIB, MADV_DONTNEED) == 0);
    mp_capture_mark("given back");
}

static void swap(void)
{
    char *block = fill(give_back(40 * MIB), 40 * MIB);
    need(madvise(block, 40 * MIB, MADV_PAGEOUT) == 0);
    mp_capture_mark("out");
}

/* The kernel splits a huge page as it moves one: its pages leave the page table meanwhile. */
static void *split_and_join(void *block)
{
    for (size_t at = 0;; at = (at + 2 * MIB) % (8 * MIB)) {
        madvise((char *)block + at, PAGE, MADV_COLD);
        madvise((char *)block + (at + 4 * MIB) % (8 * MIB), 2 * MIB, COLLAPSE);
    }
    return NULL;
}

static void moving(void)
{
    char *block = fill(huge(8 * MIB), 8 * MIB);
    if (madvise(block, 2 * MIB, COLLAPSE) != 0) {
        fputs("needs transparent huge pages", stderr);
        exit(UNAVAILABLE);
    }
    need(pthread_create(&(pthread_t){0}, NULL, split_and_join, block) == 0);
    printf("%zu\n", (size_t)block);
    for (int i = 0; i < 200; i++)
        mp_capture_mark("moving");
}

static void install_guard(char *start, size_t size)
{
    if (madvise(start, size, INSTALL_GUARD) != 0) {
        fputs("needs MADV_GUARD_INSTALL, of Linux 6.13", stderr);
        exit(UNAVAILABLE);
    }
}

static void guard_pages(void)
{
    install_guard(fill(map(64 * MIB), 8 * MIB) + 32 * MIB, 32 * MIB);
}

/* Four stacks in one mapping, as glibc 2.42 makes them unseen by any hook. Right below and above
 * them lies other memory, the lower with a guard that is too large for a stack's. */
static void guarded_stacks(void)
{
    const size_t each = 16 * MIB + PAGE, stacks = 4 * each, other = 8 * MIB;
    char *below = (char *)syscall(SYS_mmap, NULL, other + stacks + other, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    char *first = below + other;
    need(below != MAP_FAILED && madvise(first, stacks, MADV_DONTDUMP) == 0);
    /* Guards come first, so that no scan is higher than the last. */
    install_guard(below, 2 * MIB);
    for (size_t at = 0; at < stacks; at += each) {
        install_guard(first + at, PAGE);
        fill(first + at + PAGE, each - PAGE);
    }
    fill(below + 2 * MIB, other - 2 * MIB);
    fill(first + stacks, other);
}

/* Three places of the size of an arena of glibc's: a nearly full arena, the next arena, and a stack
 * that happens to begin at such a boundary. */
static void aligned_stack(void)
{
    const size_t place = 64 * MIB;
    char *all =
        (char *)syscall(SYS_mmap, NULL, 5 * place, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    need(all != MAP_FAILED);
    char *full = all + place - (uintptr_t)all % place, *next = full + place, *stack = next + place;
    need(mprotect(full, place - PAGE, PROT_READ | PROT_WRITE) == 0 &&
         mprotect(next, 8 * MIB, PROT_READ | PROT_WRITE) == 0 &&
         mprotect(stack, 16 * MIB, PROT_READ | PROT_WRITE) == 0 &&
         syscall(SYS_munmap, stack - 2 * PAGE, (long)PAGE) == 0);
    fill(next, 8 * MIB);
    fill(stack, 16 * MIB);
}

static void zero_device(void)
{
    int fd = open("/dev/zero", O_RDWR);
    fill(mmap(NULL, 24 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0), 24 * MIB);
    fill(mmap(NULL, 8 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), 8 * MIB);
}

static void hugetlb(void)
{
    void *pages = mmap(NULL, 8 * MIB, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
    if (pages == MAP_FAILED) {
        fputs("needs reserved huge pages", stderr);
        exit(UNAVAILABLE);
    }
    fill(pages, 8 * MIB);
}

static void map_descriptor(int fd)
{
    need(fd >= 0 && ftruncate(fd, 64 * MIB) == 0);
    void *pages = mmap(NULL, 64 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    mlock2(pages, 64 * MIB, MLOCK_ONFAULT); /* or the kernel may evict them at any time */
    fill(pages, 64 * MIB);
}

static void file(void)
{
    map_descriptor(open(arguments[0], O_RDWR | O_CREAT, 0600));
}

static void shared(void)
{
    map_descriptor(memfd_create("table", 0));
    fill(mmap(NULL, 16 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 16 * MIB);
}

static void anonymous(void)
{
    fill(map(128 * MIB), 64 * MIB);
}

static void statics(void)
{
    static char table[64 * MIB];
    fill(table, sizeof table);
}

static void *dig(void *unused)
{
    volatile char deep[64 * MIB];
    for (size_t at = sizeof deep; at; at -= PAGE)
        deep[at - 1] = 1;
    mp_capture_mark("deep");
    return unused;
}

static void stack(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 80 * MIB);
    need(pthread_create(&thread, &attributes, dig, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

/* Each round's holes are too small for the next round's blocks. */
static void fragmentation(void)
{
    enum { ROUND = 24 << 20, FIRST_SIZE = 220, LAST_SIZE = 120000, KEPT_ONE_IN = 8 };
    static char *blocks[ROUND / FIRST_SIZE];
    for (size_t size = FIRST_SIZE; size <= LAST_SIZE; size *= KEPT_ONE_IN) {
        for (size_t i = 0; i < ROUND / size; i++)
            blocks[i] = fill(work(size), size);
        for (size_t i = 0; i < ROUND / size; i++)
            if (i % KEPT_ONE_IN)
                free(blocks[i]);
    }
    fill(own(4 * MIB), 4 * MIB);
}

static void many_blocks(void)
{
    for (size_t i = 0; i < 64 * MIB / 1000; i++)
        fill(small(1000), 1000);
}

/* It allocates a little even once it has grown, so that a timer that rides on events runs. */
static void growth(void)
{
    for (size_t size = 0;; size += MIB) {
        if (size < 96 * MIB)
            fill(work(MIB), MIB);
        free(small(1));
        usleep(2000);
    }
}

static void spike(void)
{
    free(fill(work(100 * MIB), 100 * MIB));
}

static void workers(void)
{
    int ready[2], go[2];
    char byte = 0;
    fill(work(48 * MIB), 48 * MIB);
    need(pipe(ready) == 0 && pipe(go) == 0);
    for (int i = 0; i < WORKERS; i++) {
        if (fork() == 0) {
            close(go[1]);
            mp_capture_start();
            fill(own(8 * MIB), 8 * MIB);
            mp_capture_mark("worker");
            need(write(ready[1], &byte, 1) == 1 && read(go[0], &byte, 1) == 0);
            exit(0);
        }
    }
    for (int i = 0; i < WORKERS; i++)
        need(read(ready[0], &byte, 1) == 1);
    mp_capture_start();
    mp_capture_mark("all");
    usleep(5000);
    close(go[1]);
    while (wait(NULL) > 0)
        ;
}

/* Every other page, in more mappings than one slice can read. */
static void checkers(void)
{
    char *block = map(64 * MIB);
    madvise(block, 64 * MIB, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < 64 * MIB; at += (size_t)2 * PAGE) {
        block[at] = 1;
        need(mprotect(block + at, PAGE, PROT_READ) == 0);
    }
    mp_capture_mark("first");
    block[PAGE] = 1;
    printf("%d\n", dup(0));
}

/* The keeper falls silent, and comes back. */
static void takeover(void)
{
    free(fill(own(40 * MIB), 40 * MIB));
    char *block = fill(give_back(40 * MIB), 40 * MIB);
    mp_capture_mark("kept");
    kill(getppid(), SIGSTOP);
    need(madvise(block, 40 * MIB, MADV_DONTNEED) == 0);
    fill(work(20 * MIB), 20 * MIB);
    usleep(2200000);
    mp_capture_mark("alone");
    usleep(5000);
    kill(getppid(), SIGCONT);
    fill(block, 10 * MIB);
    usleep(200000);
    mp_capture_mark("kept again");
}

static void *outlive(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    while (state_of("self") != 'Z')
        usleep(1000);
    fill(work(40 * MIB), 40 * MIB);
    exit(0);
}

static void headless(void)
{
    static pthread_t self, other;
    self = pthread_self();
    need(pthread_create(&other, NULL, outlive, &self) == 0);
    pthread_exit(NULL);
}

/* Its keeper is stopped meanwhile, and so reads nothing of the rise. */
static void killed(void)
{
    if (arguments[0] && !fork()) {
        fill(own(200 * MIB), 200 * MIB);
        exit(0);
    }
    wait(NULL);
    mp_capture_mark("before");
    int keeper = getppid(), ends[2];
    need(pipe(ends) == 0 && kill(keeper, SIGSTOP) == 0);
    if (!fork())
        _exit(close(ends[1]) || read(ends[0], &(char){0}, 1) || kill(keeper, SIGCONT));
    fill(work(100 * MIB), 100 * MIB);
    raise(SIGKILL);
}

static void exec(void)
{
    fill(work(40 * MIB), 40 * MIB);
    need(execvp(arguments[0], arguments) == 0);
}

/* Runs a command for which PAGEMAP_SCAN fails as it does before Linux 6.7. */
static void old_kernel(void)
{
    const unsigned request = _IOWR('f', 16, uint64_t[12]);
    const unsigned low_half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0;
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1]) + low_half),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, request, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOTTY),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    need(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    need(execvp(arguments[0], arguments) == 0);
}

/* in_groups COUNT COMMAND... */
static void in_groups(void)
{
    static gid_t groups[65536];
    size_t count = strtoul(arguments[0], NULL, 10);
    for (size_t i = 0; i < count; i++)
        groups[i] = (gid_t)(1000000000 + i);
    need(setgroups(count, groups) == 0 && execvp(arguments[1], arguments + 1) == 0);
}

/* clang-format off */
#define SCENARIOS(X)                                                                       \
    X(reservation) X(kinds_of_page) X(swap) X(hugetlb) X(file) X(shared) X(anonymous)      \
    X(statics) X(stack) X(fragmentation) X(many_blocks) X(growth) X(spike) X(workers)      \
    X(checkers) X(takeover) X(headless) X(exec) X(old_kernel) X(guard_pages)               \
    X(guarded_stacks) X(aligned_stack) X(zero_device) X(in_groups) X(moving) X(killed)
/* clang-format on */
#define ENTRY(name) {#name, name},

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {SCENARIOS(ENTRY)};
    arguments = argv + 2;
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
