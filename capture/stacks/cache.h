/* Stacks form a tree, and a lane remembers the path to its latest one, so only the native frames
 * that changed are looked up. An id is 0 where that fails. */
#ifndef MP_CAPTURE_STACK_CACHE_H
#define MP_CAPTURE_STACK_CACHE_H

#include "capture/stacks/native/unwind.h"

/* A lane's latest stack. Zero is a valid first state. */
typedef struct {
    mp_trace trace;
    uint32_t *ids;  /* of the stack that ends in each frame of the trace */
    uint32_t known; /* how many of them are set */
    uint32_t root;  /* how that stack began; another beginning voids the ids */
    bool in_import; /* the frames that are being added are under a Python import */
    uint32_t walks;
    struct mp_shortcuts *shortcuts;
    struct mp_python_path *python;
} mp_stack_cache;

/* Walks into the cache's trace. False if memory is short. */
bool mp_walk_natives(mp_stack_cache *cache, const mp_registers *from);

/* The id of the trace. */
uint32_t mp_native_stack_id(mp_stack_cache *cache);

/* The stack `id` with these frames of the trace below it. It sets their ids in the cache. */
uint32_t mp_add_natives(mp_stack_cache *cache, uint32_t id, uint32_t from, uint32_t to);

/* The stack `parent` with one native frame below it. */
uint32_t mp_add_native(uint32_t parent, uintptr_t pc);

/* The root of stacks whose outer frames are missing. */
uint32_t mp_cut_stack(void);

/* Frames in this range are new from now on, even at the same addresses. Needs the definitions lock.
 */
void mp_stacks_note_unload(uintptr_t start, uintptr_t end);

#endif
