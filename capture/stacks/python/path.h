/* A lane remembers the path to its latest Python stack, so only what has changed is looked up.
 *
 * The interpreter's own frames would make several stacks of each one that reports show. So from
 * the outermost Python frame inward they are left out, unless the settings ask for them. Only the
 * function by which other native code calls the interpreter stays: without it, that code would seem
 * to have made the allocation itself. */
#ifndef MP_CAPTURE_PYTHON_PATH_H
#define MP_CAPTURE_PYTHON_PATH_H

#include "capture/stacks/cache.h"
#include "capture/stacks/python/frames.h"
#include "capture/stacks/python/walk.h"

/* The stack so far, after one step of a Python walk. */
typedef struct {
    uint64_t key;
    uint32_t id;
    uint16_t natives; /* the index of the next native frame */
    bool has_python, in_import;
} mp_python_level;

/* Zero is a valid first state. */
typedef struct mp_python_path {
    uint32_t serial;    /* of the definitions that the ids here belong to */
    uint32_t depth;     /* of the levels */
    uint64_t digest;    /* of the Python frames that they were made from */
    uintptr_t call;     /* as in the thread's state then */
    uint32_t walks_due; /* before shortcuts are used again */
    mp_python_callers callers;
    mp_frame_memo memo;
    mp_python_level levels[MP_MAX_PYTHON_STEPS + 1]; /* outermost first */
    mp_python_step steps[MP_MAX_PYTHON_STEPS + 1];
} mp_python_path;

/* The id of the thread's Python frames, or 0 if that fails. */
uint32_t mp_find_python_stack(mp_python_path *path, const mp_python_thread *thread);

/* The same among the native frames that the cache has just walked. Equal digests must mean equal
 * Python frames, except for 0. */
uint32_t mp_find_mixed_stack(mp_stack_cache *cache, const mp_python_thread *thread,
                             uint64_t digest);

#endif
