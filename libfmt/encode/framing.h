/* Turns a raw payload into a whole record. Nothing here allocates. */
#ifndef MP_LIBFMT_ENCODE_FRAMING_H
#define MP_LIBFMT_ENCODE_FRAMING_H

#include "libfmt/record.h"

#include <lz4.h>

/* `compress` returns the size written, or 0 if that would pass `capacity`. */
typedef struct {
    uint8_t codec;
    size_t (*compress)(void *context, const uint8_t *raw, size_t size, uint8_t *out,
                       size_t capacity);
    void *context;
} mp_compressor;

/* The state is the caller's, since it is too large for a host thread's stack. */
mp_compressor mp_lz4_compressor(LZ4_stream_t *state);

/* Fills in the version, codec, sizes and hashes of `record`, and writes at most MP_HEADER_SIZE +
 * size bytes. With no compressor, or where it gains nothing, the payload is stored plain.
 * Returns the new end. */
uint8_t *mp_put_record(uint8_t *out, mp_record *record, const uint8_t *raw, size_t size,
                       const mp_compressor *compressor);

#endif
