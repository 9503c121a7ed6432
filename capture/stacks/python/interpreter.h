/* Finds a CPython in the process, and follows it from its start to its end.
 *
 * A library that dlopen brings is known before it is relocated, and may be unloaded at any time
 * outside Py_Initialize and Py_Finalize. So until it runs, only a thread that it has called from
 * may call into it. */
#ifndef MP_CAPTURE_PYTHON_INTERPRETER_H
#define MP_CAPTURE_PYTHON_INTERPRETER_H

#include "capture/base/host.h"
#include "capture/stacks/native/unwind.h"
#include "lib/session/python/layout.h"

typedef enum {
    MP_PYTHON_ABSENT,
    MP_PYTHON_RUNNING, /* its functions may be called, and its frames read */
    MP_PYTHON_AWAITED, /* loaded, and not yet started or already finalised */
    MP_PYTHON_CLAIMED, /* a thread is identifying it */
    MP_PYTHON_UNKNOWN  /* no layout fits it */
} mp_python_phase;

typedef struct {
    uintptr_t start, size;
} mp_code_range;

static inline bool mp_in_range(const mp_code_range *range, uintptr_t address)
{
    return address - range->start < range->size;
}

typedef struct {
    _Atomic uint8_t phase;
    atomic_bool walks_ended; /* no other thread will read its frames again */
    bool identified;         /* the fields from here to the evaluator are set */
    bool is_library;         /* and not part of the program's own binary */
    bool is_program;         /* the executable is Python's own, so the two end together */
    mp_python_layout layout;
    uintptr_t (*own_thread)(void), (*attached_thread)(void);
    int (*is_finalizing)(void);
    uintptr_t code_type, runtime;
    mp_code_range module, evaluator, greenlet;
    const mp_loaded_module *library;
    uint32_t version; /* a byte for each of its three numbers */
} mp_python_state;

extern MP_HIDDEN mp_python_state mp_python;

static inline mp_python_phase mp_python_phase_now(void)
{
    return (mp_python_phase)atomic_load_explicit(&mp_python.phase, memory_order_acquire);
}

/* One thread at a time. A module may be noted more than once. */
void mp_python_note_module(const mp_loaded_module *module, bool loaded);

void mp_python_enter_phase(mp_python_phase phase);

/* Goes from MP_PYTHON_AWAITED to MP_PYTHON_CLAIMED. False in any other phase. */
bool mp_python_claim(void);

/* For the thread that has claimed it: finds its layout and functions. False if no layout fits. */
bool mp_python_identify(void);

/* A symbol of the interpreter, or NULL. */
void *mp_python_export(const char *name);

#endif
