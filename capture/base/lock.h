/* A lock for the rare, slow steps. Zero is unlocked.
 *
 * No waiter depends on the holder being allowed to run:
 * - The holder takes no signals. So no handler can find the lock held by its own thread, and no
 *   garbage collector can suspend the holder and then wait for it.
 * - A real-time waiter lends the holder its priority.
 * - Waiters give up on a holder that has stalled, as one that a debugger has stopped. They do wait
 *   for one that is slow, or is waiting for the disk. */
#ifndef MP_CAPTURE_LOCK_H
#define MP_CAPTURE_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    _Atomic uint32_t holder; /* a thread id, as the kernel's priority-inheriting futexes want it */
    _Atomic uint32_t contended;
    _Atomic uint64_t stalled_at; /* the holder's progress when a waiter gave up on it, or 0 */
    uint64_t saved_signals;
} mp_lock;

/* False if the holder has stalled. The first waiter takes half a second or more to learn that, and
 * later ones no time. It may change errno. */
__attribute__((warn_unused_result)) bool mp_lock_take(mp_lock *lock);
bool mp_lock_try(mp_lock *lock);
void mp_lock_release(mp_lock *lock);

/* Whether this thread holds any. If a hook finds that, it was called by the handler of a fault or
 * of a trapped system call, since those signals cannot wait. */
bool mp_lock_any_held(void);

/* Gives way to other threads: by yielding at first, and from attempt 32 for a millisecond each. */
void mp_back_off(unsigned attempt);

/* The kernel's id for a thread, or 0 if it has ended. It makes no system call. */
uint32_t mp_tid_of(pthread_t thread);

static inline void mp_atomic_raise_to(_Atomic uint32_t *count, uint32_t least)
{
    for (uint32_t seen = *count;
         seen < least && !atomic_compare_exchange_weak(count, &seen, least);)
        continue;
}

/* For a count that a fork, or a waiter that gave up, may have zeroed since it was raised. */
static inline void mp_atomic_count_down(_Atomic uint32_t *count)
{
    for (uint32_t seen = *count; seen && !atomic_compare_exchange_weak(count, &seen, seen - 1);)
        continue;
}

/* Lets locks leave SIGCHLD unblocked if it has no handler. Asking for that is a system call which a
 * seccomp filter might kill for, so it is set only while attached, when the filters are known. */
extern __attribute__((visibility("hidden"))) atomic_bool mp_locks_may_ask_for_actions;

#endif
