#include "capture/base/lock.h"

#include "lib/base/os.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { STACK_NEEDED = 3072, SECOND = 1000000000 };

/* A waiter measures patience in its own polls, so that time in which the whole process was stopped
 * does not count. Under a debugger a holder has stalled after few, and otherwise after many. */
enum { FIRST_POLL_NS = 2000000, POLL_NS = 50000000, FEW_POLLS = 10, MANY_POLLS = 200 };

/* A thread's CPU clock has the complement of its id above these bits. */
enum { CLOCK_KIND_BITS = 3, THREAD_CPU_CLOCK = 6 };

/* Each waking costs CPU time, so a long wait has few of them. */
enum { YIELDS = 16, NAPS = 16, NAP_NS = 100000, SLEEP_NS = 1000000 };

#define BIT(signal) ((uint64_t)1 << ((signal)-1))

static _Thread_local unsigned locks_held;

/* A stack must overflow before a lock is taken or not at all: language runtimes catch that, and
 * never come back. Only reads, since a coroutine's stack may have no guard. */
static __attribute__((noinline)) void probe_stack(void)
{
    char room[STACK_NEEDED];
    char *volatile deepest = room;
    (void)*(volatile char *)deepest; // NOLINT(clang-analyzer-core.*): any value will do
}

atomic_bool mp_locks_may_ask_for_actions;

/* The kernel drops a SIGCHLD that has no handler only if the parent thread has not blocked it.
 * Otherwise it wakes another thread, whose epoll_wait fails with EINTR. */
static bool must_block_child_signal(void)
{
    extern char __libc_single_threaded __attribute__((weak));
    struct {
        void (*handler)(int);
        uint64_t rest[3];
    } action;
    return !mp_locks_may_ask_for_actions || (&__libc_single_threaded && __libc_single_threaded) ||
           syscall(SYS_rt_sigaction, SIGCHLD, NULL, &action, sizeof(uint64_t)) != 0 ||
           (action.handler != SIG_DFL && action.handler != SIG_IGN);
}

static uint64_t block_signals(void)
{
    int error = errno;
    bool blocks_child = locks_held ? !mp_locks_may_ask_for_actions : must_block_child_signal();
    errno = error;
    if (!locks_held)
        probe_stack();
    /* The kernel kills a process that has these blocked when it causes one. */
    uint64_t all = ~(BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGSYS) | BIT(SIGTRAP) | BIT(SIGILL));
    all &= blocks_child ? UINT64_MAX : ~BIT(SIGCHLD);
    uint64_t before = 0;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, &before, sizeof all);
    locks_held++;
    return before;
}

static void restore_signals(uint64_t mask)
{
    locks_held--;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

uint32_t mp_tid_of(pthread_t thread)
{
    clockid_t clock;
    return pthread_getcpuclockid(thread, &clock) == 0 ? ~(uint32_t)clock >> CLOCK_KIND_BITS : 0;
}

/* The C library may not have learnt the first thread's id yet. */
static uint32_t own_tid(void)
{
    uint32_t tid = mp_tid_of(pthread_self());
    return tid ? tid : (uint32_t)syscall(SYS_gettid);
}

static bool take_if_free(mp_lock *lock)
{
    uint32_t nobody = 0;
    return atomic_compare_exchange_strong(&lock->holder, &nobody, own_tid());
}

/* A number other than 0 that changes whenever the thread runs. */
static uint64_t progress_of(uint32_t tid)
{
    struct timespec used = {0};
    syscall(SYS_clock_gettime, (clockid_t)(~tid << CLOCK_KIND_BITS | THREAD_CPU_CLOCK), &used);
    return (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec + tid + 1;
}

/* The letter that ps shows, or 0. */
static int state_of(uint32_t tid)
{
    char path[MP_PROC_PATH_MAX], text[64];
    stpcpy(mp_put_decimal(stpcpy(path, "/proc/self/task/"), mp_proc_id(tid)), "/stat");
    mp_os_read_text(path, text, sizeof text);
    const char *name_end = strrchr(text, ')');
    return (char)(name_end && name_end[1] ? name_end[2] : 0);
}

/* For a thread that has not run for so many polls. */
static bool has_stalled(uint32_t tid, unsigned polls)
{
    if (!polls || polls % FEW_POLLS)
        return false;
    int state = state_of(tid);
    return state == 't' || (state != 'D' && polls >= MANY_POLLS);
}

/* Only these lend their priority: the kernel then hands the lock from sleeper to sleeper, which is
 * slow when many want it. */
static bool is_real_time(void)
{
    long policy = syscall(SYS_sched_getscheduler, 0L) & ~(long)SCHED_RESET_ON_FORK;
    return policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE;
}

/* Returns 0 with the lock, or an errno. */
static int lend_priority(mp_lock *lock)
{
    struct timespec until;
    syscall(SYS_clock_gettime, CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + POLL_NS) / SECOND;
    until.tv_nsec = (until.tv_nsec + POLL_NS) % SECOND;
    return syscall(SYS_futex, &lock->holder, FUTEX_LOCK_PI_PRIVATE, 0, &until) == 0 ? 0 : errno;
}

/* False if the time ran out. */
static bool sleep_until_release(mp_lock *lock, long most_ns)
{
    const struct timespec span = {.tv_nsec = most_ns};
    return syscall(SYS_futex, &lock->contended, FUTEX_WAIT_PRIVATE, 1, &span) == 0 ||
           errno != ETIMEDOUT;
}

static __attribute__((noinline)) bool take_when_free(mp_lock *lock)
{
    uint64_t progress = 0;
    for (unsigned idle_polls = 0;;) {
        atomic_store(&lock->contended, 1);
        if (take_if_free(lock))
            return true;
        uint32_t holder = lock->holder & FUTEX_TID_MASK;
        uint64_t stalled_at = lock->stalled_at;
        if (holder == own_tid() || (stalled_at && stalled_at == progress_of(holder)))
            return false;
        int error = progress && is_real_time() ? lend_priority(lock) : ENOTSUP;
        if (!error)
            return true;
        if (error != ETIMEDOUT && sleep_until_release(lock, progress ? POLL_NS : FIRST_POLL_NS))
            continue;
        uint64_t before = progress;
        holder = lock->holder & FUTEX_TID_MASK;
        progress = progress_of(holder);
        idle_polls = progress == before ? idle_polls + 1 : 0;
        if (has_stalled(holder, idle_polls))
            lock->stalled_at = progress;
    }
}

static bool take(mp_lock *lock, bool waits)
{
    uint64_t signals = block_signals();
    if (!take_if_free(lock) && !(waits && take_when_free(lock))) {
        restore_signals(signals);
        return false;
    }
    lock->saved_signals = signals;
    return true;
}

bool mp_lock_take(mp_lock *lock)
{
    return take(lock, true);
}

bool mp_lock_try(mp_lock *lock)
{
    return !atomic_load_explicit(&lock->holder, memory_order_relaxed) && take(lock, false);
}

void mp_lock_release(mp_lock *lock)
{
    uint64_t signals = lock->saved_signals;
    atomic_store_explicit(&lock->stalled_at, 0, memory_order_relaxed);
    uint32_t self = lock->holder & FUTEX_TID_MASK;
    /* The kernel refuses a child of vfork, which holds locks under its parent's id. */
    if (!atomic_compare_exchange_strong(&lock->holder, &self, 0) &&
        syscall(SYS_futex, &lock->holder, FUTEX_UNLOCK_PI_PRIVATE) != 0)
        atomic_store(&lock->holder, 0);
    if (lock->contended && atomic_exchange(&lock->contended, 0))
        syscall(SYS_futex, &lock->contended, FUTEX_WAKE_PRIVATE, 1);
    restore_signals(signals);
}

bool mp_lock_any_held(void)
{
    return locks_held;
}

/* Not nanosleep, which would make the kernel forget a sleep that attaching has interrupted. */
void mp_back_off(unsigned attempt)
{
    struct timespec span = {.tv_nsec = attempt < YIELDS + NAPS ? NAP_NS : SLEEP_NS};
    if (attempt < YIELDS)
        syscall(SYS_sched_yield);
    else
        syscall(SYS_ppoll, NULL, 0L, &span, NULL, 0L);
}
