/* A picture of an address space: ascending ranges, at two or three bytes for a run of pages.
 * Safe inside malloc. */
#ifndef MP_LIBSESSION_RESIDENT_SPANS_H
#define MP_LIBSESSION_RESIDENT_SPANS_H

#include "libfmt/bytes.h"

/* Every page size is a multiple of this, and no address of a program reaches the limit. */
enum { MP_SPAN_UNIT = 4096 };
#define MP_SPAN_LIMIT (UINT64_C(1) << 62)

typedef struct {
    uint64_t start, end;
    uint64_t offset; /* of `start` in its file; only with a name */
    uint32_t name;
    uint8_t kind; /* below 8; 0 is nothing */
} mp_span;

/* Zeroed when empty. */
typedef struct {
    uint8_t *bytes;
    size_t size, capacity;
    uint64_t count, stored_end;
    mp_span last;    /* not stored yet, since it may grow */
    uint8_t read_as; /* the kind that MP_KIND_UNDECIDED has turned out to be */
    bool failed;     /* memory ran out */
} mp_spans;

enum { MP_KIND_UNDECIDED = 7 };

/* Drops whatever part lies before the end of the last span. */
void mp_spans_add(mp_spans *spans, mp_span span);

/* Makes all that was added readable. False if memory ran out. */
bool mp_spans_finish(mp_spans *spans);

void mp_spans_empty(mp_spans *spans);
void mp_spans_free(mp_spans *spans);

/* After the last span, `span` starts and ends at MP_SPAN_LIMIT. */
typedef struct {
    mp_cursor rest;
    mp_span span;
    uint8_t read_as;
} mp_span_cursor;

mp_span_cursor mp_spans_first(const mp_spans *spans);
void mp_spans_next(mp_span_cursor *cursor);

typedef struct {
    mp_span_cursor before, after;
    uint64_t at;
} mp_comparison;

/* Moves on by one boundary. True if it gives a change: a span, or one of kind 0 for what is gone.
 * The comparison is over once `at` is MP_SPAN_LIMIT. */
bool mp_comparison_step(mp_comparison *comparison, mp_span *change);

#endif
