#include "capture/lock.h"

#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { FREE, HELD, CONTENDED, STACK_NEEDED = 3072 };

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

static uint64_t block_signals(void)
{
    if (!locks_held)
        probe_stack();
    /* The kernel kills a process that has these blocked when it causes one. */
    uint64_t all = ~(BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGSYS) | BIT(SIGTRAP) | BIT(SIGILL));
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

static bool take_if_free(mp_lock *lock)
{
    uint32_t expected = FREE;
    return atomic_compare_exchange_strong(&lock->state, &expected, HELD);
}

void mp_lock_take(mp_lock *lock)
{
    uint64_t signals = block_signals();
    if (!take_if_free(lock))
        while (atomic_exchange(&lock->state, CONTENDED) != FREE)
            syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, CONTENDED, NULL);
    lock->saved_signals = signals;
}

bool mp_lock_try(mp_lock *lock)
{
    if (atomic_load_explicit(&lock->state, memory_order_relaxed) != FREE)
        return false;
    uint64_t signals = block_signals();
    if (!take_if_free(lock)) {
        restore_signals(signals);
        return false;
    }
    lock->saved_signals = signals;
    return true;
}

void mp_lock_release(mp_lock *lock)
{
    uint64_t signals = lock->saved_signals;
    if (atomic_exchange(&lock->state, FREE) == CONTENDED)
        syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
    restore_signals(signals);
}

bool mp_lock_any_held(void)
{
    return locks_held;
}

void mp_back_off(unsigned attempt)
{
    const struct timespec span = {.tv_nsec = attempt < YIELDS + NAPS ? NAP_NS : SLEEP_NS};
    if (attempt < YIELDS)
        syscall(SYS_sched_yield);
    else
        syscall(SYS_nanosleep, &span, NULL);
}
