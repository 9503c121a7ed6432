/* A lane is what a thread needs to record an event: a block of the tail, and its last stack.
 *
 * A thread holds a lane only for one event, and comes back to the same one. So any number of
 * threads can come and go, none owns anything when it ends, and whoever holds all lanes knows
 * that nothing is being recorded.
 *
 * A holder can be suspended, so nobody waits for a lane to come free. When all are held, a thread
 * takes a spare lane, of which more are made as needed. Spare lanes share one block.
 *
 * A stamp needs a fence, or it may be read before the thread has seen another's effect, and so
 * precede its cause. But most programs allocate on one thread at a time. Such a thread becomes the
 * soloist, at a moment when no other lane is held, and needs no fence until another thread's event
 * ends that. The soloist learns of this no later than of anything else that the other does next. */
#ifndef MP_CAPTURE_LANES_H
#define MP_CAPTURE_LANES_H

#include "capture/base/host.h"
#include "capture/base/output.h"
#include "capture/stacks/stacks.h"
#include "lib/tail/entry.h"

enum { MP_LANES = 256 };

typedef struct mp_lane {
    _Alignas(128) _Atomic uint32_t held;
    uint32_t tid; /* of the last thread to hold it */
    uint32_t room;
    uint32_t plain_calls;  /* for session/events.c; 0 at the start of a stream */
    uint8_t streak;        /* blocks that it has filled in a row, with no other lane's between */
    atomic_bool abandoned; /* its holder has jumped out of its event */
    bool gathered;         /* by mp_lanes_take_all */
    mp_block *block;
    uint64_t position;
    uint64_t last_stamp;
    mp_stack_cache stack;
} mp_lane;

static inline bool mp_lane_try(mp_lane *lane)
{
    if (!mp_alone())
        return !atomic_exchange_explicit(&lane->held, 1, memory_order_acquire);
    if (atomic_load_explicit(&lane->held, memory_order_relaxed))
        return false;
    atomic_store_explicit(&lane->held, 1, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static inline void mp_lane_release(mp_lane *lane)
{
    atomic_store_explicit(&lane->held, 0, memory_order_release);
}

/* Takes any lane, for a caller that has seen an open stream. NULL if that has ended meanwhile, or
 * if no lane can be had, which counts as a dropped event. */
mp_lane *mp_lane_find(bool *stream_ended);

/* The lane that this thread had last. NULL if it is taken, or no stream is open. */
static inline mp_lane *mp_lane_retake(void)
{
    mp_lane *lane = mp_thread.lane;
    if (MP_LIKELY(lane && mp_lane_try(lane))) {
        if (MP_LIKELY(mp_mode_now() == MP_MODE_RECORDING && lane->tid == mp_thread.tid))
            return lane;
        mp_lane_release(lane);
    }
    return NULL;
}

/* Waits for room, so that the next entry need not. False if an entry was counted as dropped. */
bool mp_lane_refill(mp_lane *lane);

static inline bool mp_lane_ensure_room(mp_lane *lane)
{
    return lane->room || mp_lane_refill(lane);
}

static inline uint64_t mp_lane_stamp(mp_lane *lane)
{
    const void *soloist = atomic_load_explicit(&mp_host.soloist, memory_order_acquire);
    if (MP_LIKELY(soloist == &mp_thread))
        return lane->last_stamp = mp_read_stamp_counter(false);
    if (MP_UNLIKELY(soloist))
        mp_host.soloist = NULL;
    return lane->last_stamp = mp_stamp(mp_output_tail, true);
}

/* The lane has room, and the entry its stamp. */
static inline void mp_lane_append_stamped(mp_lane *lane, mp_entry entry)
{
    mp_entry *place = lane->block->entries + MP_BLOCK_ENTRIES - lane->room--;
    mp_prefetch_entry(place, 6);
    mp_publish(lane->block, place, lane->position++, entry);
}

static inline __attribute__((always_inline)) void mp_lane_append(mp_lane *lane, mp_entry entry)
{
    entry.stamp = mp_lane_stamp(lane);
    mp_lane_append_stamped(lane, entry);
}

void mp_lane_publish_without_room(mp_lane *lane, uint32_t label, uint64_t address, uint64_t size,
                                  uint32_t stack, uint32_t extra);

/* Stamps the entry, and makes it part of the capture whatever happens to the process next. */
static inline __attribute__((always_inline)) void mp_lane_publish(mp_lane *lane, mp_entry entry)
{
    if (MP_LIKELY(lane->room))
        mp_lane_append(lane, entry);
    else
        mp_lane_publish_without_room(lane, entry.label, entry.address, entry.size, entry.stack,
                                     entry.extra);
}

static inline uint32_t mp_own_label(unsigned type, unsigned kind)
{
    return mp_label(mp_thread.tid, type, kind);
}

/* For a thread that jumps out of an event. If it holds a lane, that stays held for good: the jump
 * may end inside the signal handler, which would then return to the event. */
void mp_lane_abandon(void);

/* For a thread that is making memory unreadable. Shortcuts read anywhere in its stack, so if that
 * is hit, its next event probes it anew. Safe in a signal handler. */
void mp_lane_note_unreadable(const void *start, size_t size);

/* Takes every lane that is not abandoned, or none if one stays held for too long. They need the
 * session lock. */
bool mp_lanes_take_all(void);
void mp_lanes_release_all(void);

/* Waits a short while for the events that are under way. The caller holds no lane. */
void mp_lanes_wait_for_holders(void);

/* Detaches the lanes from the old stream. The caller holds them all. */
void mp_lanes_reset(void);

/* In a child, where the threads that held lanes are gone. */
void mp_lanes_after_fork(void);

#endif
