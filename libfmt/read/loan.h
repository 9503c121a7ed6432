/* Reading events from a record's decoded columns, which spares building them. Not installed. */
#ifndef MP_LIBFMT_READ_LOAN_H
#define MP_LIBFMT_READ_LOAN_H

#include "libfmt/decode/events.h"

#include <mp/reader.h>

/* The reader's next events are those of `events` that come before a time. There is at least one. */
typedef struct {
    mp_events *events;
    uint64_t before;
} mp_loan;

/* As mp_reader_next_before, but only the events that no record holds come in the batch. For the
 * others it gives an empty batch of their stream, and a loan, which lasts as long as the batch. The
 * caller moves on in `events`, and is lent again what it leaves. */
mp_status mp_reader_lend_before(mp_reader *reader, uint64_t until, mp_batch *batch, mp_loan *loan);

#endif
