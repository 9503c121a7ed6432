#include "tools/mpcat/bookmarks.h"

bool bookmarks_open(bookmarks *b, const mp_reader *reader, bool *wanted, uint64_t *from)
{
    uint64_t earliest = UINT64_MAX;
    b->places.count = 0;
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
        const mp_stream *stream = mp_reader_stream(reader, i);
        size_t place = mp_map_find(&b->ids, stream->header.id);
        bool is_new = place == MP_NOWHERE;
        place = is_new ? b->marks.count : place;
        if (!MP_PUSH(NULL, b->places, place) ||
            (is_new && !(MP_PUSH(NULL, b->marks, (stream_mark){0}) &&
                         mp_map_add(NULL, &b->ids, stream->header.id, place))))
            return false;
        stream_mark *mark = &b->marks.items[place];
        wanted[i] &= is_new || mark->events != stream->events || mark->end != stream->ending.time;
        mark->events = stream->events;
        mark->end = stream->ending.time;
        mark->passed = 0;
        if (wanted[i])
            earliest = MP_LOWER(earliest, MP_HIGHER(mark->time, stream->first_time));
    }
    if (earliest != UINT64_MAX)
        *from = MP_HIGHER(*from, earliest);
    return true;
}

void bookmarks_advance(bookmarks *b, mp_batch *batch)
{
    stream_mark *mark = &b->marks.items[b->places.items[batch->stream]];
    for (; batch->count; batch->events++, batch->count--) {
        uint64_t time = batch->events->time;
        if (time > mark->time || (time == mark->time && mark->passed == mark->count))
            break;
        mark->passed += time == mark->time;
    }
    for (size_t i = 0; i < batch->count; i++) {
        mark->count = batch->events[i].time == mark->time ? mark->count + 1 : 1;
        mark->time = batch->events[i].time;
        mark->passed = mark->count;
    }
}

void bookmarks_free(bookmarks *b)
{
    mp_map_clear(NULL, &b->ids);
    MP_CLEAR(NULL, b->marks);
    MP_CLEAR(NULL, b->places);
}
