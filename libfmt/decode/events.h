/* Decodes an EVENTS payload in two steps. The first checks all of it and keeps ten bytes an event,
 * so no event of a bad record is ever given. The second builds events, a few at a time. */
#ifndef MP_LIBFMT_DECODE_EVENTS_H
#define MP_LIBFMT_DECODE_EVENTS_H

#include "lib/base/bytes.h"
#include "lib/base/vector.h"
#include "libfmt/rules.h"

/* Starts zeroed, and may be used again. */
typedef struct {
    MP_VECTOR(uint64_t) addresses;
    MP_VECTOR(uint16_t) shape_of;
    /* Events with no time or thread. Each address is a mask for the real one. */
    MP_VECTOR(mp_event) shapes;
    /* For a loan's borrower: a word for each shape, and a tag that is 0 at first. */
    MP_VECTOR(uint64_t) notes;
    uint64_t notes_tag;
    mp_buffer runs;
    bool has_gap;
    bool only_checks; /* the caller's wish: then just `has_gap` is set, which is quicker */

    uint32_t count, next;
    mp_cursor times, threads;
    uint64_t tick, time; /* of the next event, if there is one */
    uint32_t tid, time_run_end, thread_run_end;
} mp_events;

/* What only the first step needs; one serves any number of mp_events. Starts zeroed. */
typedef mp_buffer mp_event_scratch;

/* MP_OK with the rule that is broken, if any; or MP_NOMEM. The payload need not be kept. */
mp_status mp_events_decode(const mp_allocator *allocator, mp_event_scratch *scratch,
                           const mp_record *record, mp_cursor payload, mp_events *events,
                           mp_rule *broken);

static inline bool mp_events_left(const mp_events *events)
{
    return events->next < events->count;
}

/* The events from `next` to this have one time and one thread. */
static inline uint32_t mp_events_run_end(const mp_events *events)
{
    return MP_LOWER(events->time_run_end, events->thread_run_end);
}

/* Passes over the events up to a position, which is no later than the run's end. */
static inline void mp_events_move_to(mp_events *events, uint32_t position)
{
    events->next = position;
    if (position == events->time_run_end) {
        events->time += mp_get_uvar(&events->times) * events->tick;
        events->time_run_end += (uint32_t)mp_get_uvar(&events->times);
    }
    if (position == events->thread_run_end) {
        events->tid += (uint32_t)mp_unzigzag(mp_get_uvar(&events->threads));
        events->thread_run_end += (uint32_t)mp_get_uvar(&events->threads);
    }
}

static inline const mp_event *mp_events_shape(const mp_events *events, uint32_t position)
{
    return &events->shapes.items[events->shape_of.items[position]];
}

/* Builds an event of the current run. */
static inline void mp_events_build(const mp_events *events, uint32_t position, mp_event *out)
{
    const mp_event *shape = mp_events_shape(events, position);
    *out = *shape;
    out->time = events->time;
    out->address = shape->address & events->addresses.items[position];
    out->tid = events->tid;
}

/* Builds the next events that come before a time, and returns how many. */
size_t mp_events_take(mp_events *events, uint64_t before, mp_event *out, size_t capacity);
void mp_events_skip(mp_events *events, uint64_t before);
void mp_events_clear(const mp_allocator *allocator, mp_events *events);

#endif
