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

/* Likewise, and any content will do. The quick way is for a drain, and takes payloads of its sizes.
 */
typedef struct {
    uint64_t words[(3 << 20) / 8];
} mp_zstd_quick_state;

typedef struct {
    uint64_t words[(20 << 20) / 8];
} mp_zstd_thorough_state;

mp_compressor mp_zstd_compressor(void *state, bool thorough);

/* Fills in the version, codec, sizes and hashes of `record`, and writes at most MP_HEADER_SIZE +
 * size bytes. With no compressor, or where it gains nothing, the payload is stored plain.
 * Returns the new end. */
uint8_t *mp_put_record(uint8_t *out, mp_record *record, const uint8_t *raw, size_t size,
                       const mp_compressor *compressor);

#endif
