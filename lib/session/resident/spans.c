#include "lib/session/resident/spans.h"

#include "lib/base/memory.h"
#include "lib/base/os.h"

enum { FIRST_CAPACITY = 16 << 10, LONGEST_SPAN = 4 * MP_MAX_UVAR, KIND_BITS = 3 };

static bool make_room(mp_spans *spans)
{
    if (spans->capacity - spans->size >= LONGEST_SPAN)
        return true;
    size_t capacity = spans->capacity ? 2 * spans->capacity : FIRST_CAPACITY;
    uint8_t *bytes = mp_os_map(capacity, -1);
    if (!bytes)
        return false;
    if (spans->size)
        memcpy(bytes, spans->bytes, spans->size);
    mp_os_unmap(spans->bytes, spans->capacity);
    spans->bytes = bytes;
    spans->capacity = capacity;
    return true;
}

bool mp_spans_finish(mp_spans *spans)
{
    const mp_span *span = &spans->last;
    if (span->kind && !spans->failed && !make_room(spans))
        spans->failed = true;
    if (!span->kind || spans->failed)
        return !spans->failed;
    uint8_t *out = spans->bytes + spans->size;
    out = mp_put_uvar(out, (span->start - spans->stored_end) / MP_SPAN_UNIT * 2 + !!span->name);
    out = mp_put_uvar(out, (span->end - span->start) / MP_SPAN_UNIT << KIND_BITS | span->kind);
    if (span->name)
        out = mp_put_uvar(mp_put_uvar(out, span->name), span->offset / MP_SPAN_UNIT);
    spans->size = (size_t)(out - spans->bytes);
    spans->stored_end = span->end;
    spans->count++;
    spans->last.kind = 0;
    return true;
}

static mp_span from(mp_span span, uint64_t start)
{
    if (span.name)
        span.offset += start - span.start;
    span.start = start;
    return span;
}

static bool alike(const mp_span *a, const mp_span *b)
{
    return a->kind == b->kind && a->name == b->name &&
           (!a->name || a->offset - a->start == b->offset - b->start);
}

void mp_spans_add(mp_spans *spans, mp_span span)
{
    if (span.start < spans->last.end)
        span = from(span, spans->last.end);
    if (span.start >= span.end || span.end >= MP_SPAN_LIMIT || !span.kind)
        return;
    if (span.start == spans->last.end && alike(&span, &spans->last)) {
        spans->last.end = span.end;
        return;
    }
    mp_spans_finish(spans);
    spans->last = span;
}

void mp_spans_correct(mp_spans *spans, uint8_t added, uint8_t meant)
{
    spans->late.flips[added] = added ^ meant;
}

void mp_spans_empty(mp_spans *spans)
{
    *spans = (mp_spans){.bytes = spans->bytes, .capacity = spans->capacity};
}

void mp_spans_free(mp_spans *spans)
{
    mp_os_unmap(spans->bytes, spans->capacity);
    *spans = (mp_spans){0};
}

mp_span_cursor mp_spans_first(const mp_spans *spans)
{
    static const uint8_t nothing[1];
    mp_span_cursor cursor = {.rest =
                                 mp_cursor_over(spans->size ? spans->bytes : nothing, spans->size),
                             .late = spans->late};
    mp_spans_next(&cursor);
    return cursor;
}

void mp_spans_next(mp_span_cursor *cursor)
{
    mp_span *span = &cursor->span;
    if (!mp_left(&cursor->rest)) {
        *span = (mp_span){.start = MP_SPAN_LIMIT, .end = MP_SPAN_LIMIT};
        return;
    }
    uint64_t gap = mp_get_uvar(&cursor->rest);
    uint64_t length = mp_get_uvar(&cursor->rest);
    span->start = span->end + gap / 2 * MP_SPAN_UNIT;
    span->end = span->start + (length >> KIND_BITS) * MP_SPAN_UNIT;
    span->kind = length & ((1 << KIND_BITS) - 1);
    span->kind ^= cursor->late.flips[span->kind];
    span->name = gap % 2 ? mp_get_uvar32(&cursor->rest) : 0;
    span->offset = gap % 2 ? mp_get_uvar(&cursor->rest) * MP_SPAN_UNIT : 0;
}

mp_span mp_spans_take_joined(mp_span_cursor *cursor)
{
    mp_span joined = cursor->span;
    const mp_span *next = &cursor->span;
    while (next->start != MP_SPAN_LIMIT && next->start <= joined.end && alike(&joined, next)) {
        joined.end = next->end;
        mp_spans_next(cursor);
    }
    return joined;
}

/* The rest of the span or the hole that holds an address. */
static mp_span stretch_at(mp_span_cursor *cursor, uint64_t at)
{
    while (cursor->span.end <= at)
        mp_spans_next(cursor);
    if (at < cursor->span.start)
        return (mp_span){.start = at, .end = cursor->span.start};
    return from(cursor->span, at);
}

bool mp_comparison_step(mp_comparison *comparison, mp_span *change)
{
    mp_span before = stretch_at(&comparison->before, comparison->at);
    *change = stretch_at(&comparison->after, comparison->at);
    bool differs = !alike(&before, change);
    comparison->at = differs ? change->end : MP_LOWER(before.end, change->end);
    return differs;
}
