#include "libfmt/read/timeline.h"

#include "libfmt/read/cursor.h"
#include "libfmt/read/loan.h"
#include "libfmt/read/streams.h"

/* A batch and its reader's own tables should fit the first-level cache together. */
enum { BATCH_EVENTS = 256 };

/* A stream has a cursor only from its start to its end. */
typedef struct {
    uint64_t time;
    size_t rank;
    uint64_t start, id; /* as they were when it was ranked */
    mp_stream_cursor *cursor;
} waiting;

struct mp_timeline {
    mp_event batch[BATCH_EVENTS];
    size_t streams;       /* how many of the reader's it has taken in */
    size_t count, paused; /* the paused streams stand after the heap's `count` */
    waiting *heap;
};

/* As by rank, but that a followed file's stream gets its rank when it comes. */
static bool wins_tie(const waiting *a, const waiting *b)
{
    return a->start != b->start ? a->start < b->start : a->id < b->id;
}

static bool is_earlier(const waiting *a, const waiting *b)
{
    return a->time != b->time ? a->time < b->time : wins_tie(a, b);
}

/* The earlier child, or 0. */
static size_t first_child(const struct mp_timeline *timeline, size_t at)
{
    size_t child = 2 * at + 1;
    if (child >= timeline->count)
        return 0;
    return child + (child + 1 < timeline->count &&
                    is_earlier(&timeline->heap[child + 1], &timeline->heap[child]));
}

static void sift_down(struct mp_timeline *timeline, size_t at)
{
    waiting *heap = timeline->heap, moved = heap[at];
    for (size_t child; (child = first_child(timeline, at)) && is_earlier(&heap[child], &moved);
         at = child)
        heap[at] = heap[child];
    heap[at] = moved;
}

mp_status mp_timeline_resume(mp_reader *reader)
{
    struct mp_timeline *timeline = reader->timeline;
    if (!timeline)
        return MP_OK;
    waiting *heap =
        mp_resize(reader->allocator, timeline->heap, (reader->ranked.count + 1) * sizeof *heap);
    if (!heap)
        return mp_fail_memory(reader);
    timeline->heap = heap;
    for (; timeline->paused; timeline->paused--)
        heap[timeline->count++].cursor->stage = MP_AT_RECORDS;
    for (; timeline->streams < reader->ranked.count; timeline->streams++) {
        const mp_catalog_entry *stream = reader->ranked.items[timeline->streams];
        if (!stream->unwanted && reader->from < reader->to)
            heap[timeline->count++] =
                (waiting){stream->facts.first_time, timeline->streams, stream->ranked_start,
                          stream->facts.header.id, NULL};
    }
    for (size_t at = timeline->count / 2; at--;)
        sift_down(timeline, at);
    return MP_OK;
}

static mp_status begin(mp_reader *reader)
{
    reader->timeline = mp_zeroed(reader->allocator, sizeof *reader->timeline);
    mp_progress_begin(reader, mp_total_size(reader));
    return reader->timeline ? mp_timeline_resume(reader) : mp_fail_memory(reader);
}

void mp_timeline_reset(mp_reader *reader)
{
    struct mp_timeline *timeline = reader->timeline;
    if (!timeline)
        return;
    for (size_t i = 0; i < timeline->count + timeline->paused; i++) {
        mp_stream_cursor *cursor = timeline->heap[i].cursor;
        if (cursor)
            mp_events_clear(reader->allocator, &cursor->events);
        mp_release(reader->allocator, cursor);
    }
    mp_release(reader->allocator, timeline->heap);
    mp_release(reader->allocator, timeline);
    reader->timeline = NULL;
}

mp_status mp_reader_select(mp_reader *reader, uint64_t from, uint64_t to, const bool *wanted)
{
    mp_status status = mp_require_started(reader);
    if (status != MP_OK)
        return status;
    mp_timeline_reset(reader);
    reader->from = from;
    reader->to = to;
    for (size_t i = 0; i < reader->ranked.count; i++)
        reader->ranked.items[i]->unwanted = wanted && !wanted[i];
    return MP_OK;
}

/* Lets the earliest stream run until another is due. */
static mp_status advance(mp_reader *reader, struct mp_timeline *timeline, uint64_t until,
                         mp_batch *batch, mp_loan *loan)
{
    waiting *top = &timeline->heap[0];
    if (!top->cursor) {
        top->cursor = mp_resize(reader->allocator, NULL, sizeof *top->cursor);
        if (!top->cursor)
            return mp_fail_memory(reader);
        mp_cursor_begin(reader, top->cursor, reader->ranked.items[top->rank], top->time);
    }
    const waiting *rival = &timeline->heap[first_child(timeline, 0)];
    uint64_t before = rival == top ? UINT64_MAX : rival->time + wins_tie(top, rival);
    batch->stream = top->rank;
    batch->events = timeline->batch;
    before = MP_LOWER(before, until);
    if (loan) {
        loan->before = MP_LOWER(before, reader->to);
        if ((loan->events = mp_cursor_record(top->cursor, loan->before)))
            return MP_OK;
    }
    mp_status status =
        mp_cursor_next(reader, top->cursor, before, timeline->batch, BATCH_EVENTS, &batch->count);
    top->time = top->cursor->time;
    if (status == MP_END) {
        waiting done = *top, *last = &timeline->heap[--timeline->count];
        *top = *last;
        if (done.cursor->stage == MP_AT_PAUSE) {
            *last = done;
            timeline->paused++;
        } else {
            mp_release(reader->allocator, done.cursor);
            *last = last[timeline->paused];
        }
        status = MP_OK;
    }
    sift_down(timeline, 0);
    return status;
}

static mp_status next_before(mp_reader *reader, uint64_t until, mp_batch *batch, mp_loan *loan)
{
    *batch = (mp_batch){0};
    mp_status status = mp_require_started(reader);
    if (status == MP_OK)
        status = mp_streams_refresh(reader);
    if (status == MP_OK && !reader->timeline)
        status = begin(reader);
    while (status == MP_OK && !batch->count && !(loan && loan->events))
        status = reader->timeline && reader->timeline->count && reader->timeline->heap->time < until
                     ? advance(reader, reader->timeline, until, batch, loan)
                     : MP_END;
    return status;
}

mp_status mp_reader_lend_before(mp_reader *reader, uint64_t until, mp_batch *batch, mp_loan *loan)
{
    *loan = (mp_loan){0};
    mp_status status = next_before(reader, until, batch, loan);
    mp_events *lent = status == MP_OK ? loan->events : NULL;
    return lent && !MP_RESERVE(reader->allocator, lent->notes, lent->shapes.count)
               ? mp_fail_memory(reader)
               : status;
}

mp_status mp_reader_next_before(mp_reader *reader, uint64_t until, mp_batch *batch)
{
    return next_before(reader, until, batch, NULL);
}

mp_status mp_reader_next(mp_reader *reader, mp_batch *batch)
{
    return mp_reader_next_before(reader, UINT64_MAX, batch);
}
