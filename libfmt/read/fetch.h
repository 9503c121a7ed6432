/* Reads catalogued records again, hashes and all.
 *
 * A record that is not as the catalog says has its input audited more closely, and the call gives
 * MP_AGAIN. If the input has had that check, it has changed since: MP_IO with ESTALE. */
#ifndef MP_LIBFMT_READ_FETCH_H
#define MP_LIBFMT_READ_FETCH_H

#include "libfmt/read/payload.h"

typedef struct {
    mp_input *input;
    uint64_t offset;
    mp_record record;
} mp_place;

/* `check` is the one that would have caught the fault. */
mp_status mp_doubt(mp_reader *reader, mp_input *input, uint64_t offset, mp_check check);

/* Fills in the record for a place's input and offset. Any read takes `ahead` more bytes. */
mp_status mp_fetch_header(mp_reader *reader, mp_place *place, size_t ahead);

/* The same for a record of the file. */
mp_status mp_fetch_file_record(mp_reader *reader, mp_input *input, const mp_file_record *listed,
                               mp_place *place);

/* The header's bytes and then the payload's, valid until the next read. */
mp_status mp_fetch_stored(mp_reader *reader, const mp_place *place, size_t ahead,
                          const uint8_t **bytes);

/* As mp_check_payload, but the payload is always good. */
mp_status mp_fetch_payload(mp_reader *reader, const mp_place *place, mp_events *events,
                           mp_payload *payload);

#endif
