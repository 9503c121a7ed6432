/* Which Python threads are waiting in a library's native code, and on which lines.
 *
 * A waiter notes the id of its own stack, so no thread reads another's frames. A worker, which is a
 * thread with no Python frames, takes that stack as the root of its own. It does so only if it
 * belongs to the library that was called. Nothing here takes a lock. */
#ifndef MP_CAPTURE_PYTHON_WAITS_H
#define MP_CAPTURE_PYTHON_WAITS_H

#include "capture/stacks/python/interpreter.h"

static inline bool mp_anyone_waits(void)
{
    return atomic_load_explicit(&mp_host.waits, memory_order_acquire);
}

/* Whether a call from this module can set workers going. */
bool mp_may_have_workers(const mp_loaded_module *module);

/* The thread has called `module` from `stack`. It holds a lane, and has no other wait. */
void mp_wait_begin(uint32_t stack, const mp_loaded_module *module);

bool mp_thread_waits(void);

/* Does nothing if the calling thread does not wait. */
void mp_wait_end(void);

/* Equal digests mean the same waits. */
uint64_t mp_waits_digest(uint64_t digest);

/* The stack that waits for the worker that has these frames, or 0. The caller holds a lane. */
uint32_t mp_waiting_stack(const mp_trace *worker);

#endif
