/* Lists the calling thread's Python frames. It takes no lock and changes nothing in the
 * interpreter: a thread's frames stand still while it is inside an allocator. */
#ifndef MP_CAPTURE_PYTHON_WALK_H
#define MP_CAPTURE_PYTHON_WALK_H

#include "capture/stacks/python/states.h"

enum { MP_MAX_PYTHON_STEPS = 2 * MP_MAX_DEPTH };

/* A frame, or an anchor: an address in the native frame that runs the frames listed before it. */
typedef struct {
    uint64_t key;    /* the frame's, or the anchor */
    uintptr_t frame; /* 0 for an anchor */
} mp_python_step;

/* The frames beyond the innermost, as the latest digest found them. Zero is a valid first state. */
typedef struct {
    uint64_t digest;
    uintptr_t base; /* as in the thread's state */
    size_t count;
    struct mp_python_caller {
        uintptr_t frame;
        uint64_t place;
    } list[MP_MAX_PYTHON_STEPS + 1]; /* innermost first, and then the link that ended it */
} mp_python_callers;

/* Adds the thread's frames to a seed, which is much cheaper than a walk. Equal digests mean equal
 * frames as long as no code has died in between. 0 if there are too many frames. */
uint64_t mp_python_digest(mp_python_callers *callers, const mp_python_thread *thread,
                          uint64_t seed);

/* Fills in the steps, innermost first, and returns their count, which is at least
 * MP_MAX_PYTHON_STEPS if the walk was cut. There are anchors only if `native` is not NULL. */
size_t mp_python_walk(const mp_python_thread *thread, const mp_trace *native,
                      mp_python_step steps[MP_MAX_PYTHON_STEPS + 1]);

#endif
