/* Gives the selected events of one stream, with its start, gaps and end. */
#ifndef MP_LIBFMT_READ_CURSOR_H
#define MP_LIBFMT_READ_CURSOR_H

#include "libfmt/read/walk.h"

typedef enum {
    MP_AT_START,
    MP_AT_RECORDS,
    MP_AT_CUT,
    MP_AT_END,
    MP_AT_REST,
    MP_AT_PAUSE /* the stream is open, and has no more records for now */
} mp_cursor_stage;

typedef struct {
    mp_walk walk;
    mp_cursor_stage stage;
    uint64_t time; /* no event still to come is earlier */
    bool has_gap;
    mp_event gap; /* it comes before `events` */
    mp_events events;
} mp_stream_cursor;

/* No event will be earlier than `start`, even if a record that is found late says so. */
void mp_cursor_begin(const mp_reader *reader, mp_stream_cursor *cursor, mp_catalog_entry *stream,
                     uint64_t start);

/* The cursor's record, if its next event comes from there and before a time; or NULL. Whoever moves
 * on in it leaves the cursor's time behind, until the next call of mp_cursor_next. */
static inline mp_events *mp_cursor_record(mp_stream_cursor *cursor, uint64_t before)
{
    bool is_next = cursor->stage == MP_AT_RECORDS && !cursor->has_gap &&
                   mp_events_left(&cursor->events) && cursor->events.time < before;
    return is_next ? &cursor->events : NULL;
}

/* Gives events that come before a time, which is above the cursor's. It may give none, and only
 * move on. MP_END when the stream has no more; its buffers are freed then. */
mp_status mp_cursor_next(mp_reader *reader, mp_stream_cursor *cursor, uint64_t before,
                         mp_event *out, size_t capacity, size_t *count);

#endif
