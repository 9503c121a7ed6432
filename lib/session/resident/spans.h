/* A picture of an address space: ascending ranges, at two or three bytes for a run of pages.
 * Safe inside malloc. */
#ifndef MP_SESSION_RESIDENT_SPANS_H
#define MP_SESSION_RESIDENT_SPANS_H

#include "lib/base/bytes.h"

/* Every page size is a multiple of this, and no address of a program reaches the limit. */
enum { MP_SPAN_UNIT = 4096 };
#define MP_SPAN_LIMIT (UINT64_C(1) << 62)

typedef struct {
    uint64_t start, end;
    uint64_t offset; /* of `start` in its file; only with a name */
    uint32_t name;
    uint8_t kind; /* below MP_SPAN_KINDS; 0 is nothing */
} mp_span;

enum { MP_SPAN_KINDS = 8 };

/* For each kind, the bits that are flipped as it is read. */
typedef struct {
    uint8_t flips[MP_SPAN_KINDS];
} mp_late_kinds;

/* Zeroed when empty. */
typedef struct {
    uint8_t *bytes;
    size_t size, capacity;
    uint64_t count, stored_end;
    mp_span last; /* not stored yet, since it may grow */
    mp_late_kinds late;
    bool failed; /* memory ran out */
} mp_spans;

/* Drops whatever part lies before the end of the last span. */
void mp_spans_add(mp_spans *spans, mp_span span);

/* Makes all that was added readable, and keeps the next span apart from it even if they are alike.
 * False if memory ran out. */
bool mp_spans_finish(mp_spans *spans);

/* Has all spans that were added with one kind be read with another, which was learnt too late. */
void mp_spans_correct(mp_spans *spans, uint8_t added, uint8_t meant);

void mp_spans_empty(mp_spans *spans);
void mp_spans_free(mp_spans *spans);

/* After the last span, `span` starts and ends at MP_SPAN_LIMIT. */
typedef struct {
    mp_cursor rest;
    mp_span span;
    mp_late_kinds late;
} mp_span_cursor;

mp_span_cursor mp_spans_first(const mp_spans *spans);
void mp_spans_next(mp_span_cursor *cursor);

/* Gives the cursor's span, joined with those that adjoin it and are alike, and moves past them. */
mp_span mp_spans_take_joined(mp_span_cursor *cursor);

typedef struct {
    mp_span_cursor before, after;
    uint64_t at;
} mp_comparison;

/* Moves on by one boundary. True if it gives a change: a span, or one of kind 0 for what is gone.
 * The comparison is over once `at` is MP_SPAN_LIMIT. */
bool mp_comparison_step(mp_comparison *comparison, mp_span *change);

#endif
