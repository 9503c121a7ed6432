/* Finds the calling thread's state in the interpreter, and never reads one that may be gone.
 *
 * Python remembers a state for each thread, and goes on doing so after another thread has deleted
 * that state or taken it over. Only on a thread that Python itself started is it sure to last. Any
 * other thread must first show, by its native stack, that it is running Python code. */
#ifndef MP_CAPTURE_PYTHON_STATES_H
#define MP_CAPTURE_PYTHON_STATES_H

#include "capture/stacks/python/interpreter.h"

/* What a walk needs from a thread's state. Finalisation frees the state of a daemon thread, even
 * while that is in a hook, but leaves its frames. So walks never read the state itself. */
typedef struct {
    uintptr_t address;
    uintptr_t frame; /* the innermost, or 0 */
    uintptr_t base;  /* from 3.15, the frame at which to stop, since it is part of the state */
    uintptr_t call;  /* in 3.10 and 3.11, the record of the evaluator's innermost call */
} mp_python_thread;

static inline bool mp_has_frames(const mp_python_thread *thread)
{
    return thread->frame && thread->frame != thread->base;
}

/* The outermost record of a call is part of the thread's state; the others are on its stack. */
static inline bool mp_is_root_call(const mp_python_thread *thread, uintptr_t call)
{
    enum { LARGEST_THREAD_STATE = 512 }; /* of the versions that have records of calls */
    return !call || call - thread->address < LARGEST_THREAD_STATE;
}

/* What a native stack shows. Each says more than the one before. */
typedef enum {
    MP_OUTSIDE_PYTHON,
    MP_NEAR_PYTHON, /* it has frames of the interpreter, or is cut */
    MP_IN_EVALUATOR,
    MP_STARTED_BY_PYTHON /* and beyond the evaluator there is only Python and the C library */
} mp_python_evidence;

mp_python_evidence mp_python_evidence_in(const mp_trace *native);

/* Reads the state, if what is known of the thread already makes that safe. If not, it returns false
 * and *thread means nothing. `stack` is that of the thread's latest walk. */
bool mp_python_read_known(mp_python_thread *thread, const mp_own_stack *stack,
                          const mp_registers *from);

/* The same, given the evidence of the present stack. */
bool mp_python_read_evident(mp_python_thread *thread, mp_python_evidence evidence,
                            const mp_own_stack *stack, const mp_registers *from);

/* False if evidence is not worth gathering, since Python knows nothing of this thread. */
bool mp_python_may_know_thread(void);

/* From 3.12, the interpreter has thread-local variables. In a shared library they are reached
 * through the loader, which may allocate: at a thread's first use, and after a dlopen. */
extern MP_HIDDEN _Thread_local bool mp_python_uses_loader_tls;

void mp_python_touch_tls(void);

/* Before a hook marks its thread as busy, so that the loader's calls are recorded like any others.
 * Not for a call from the loader. */
static inline void mp_python_prepare_thread(void)
{
    if (MP_UNLIKELY(mp_python_uses_loader_tls))
        mp_python_touch_tls();
}

#endif
