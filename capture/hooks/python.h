/* Notices a CPython starting, by its allocations. Unless told not to, it then hooks Python's object
 * allocator, whose calls are recorded in place of the arenas and blocks behind it. */
#ifndef MP_CAPTURE_PYTHON_H
#define MP_CAPTURE_PYTHON_H

#include "capture/session/events.h"
#include "capture/stacks/python/interpreter.h"

/* For the constructor: the modules that are loaded now are relocated, and stay. */
void mp_python_start(void);

/* For attaching, under the loader's lock: the same for an interpreter that may be running, and the
 * way back. Neither needs the interpreter's lock. */
void mp_python_join(void);
void mp_python_leave(void);

/* For an allocation that is made while the interpreter is not known to be running. */
void mp_python_attend(uintptr_t caller);

/* Ends a call that mp_enter let in. A NULL block is a failure, whose cause is in errno. */
static inline void mp_leave_allocated(mp_call call, const void *block, size_t size,
                                      const mp_registers *from)
{
    if (MP_UNLIKELY(mp_python_phase_now() >= MP_PYTHON_AWAITED))
        mp_python_attend(from->pc);
    mp_record_allocation(call, block, size, from);
}

#endif
