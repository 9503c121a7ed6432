/* The quick way through allocations and frees of plain blocks, which most events are.
 *
 * The first event of each shape in a record goes the general way, and leaves a *note* of all that
 * the later ones have in common. Those become *steps*, a hundred or so at a time, whose slots are
 * found together so that the cache misses overlap. The loop that then takes the steps makes no
 * call. It stops before anything out of the ordinary, and leaves that event to blocks.c. */
#ifndef MP_HEAP_REPLAY_STEPS_H
#define MP_HEAP_REPLAY_STEPS_H

#include "lib/heap/replay/state.h"

#define INLINED static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

/* A note is 0, or this for a free of the heap, or else what mp_note_of_alloc gives. */
#define MP_NOTE_OF_FREE UINT64_MAX

/* For plain blocks whose site is counted and active, within the range. */
uint64_t mp_note_of_alloc(uint32_t site, uint32_t size);

enum { MP_MOST_STEPS = 128 };

typedef struct {
    uint64_t note;
    mp_block_span *span;  /* or NULL, and then there is no note */
    mp_block_slot *first; /* where the search in it begins */
    uint32_t offset;
} mp_step;

INLINED mp_step mp_step_in(mp_block_span *span, uint64_t address, uint64_t note)
{
    if (__builtin_expect(!span, 0))
        return (mp_step){0};
    return (mp_step){note, span, mp_block_span_fetch(span, address), address & MP_SPAN_MASK};
}

/* As mp_block_span_probe. */
static inline mp_block_slot *mp_step_slot(const mp_step *step)
{
    return step->span->is_direct ? step->first
                                 : mp_block_span_probe_from(step->span, step->first, step->offset);
}

/* Makes steps of the next `count` events. They last until the young set `changes`. */
void mp_steps_prepare(const mp_replay *replay, const mp_lineage *process, const mp_events *events,
                      size_t count, mp_step *steps);

/* Where each thread has sites of its own: drops the notes that another thread left. */
void mp_steps_keep_to_thread(const mp_ledger *ledger, uint32_t tid, mp_step *first,
                             const mp_step *end);

/* Takes steps of one thread and time, and gives the first that it has not taken. A *stray* is a
 * free of no young block, as most are once a tally has thinned its blocks. */
const mp_step *mp_steps_take(mp_ledger *ledger, mp_thread_state *thread, uint64_t time,
                             bool skips_strays, const mp_step *first, const mp_step *end);

#endif
