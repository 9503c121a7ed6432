/* Decodes FILE, STREAM, END, MISSING and SEAL payloads. False or MP_CORRUPT means that one breaks
 * [payload.syntax]. */
#ifndef MP_LIBFMT_METADATA_H
#define MP_LIBFMT_METADATA_H

#include "lib/base/bytes.h"
#include "lib/base/vector.h"
#include "libfmt/segment.h"

typedef struct {
    mp_cursor writer; /* set even if a later field is bad */
    uint64_t id;
    uint32_t streams;
} mp_file_fields;

typedef struct {
    uint32_t count;
    uint64_t witness;
} mp_missing;

bool mp_decode_file(mp_cursor payload, mp_file_fields *file);
bool mp_decode_ending(mp_cursor payload, mp_ending *ending);
bool mp_decode_missing(mp_cursor payload, mp_missing *missing);
bool mp_decode_seal(mp_cursor payload, mp_segment_totals *seal);

/* What is known of a stream with no STREAM record. */
mp_stream_header mp_empty_stream_header(void);

/* Copies the texts to the arena; with no arena, it only checks them. */
mp_status mp_decode_stream_header(mp_cursor payload, const mp_allocator *allocator, mp_arena *arena,
                                  mp_stream_header *header);

#endif
