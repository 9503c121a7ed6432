/* Decodes the EVENTS records that are about to be read, on other threads.
 *
 * It only ever guesses. A result is used if it is good and its bytes equal those that the reader
 * has itself read and checked; anything else is decoded again in the usual way. So no verdict and
 * no event depends on the threads. They do no I/O, and take no signal. */
#ifndef MP_LIBFMT_READ_AHEAD_H
#define MP_LIBFMT_READ_AHEAD_H

#include "libfmt/read/state.h"

/* True if `events` now holds the record at that offset. Either way, starts on those after it. */
bool mp_ahead_take(mp_reader *reader, const mp_input *input, uint64_t offset,
                   const mp_record *record, const uint8_t *stored, mp_events *events);

void mp_ahead_stop(mp_reader *reader);

#endif
