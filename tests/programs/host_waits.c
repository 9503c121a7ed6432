/* One thread must get on while others cannot run: suspended by a signal, stopped by a debugger, or
 * starved by a real-time priority. */
#include "host.h"

#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <time.h>

enum { MANY = 600, FEW = 8, LARGE = 1 << 20 };

static sem_t arrived, released;
static atomic_bool stop;

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        REQUIRE(errno == EINTR);
}

static void map_and_unmap(size_t size, int fd)
{
    void *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    REQUIRE(start != MAP_FAILED && munmap(start, size) == 0);
}

static void *page_of(void *address)
{
    return (char *)address - (size_t)address % (size_t)getpagesize();
}

static void stay_at_fault(int number, siginfo_t *fault, void *context)
{
    (void)number;
    (void)context;
    sem_post(&arrived);
    await(&released);
    REQUIRE(mprotect(page_of(fault->si_addr), 1, PROT_READ | PROT_WRITE) == 0);
}

/* A large block has its header in a page of its own, which realloc reads first. */
static void *fault_in_realloc(void *unused)
{
    void *block = allocate(LARGE);
    REQUIRE(mprotect(page_of(block), 1, PROT_NONE) == 0);
    (void)unused;
    return realloc(block, SECOND);
}

/* More threads than there are lanes stay in mid-event, while the main one works. */
static void held_in_calls(void)
{
    static pthread_t threads[MANY];
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = stay_at_fault, .sa_flags = SA_SIGINFO},
              NULL);
    for (size_t i = 0; i < MANY; i++) {
        threads[i] = start_thread(fault_in_realloc, NULL);
        await(&arrived);
    }
    leak(FIRST, 100);
    map_and_unmap(FIRST, -1);
    pid_t child = fork();
    if (!child) {
        leak(THIRD, 1);
        _exit(0);
    }
    await_success(child);
    for (size_t i = 0; i < MANY; i++)
        sem_post(&released);
    for (size_t i = 0; i < MANY; i++)
        pthread_join(threads[i], NULL);
    churn(100000);
}

static void stay_suspended(int number)
{
    (void)number;
    int error = errno;
    sem_post(&arrived);
    await(&released);
    sem_post(&arrived);
    errno = error;
}

/* Once the thread's cache has a block of this size, the allocator takes no lock for it. */
static void cached_churn(int rounds)
{
    while (rounds--)
        free(allocate(100));
}

static void *churn_until_stopped(void *unused)
{
    cached_churn(1);
    sem_post(&arrived);
    while (!stop)
        cached_churn(1);
    return unused;
}

/* Threads are suspended at any instruction, and the main one uses the tables that they were in. */
static void suspended(void)
{
    enum { BLOCKS = 2000, ROUNDS = 25 };
    static void *blocks[BLOCKS];
    pthread_t threads[FEW];
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stay_suspended}, NULL);
    for (size_t i = 0; i < FEW; i++) {
        threads[i] = start_thread(churn_until_stopped, NULL);
        await(&arrived);
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < FEW; i++)
            pthread_kill(threads[i], SIGUSR1);
        for (size_t i = 0; i < FEW; i++)
            await(&arrived);
        for (size_t i = 0; i < BLOCKS; i++)
            blocks[i] = allocate(200);
        for (size_t i = 0; i < BLOCKS; i++)
            free(blocks[i]);
        leak(FIRST, 4);
        for (size_t i = 0; i < FEW; i++)
            sem_post(&released);
        for (size_t i = 0; i < FEW; i++)
            await(&arrived);
    }
    stop = true;
    for (size_t i = 0; i < FEW; i++)
        pthread_join(threads[i], NULL);
}

static int own_file;
static _Atomic pid_t worker_tid;

static void *use_every_lock(void *unused)
{
    worker_tid = (pid_t)syscall(SYS_gettid);
    cached_churn(1);
    sem_post(&arrived);
    while (!stop) {
        cached_churn(1000);
        map_and_unmap(SECOND, own_file);
    }
    return unused;
}

/* Says when the thread is stopped at that system call, and lets it go when `hold` is closed. */
static _Noreturn void be_debugger(pid_t tid, long call, int report, int hold)
{
    struct __ptrace_syscall_info info = {0};
    char byte;
    REQUIRE(ptrace(PTRACE_SEIZE, tid, 0L, (long)PTRACE_O_TRACESYSGOOD) == 0);
    REQUIRE(ptrace(PTRACE_INTERRUPT, tid, 0L, 0L) == 0);
    for (;;) {
        REQUIRE(waitpid(tid, NULL, __WALL) == tid);
        REQUIRE(ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, &info) > 0);
        if (info.op == PTRACE_SYSCALL_INFO_ENTRY && (long)info.entry.nr == call)
            break;
        REQUIRE(ptrace(PTRACE_SYSCALL, tid, 0L, 0L) == 0);
    }
    REQUIRE(write(report, "", 1) == 1 && read(hold, &byte, 1) == 0);
    _exit(ptrace(PTRACE_DETACH, tid, 0L, 0L) != 0);
}

/* Only the preload library makes these calls, so this scenario ends only when it is recorded. */
static void stopped_at(long call)
{
    int report[2], hold[2];
    char byte;
    own_file = open(arguments[0], O_RDONLY);
    REQUIRE(own_file >= 0 && pipe(report) == 0 && pipe(hold) == 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_t worker = start_thread(use_every_lock, NULL);
    await(&arrived);
    pid_t debugger = fork();
    if (!debugger) {
        close(hold[1]);
        be_debugger(worker_tid, call, report[1], hold[0]);
    }
    close(report[1]);
    REQUIRE(read(report[0], &byte, 1) == 1);
    cached_churn(200000);
    leak(FIRST, 100);
    close(hold[1]);
    await_success(debugger);
    stop = true;
    pthread_join(worker, NULL);
    cached_churn(1000);
}

static void stopped_writing(void)
{
    stopped_at(SYS_pwrite64);
}

static void stopped_defining(void)
{
#ifdef SYS_readlink
    stopped_at(SYS_readlink);
#else
    stopped_at(SYS_readlinkat);
#endif
}

static void stopped_rotating(void)
{
    stopped_at(SYS_uname);
}

static void set_priority(int priority)
{
    struct sched_param wanted = {.sched_priority = priority};
    REQUIRE(pthread_setschedparam(pthread_self(), SCHED_FIFO, &wanted) == 0);
}

static atomic_bool urgent;

/* Recording a name takes a lock of ours, and none of the kernel's that could be starved too. */
static void *rename_until_stopped(void *unused)
{
    set_priority(1);
    sem_post(&arrived);
    while (!stop)
        prctl(PR_SET_NAME, "idle");
    return unused;
}

/* It gives up rather than keep a processor for good. */
static void *hog(void *unused)
{
    set_priority(2);
    for (await(&released); !stop; await(&released))
        for (time_t end = time(NULL) + 8; urgent;)
            REQUIRE(time(NULL) < end);
    return unused;
}

/* On one processor, a hog starves the thread that holds a lock for as long as the main one works.
 */
static void inverted(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
    set_priority(3);
    pthread_t middle = start_thread(hog, NULL), low = start_thread(rename_until_stopped, NULL);
    await(&arrived);
    for (int round = 0; round < 100; round++) {
        usleep(200);
        urgent = true;
        sem_post(&released);
        prctl(PR_SET_NAME, "urgent");
        urgent = false;
    }
    stop = true;
    sem_post(&released);
    pthread_join(middle, NULL);
    pthread_join(low, NULL);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {SCENARIO(held_in_calls),    SCENARIO(suspended),
                                   SCENARIO(stopped_writing),  SCENARIO(stopped_defining),
                                   SCENARIO(stopped_rotating), SCENARIO(inverted)};
    (void)argc;
    sem_init(&arrived, 0, 0);
    sem_init(&released, 0, 0);
    return run_scenario(all, COUNT(all), argv);
}
