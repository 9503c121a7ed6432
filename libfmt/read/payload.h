/* Tests one intact record's payload against rules 21 to 28. */
#ifndef MP_LIBFMT_READ_PAYLOAD_H
#define MP_LIBFMT_READ_PAYLOAD_H

#include "libfmt/read/state.h"

/* What was decoded on the way. Only the members for the record's type are set. */
typedef struct {
    mp_rule broken;
    mp_cursor raw; /* valid until the next read */
    mp_file_fields file;
    mp_ending ending;
    mp_missing missing;
    mp_segment_totals seal;
    uint64_t previous_index, index_digest;
    bool index_out_of_range;
} mp_payload;

/* The least check that decodes a record of this type. */
mp_check mp_check_that_decodes(uint8_t type);

/* An EVENTS payload is decoded into `events`. */
mp_status mp_check_payload(mp_reader *reader, const mp_record *record, const uint8_t *stored,
                           mp_events *events, mp_payload *payload);

#endif
