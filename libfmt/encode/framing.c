#include "libfmt/encode/framing.h"
#include "lib/base/hash.h"

#include <string.h>

#define ZSTD_STATIC_LINKING_ONLY /* for a context that allocates nothing */
#include <zstd.h>

enum { QUICK_LEVEL = 3, THOROUGH_LEVEL = 15 };

static size_t compress_lz4(void *state, const uint8_t *raw, size_t size, uint8_t *out,
                           size_t capacity)
{
    return (size_t)LZ4_compress_fast_extState(state, (const char *)raw, (char *)out, (int)size,
                                              (int)capacity, 1);
}

mp_compressor mp_lz4_compressor(LZ4_stream_t *state)
{
    return (mp_compressor){MP_STORED_LZ4, compress_lz4, state};
}

static size_t compress_zstd(ZSTD_CCtx *context, int level, const uint8_t *raw, size_t size,
                            uint8_t *out, size_t capacity)
{
    size_t stored = context ? ZSTD_compressCCtx(context, out, capacity, raw, size, level) : 0;
    return ZSTD_isError(stored) ? 0 : stored;
}

static size_t compress_quickly(void *state, const uint8_t *raw, size_t size, uint8_t *out,
                               size_t capacity)
{
    return compress_zstd(ZSTD_initStaticCCtx(state, sizeof(mp_zstd_quick_state)), QUICK_LEVEL, raw,
                         size, out, capacity);
}

static size_t compress_thoroughly(void *state, const uint8_t *raw, size_t size, uint8_t *out,
                                  size_t capacity)
{
    return compress_zstd(ZSTD_initStaticCCtx(state, sizeof(mp_zstd_thorough_state)), THOROUGH_LEVEL,
                         raw, size, out, capacity);
}

mp_compressor mp_zstd_compressor(void *state, bool thorough)
{
    return (mp_compressor){MP_STORED_ZSTD, thorough ? compress_thoroughly : compress_quickly,
                           state};
}

uint8_t *mp_put_record(uint8_t *out, mp_record *record, const uint8_t *raw, size_t size,
                       const mp_compressor *compressor)
{
    uint8_t *payload = out + MP_HEADER_SIZE;
    size_t stored = 0;
    if (compressor && compressor->compress && size > 1)
        stored = compressor->compress(compressor->context, raw, size, payload, size - 1);
    record->codec = stored ? compressor->codec : MP_STORED_PLAIN;
    if (!stored && size) {
        memcpy(payload, raw, size);
        stored = size;
    }
    record->version = MP_FORMAT_VERSION;
    record->raw_size = (uint32_t)size;
    record->stored_size = (uint32_t)stored;
    record->payload_hash = mp_hash(payload, stored);
    mp_record_encode(record, out);
    return payload + stored;
}
