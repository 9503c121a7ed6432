/* What blocks.c and ordinary.c share. */
#ifndef MP_HEAP_REPLAY_BLOCKS_H
#define MP_HEAP_REPLAY_BLOCKS_H

#include "lib/heap/replay/state.h"

/* What stays the same through a run of one thread's events. */
typedef struct {
    mp_replay *replay;
    size_t stream;
    mp_lineage *process;
    mp_thread_state *thread;
    bool shares; /* it has forked, or was forked */
} mp_thread_run;

static inline bool mp_is_of_pool(const mp_event *event)
{
    return event->kind == MP_CALL_POOL_ALLOC || event->kind == MP_CALL_POOL_FREE;
}

/* Replays any one block event. */
mp_status mp_block_replay(const mp_thread_run *at, const mp_event *event);

/* Replays some of the first events, if they are ordinary ones, and counts them. `at` has the thread
 * of the first. */
mp_status mp_ordinary_replay(const mp_thread_run *at, const mp_event *events, size_t count,
                             size_t *done);

/* A free is that of a temporary block if its thread's previous call allocated one of the same
 * class: the same site and size. That is heaptrack's rule, and its files hold no addresses by which
 * to apply a stricter one. Never 0. */
static inline uint64_t mp_block_class(uint32_t site, uint64_t size)
{
    return (uint64_t)site << 32 | (uint32_t)size;
}

#endif
