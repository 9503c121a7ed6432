/* Decompresses payloads. */
#ifndef MP_LIBFMT_DECODE_CODEC_H
#define MP_LIBFMT_DECODE_CODEC_H

#include "lib/base/bytes.h"
#include "libfmt/record.h"
#include "libfmt/zlib_memory.h"

/* Starts zeroed. */
typedef struct {
    mp_buffer raw;
    z_stream zlib;
    bool has_zlib;
} mp_decompressor;

/* `raw` is valid until the next call, and while `stored` is. MP_CORRUPT means [payload.codec]. */
mp_status mp_decompress(const mp_allocator *allocator, mp_decompressor *decompressor,
                        const mp_record *record, const uint8_t *stored, mp_cursor *raw);
void mp_decompressor_clear(const mp_allocator *allocator, mp_decompressor *decompressor);

#endif
