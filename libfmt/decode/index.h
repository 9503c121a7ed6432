/* Decodes an INDEX payload, one entry at a time. */
#ifndef MP_LIBFMT_DECODE_INDEX_H
#define MP_LIBFMT_DECODE_INDEX_H

#include "lib/base/bytes.h"
#include "libfmt/record.h"

/* `payload` is bad afterwards if it breaks [payload.syntax]. */
typedef struct {
    mp_cursor payload;
    uint64_t previous_index;
    bool out_of_range; /* some value fits no header */
    mp_record entry;   /* as a plain record with no hashes */
} mp_index_decoder;

mp_index_decoder mp_index_decoder_over(mp_cursor payload);

/* False at the end, or at a bad entry. */
bool mp_next_index_entry(mp_index_decoder *decoder);

/* Folds what an index says of a record into a digest, so that lists compare without being kept. */
uint64_t mp_index_digest_next(uint64_t digest, const mp_record *record);

#endif
