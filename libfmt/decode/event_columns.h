/* What decoding an EVENTS payload and checking one have in common: all but the loop over events. */
#ifndef MP_LIBFMT_DECODE_EVENT_COLUMNS_H
#define MP_LIBFMT_DECODE_EVENT_COLUMNS_H

#include "lib/base/bytes.h"
#include "libfmt/columns.h"
#include "libfmt/rules.h"

typedef struct {
    mp_cursor of[MP_COLUMNS];
    uint64_t tick;
    size_t most_shapes;
    uint64_t stack; /* of the latest shape that had one */
    bool has_gap;   /* among the shapes so far */
} mp_event_columns;

/* Finds the columns, and checks those of times and threads. */
mp_rule mp_columns_split(mp_cursor payload, const mp_record *record, mp_event_columns *columns);

/* All that the loop over events needs of a shape. An alloc's bin is never 0. */
enum { MP_TRAIT_BIN = 0xff, MP_TRAIT_ADDRESS = 0x100, MP_TRAIT_FREE = 0x200 };

/* The shape's address is a mask for the real one. */
mp_rule mp_columns_next_shape(mp_event_columns *columns, mp_event *shape, uint16_t *traits);

/* Whether all but the times and threads have been read to their ends. */
bool mp_columns_are_spent(const mp_event_columns *columns);

#endif
