/* The names that Python's `threading` gives its threads. Before 3.14 it tells the system nothing of
 * them, and since then only 15 bytes.
 *
 * Unlike a walk, this calls the interpreter. So it is only for a hook that `threading` reaches
 * directly, where any C function could do the same, and never for one of an allocator. */
#ifndef MP_CAPTURE_PYTHON_THREADS_H
#define MP_CAPTURE_PYTHON_THREADS_H

#include "capture/base/busy.h"
#include "capture/stacks/python/interpreter.h"

enum { MP_PYTHON_NAME_SIZE = 128 };

static inline bool mp_called_by_python(uintptr_t caller)
{
    return mp_python_phase_now() == MP_PYTHON_RUNNING && mp_in_range(&mp_python.module, caller) &&
           mp_mode_now() == MP_MODE_RECORDING && !mp_busy_now();
}

/* After mp_called_by_python. False unless a method of a `threading.Thread` made the call. */
bool mp_python_thread_name(char name[MP_PYTHON_NAME_SIZE]);

#endif
