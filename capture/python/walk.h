/* Lists the calling thread's Python frames. It takes no lock and changes nothing in the
 * interpreter: a thread's frames stand still while it is inside an allocator. */
#ifndef MP_CAPTURE_PYTHON_WALK_H
#define MP_CAPTURE_PYTHON_WALK_H

#include "capture/unwind/unwind.h"

enum { MP_MAX_PYTHON_STEPS = 2 * MP_MAX_DEPTH };

/* A frame, or an anchor: an address in the native frame that runs the frames listed before it. */
typedef struct {
    uint64_t key;    /* the frame's, or the anchor */
    uintptr_t frame; /* 0 for an anchor */
} mp_python_step;

/* Fills in the steps, innermost first, and returns their count, which is at least
 * MP_MAX_PYTHON_STEPS if the walk was cut. There are anchors only if `native` is not NULL. */
size_t mp_python_walk(mp_python_step steps[MP_MAX_PYTHON_STEPS + 1], const mp_trace *native,
                      uintptr_t caller);

#endif
