/* A lock for the rare, slow steps. Zero is unlocked.
 *
 * Its holder takes no signals. So no handler can find the lock held by its own thread, and no
 * garbage collector can suspend the holder and then wait for it. */
#ifndef MP_CAPTURE_LOCK_H
#define MP_CAPTURE_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    _Atomic uint32_t state;
    uint64_t saved_signals;
} mp_lock;

void mp_lock_take(mp_lock *lock);
bool mp_lock_try(mp_lock *lock);
void mp_lock_release(mp_lock *lock);

/* Whether this thread holds any. If a hook finds that, it was called by the handler of a fault or
 * of a trapped system call, since those signals cannot wait. */
bool mp_lock_any_held(void);

/* Gives way to other threads: by yielding at first, and from attempt 32 for a millisecond each. */
void mp_back_off(unsigned attempt);

#endif
