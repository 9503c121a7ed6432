/* Notices a Python thread that waits for native threads: its extension module has let go of the
 * interpreter's lock, or has entered a parallel region of OpenMP. */
#ifndef MP_CAPTURE_PYTHON_WAIT_HOOKS_H
#define MP_CAPTURE_PYTHON_WAIT_HOOKS_H

#include "capture/stacks/native/image.h"

/* For an interpreter that has just been identified, and so has loaded no extension module yet. */
void mp_hook_interpreter_lock(void);

/* For each library that is loaded later, before the loader relocates it. */
void mp_hook_parallel_regions(const mp_loaded_module *library);

/* For dlsym, by which ctypes and its kin come to call a library that they do not link. */
void mp_note_look_up(void *handle, uintptr_t caller);

#endif
