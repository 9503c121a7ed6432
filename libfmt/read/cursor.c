#include "libfmt/read/cursor.h"

#include "libfmt/read/streams.h"
#include "libfmt/read/tables.h"

void mp_cursor_begin(const mp_reader *reader, mp_stream_cursor *cursor, mp_catalog_entry *stream,
                     uint64_t start)
{
    *cursor = (mp_stream_cursor){.walk = {.stream = stream, .types = ~0u, .from = reader->from},
                                 .time = start};
    cursor->walk.next.time = start;
}

static bool is_selected(const mp_reader *reader, uint64_t time)
{
    return time >= reader->from && time < reader->to;
}

/* A bad DEFINITIONS record is a gap too, so it is checked here if no audit or load has done so. */
static bool needs_payload(const mp_reader *reader, const mp_catalog_entry *stream,
                          const mp_place *place)
{
    const mp_record *record = &place->record;
    bool unchecked = record->type == MP_RECORD_DEFINITIONS && place->input->check < MP_CHECK_ALL &&
                     !mp_tables_are_current(stream);
    return (record->type == MP_RECORD_EVENTS || unchecked) && record->last_time >= reader->from &&
           record->first_time < reader->to;
}

/* The record after a gap is read before the gap is given: were it bad, the gap would be longer. */
static mp_status take_record(mp_reader *reader, mp_stream_cursor *cursor)
{
    mp_walk walk = cursor->walk;
    mp_kept_record step;
    mp_payload payload;
    mp_status status = mp_walk_next(reader, &walk, &step);
    if (status == MP_OK && needs_payload(reader, walk.stream, &step.place))
        status = mp_fetch_payload(reader, &step.place, &cursor->events, &payload);
    if (status != MP_OK && status != MP_END)
        return status == MP_AGAIN ? mp_streams_refresh(reader) : status;
    cursor->walk = walk;
    if (status == MP_END) {
        cursor->stage = walk.ended ? MP_AT_END : MP_AT_CUT;
        if (!walk.ended && walk.stream->facts.open)
            cursor->stage = MP_AT_PAUSE;
        cursor->time = MP_HIGHER(cursor->time, walk.next.time);
        mp_events_clear(reader->allocator, &cursor->events);
        return MP_OK;
    }
    const mp_record *record = &step.place.record;
    cursor->has_gap = step.after_gap && record->first_time >= reader->from;
    cursor->gap = (mp_event){.type = MP_EVENT_GAP,
                             .kind = MP_GAP_DAMAGE,
                             .time = step.gap_start,
                             .size = record->first_time - step.gap_start,
                             .value = step.lost_events};
    if (mp_events_left(&cursor->events)) {
        mp_events_skip(&cursor->events, reader->from);
        step.place.input->gave_gap |= cursor->events.has_gap;
        step.place.input->report.complete &= !cursor->events.has_gap;
    }
    return MP_OK;
}

static size_t give_bound(const mp_reader *reader, mp_stream_cursor *cursor, mp_event *out)
{
    const mp_ending *ending = &cursor->walk.stream->facts.ending;
    *out = (mp_event){.time = cursor->time};
    switch (cursor->stage++) {
    case MP_AT_START:
        out->type = MP_EVENT_START;
        break;
    case MP_AT_CUT: /* it has no known end, so it reaches into every later range */
        out->type = MP_EVENT_GAP;
        out->kind = MP_GAP_CUT;
        return 1;
    default:
        out->type = MP_EVENT_END;
        out->kind = (uint8_t)ending->reason;
        out->value = ending->code;
    }
    return is_selected(reader, out->time);
}

mp_status mp_cursor_next(mp_reader *reader, mp_stream_cursor *cursor, uint64_t before,
                         mp_event *out, size_t capacity, size_t *count)
{
    *count = 0;
    if (cursor->stage >= MP_AT_REST || cursor->time >= reader->to) {
        mp_events_clear(reader->allocator, &cursor->events);
        return MP_END;
    }
    if (cursor->stage != MP_AT_RECORDS) {
        *count = give_bound(reader, cursor, out);
        if (cursor->stage != MP_AT_RECORDS)
            return MP_OK;
    } else if (cursor->has_gap) {
        *out = cursor->gap;
        *count = 1;
        cursor->has_gap = false;
    } else if (mp_events_left(&cursor->events)) {
        *count = mp_events_take(&cursor->events, MP_LOWER(before, reader->to), out, capacity);
    } else {
        mp_status status = take_record(reader, cursor);
        if (status != MP_OK || cursor->stage != MP_AT_RECORDS)
            return status;
    }
    uint64_t time = cursor->has_gap                   ? cursor->gap.time
                    : mp_events_left(&cursor->events) ? cursor->events.time
                                                      : cursor->walk.next.time;
    cursor->time = MP_HIGHER(cursor->time, time);
    return MP_OK;
}
