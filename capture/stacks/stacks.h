/* Turns the calling thread's stack into a stack id. */
#ifndef MP_CAPTURE_STACKS_H
#define MP_CAPTURE_STACKS_H

#include "capture/stacks/native/unwind.h"

/* A lane's latest stack. Zero is a valid first state. */
typedef struct {
    mp_trace trace;
    uint32_t *ids;  /* of the stack that ends in each frame of the trace */
    uint32_t known; /* how many of them are set */
    uint32_t root;  /* how that stack began; another beginning voids the ids */
    uint32_t walks;
    struct mp_shortcuts *shortcuts;
    struct mp_python_cache *python;
} mp_stack_cache;

/* For another thread or another stream. */
void mp_stack_cache_forget(mp_stack_cache *cache);

/* The caller holds the lane that has this cache. */
uint32_t mp_stack_id(mp_stack_cache *cache, const mp_registers *from);

/* The same, but 0 unless the thread has Python frames. The interpreter is running. */
uint32_t mp_stack_id_if_in_python(mp_stack_cache *cache, const mp_registers *from);

/* Frames in this range are new from now on, even at the same addresses. */
void mp_stacks_note_unload(uintptr_t start, uintptr_t end);

#endif
