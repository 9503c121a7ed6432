/* Is scanned and sampled at awkward moments. */
#include "include/mp/capture.h"
#include "tests/programs/host.h"
#include "tests/programs/proc.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define MIB ((size_t)1 << 20)

enum { PAGE = 4096, POLL_US = 1000 };

static char *map(size_t size)
{
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED);
    madvise(start, size, MADV_NOHUGEPAGE);
    return start;
}

static void purge(char *start, size_t size)
{
    errno = EDOM;
    REQUIRE(madvise(start, size, MADV_DONTNEED) == 0 && errno == EDOM);
}

static int state_of_task(pid_t task)
{
    char name[16];
    snprintf(name, sizeof name, "%d", task);
    return state_of(name);
}

static void await_state(pid_t task, int state)
{
    while (state_of_task(task) != state)
        usleep(POLL_US);
}

static pid_t own_task(void)
{
    return (pid_t)syscall(SYS_gettid);
}

/* Each thread asks for a scan as soon as the one before it has ended. */
static void *succeed(void *earlier)
{
    static int turns;
    await_state((pid_t)(intptr_t)earlier, 'Z');
    mp_capture_mark("alone");
    if (++turns == 4)
        exit(0);
    start_thread(succeed, (void *)(intptr_t)own_task());
    return NULL;
}

static void succession(void)
{
    mp_capture_mark("first");
    start_thread(succeed, (void *)(intptr_t)own_task());
    pthread_exit(NULL);
}

static pthread_mutex_t arena_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool fork_has_begun;

static void lock_arena(void)
{
    fork_has_begun = true;
    pthread_mutex_lock(&arena_lock);
}

static void unlock_arena(void)
{
    pthread_mutex_unlock(&arena_lock);
}

/* An allocator registers before the preload library, so its handler runs after that one's. */
static void register_early(void)
{
    pthread_atfork(lock_arena, unlock_arena, unlock_arena);
}

__attribute__((section(".preinit_array"), used)) static void (*const early)(void) = register_early;

static void *fork_once(void *unused)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    await_success(child);
    return unused;
}

static long sleeps_so_far(void)
{
    struct rusage usage;
    REQUIRE(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_nvcsw;
}

static void purge_during_fork(void)
{
    char *arena = map(4 * MIB);
    pthread_mutex_lock(&arena_lock);
    pthread_t forker = start_thread(fork_once, NULL);
    while (!fork_has_begun)
        usleep(POLL_US);
    long before = sleeps_so_far();
    purge(arena, 4 * MIB);
    REQUIRE(sleeps_so_far() - before < 50);
    unlock_arena();
    pthread_join(forker, NULL);
}

/* With so many mappings, a scan is more than a purge will wait for. */
static void purge_with_slow_scans(void)
{
    enum { PAGES = 40000 };
    char *stripes = (char *)syscall(SYS_mmap, NULL, (size_t)PAGES * PAGE, PROT_READ,
                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    for (size_t i = 0; i < PAGES; i += 2)
        REQUIRE(mprotect(stripes + i * PAGE, PAGE, PROT_NONE) == 0);
    char *arena = map(64 * MIB);
    memset(arena, 1, 64 * MIB);
    for (int i = 0; i < 20; i++) {
        purge(arena, 2 * MIB);
        memset(arena, 1, 2 * MIB);
    }
}

static _Atomic pid_t purger;
static atomic_bool was_signalled;

static void on_signal(int number)
{
    (void)number;
    map(FIRST);
    was_signalled = true;
}

static void *purge_until_signal(void *pages)
{
    purger = own_task();
    purge(pages, 2 * MIB);
    while (!was_signalled)
        usleep(POLL_US);
    return NULL;
}

static pthread_t start_purger(char *pages)
{
    purger = 0;
    pthread_t thread = start_thread(purge_until_signal, pages);
    while (!purger)
        usleep(POLL_US);
    await_state(purger, 'S');
    return thread;
}

/* One thread waits for a scan by the stopped keeper, and another for that thread. */
static void signal_in_held_purge(void)
{
    char *arena = map(64 * MIB);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    kill(getppid(), SIGSTOP);
    memset(arena, 1, 64 * MIB);
    pthread_t first = start_purger(arena), second = start_purger(arena);
    pthread_kill(second, SIGUSR1);
    while (!was_signalled)
        usleep(POLL_US);
    kill(getppid(), SIGCONT);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
}

/* Raises RSS again and again, until the test creates the file. */
static void touch_until(const char *file, void (*touch)(volatile char *page))
{
    const size_t size = 8 * MIB, step = MIB / 8;
    char *arena = map(size);
    for (size_t at = 0; access(file, F_OK) != 0; at %= size) {
        if (!at)
            purge(arena, size);
        for (size_t end = at + step; at < end; at += PAGE)
            touch(arena + at);
        usleep(2 * POLL_US);
    }
}

static NOINLINE void touch_before(volatile char *page)
{
    *page = 1;
}

static NOINLINE void touch_after(volatile char *page)
{
    *page = 2;
}

static void outlive_mprun(void)
{
    pid_t mprun = getppid();
    if (fork() != 0) {
        while (access("next", F_OK) != 0)
            usleep(POLL_US);
        return;
    }
    touch_until("next", touch_before);
    await_state(mprun, 'Z');
    touch_until("done", touch_after);
}

/* Loading a library has the keeper read the process's mappings again. */
static void *touch_alone(void *unused)
{
    await_state(getpid(), 'Z');
    REQUIRE(dlopen(arguments[2], RTLD_NOW));
    touch_until("done", touch_after);
    return unused;
}

static void outlive_main_thread(void)
{
    touch_until("next", touch_before);
    start_thread(touch_alone, NULL);
    pthread_exit(NULL);
}

static void use_library_late(void)
{
    void *library = dlopen(arguments[2], RTLD_NOW);
    REQUIRE(library);
    touch_until("next", touch_before);
    touch_until("done", (void (*)(volatile char *))dlsym(library, "touch_in_library"));
}

static void *touch_until_done(void *unused)
{
    touch_until("done", touch_after);
    return unused;
}

static void four_touchers(void)
{
    for (int i = 0; i < 3; i++)
        start_thread(touch_until_done, NULL);
    touch_until_done(NULL);
}

static void can_sample_faults(void)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
                                    .exclude_kernel = 1};
    REQUIRE(prctl(PR_GET_SECCOMP) == 0 && syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) >= 0);
}

/* Runs a command under a filter that kills for reading another process. */
static void forbid_reading(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(steps), steps}) ==
                0);
    REQUIRE(execvp(arguments[2], arguments + 2) == 0);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {SCENARIO(succession),
                                   SCENARIO(purge_during_fork),
                                   SCENARIO(purge_with_slow_scans),
                                   SCENARIO(signal_in_held_purge),
                                   SCENARIO(outlive_mprun),
                                   SCENARIO(outlive_main_thread),
                                   SCENARIO(use_library_late),
                                   SCENARIO(four_touchers),
                                   SCENARIO(can_sample_faults),
                                   SCENARIO(forbid_reading)};
    (void)argc;
    return run_scenario(all, COUNT(all), argv);
}
