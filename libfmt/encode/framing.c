#include "libfmt/encode/framing.h"
#include "lib/base/hash.h"
#include "lib/base/memory.h"

#include <string.h>

#define ZSTD_STATIC_LINKING_ONLY /* for a context that allocates nothing */
#include <zstd.h>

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

/* A payload's columns differ, so short blocks, each with its own code tables, come out smaller. */
static size_t compress_quickly(void *state, const uint8_t *raw, size_t size, uint8_t *out,
                               size_t capacity)
{
    enum { LEVEL = 9, SHORTEST_MATCH = 4, HASH_BITS = 17, BLOCK_SIZE = 16 << 10 };
    ZSTD_CCtx *context = ZSTD_initStaticCCtx(state, sizeof(mp_zstd_quick_state));
    if (!context)
        return 0;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, SHORTEST_MATCH);
    ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, HASH_BITS);
    ZSTD_CCtx_setPledgedSrcSize(context, size);
    ZSTD_outBuffer frame = {out, capacity, 0};
    for (ZSTD_inBuffer taken = {raw, 0, 0}; taken.size < size;) {
        taken.size = MP_LOWER(size, taken.size + BLOCK_SIZE);
        if (ZSTD_compressStream2(context, &frame, &taken,
                                 taken.size == size ? ZSTD_e_end : ZSTD_e_flush))
            return 0;
    }
    return frame.pos;
}

/* At this level zstd finds the best blocks itself. */
static size_t compress_thoroughly(void *state, const uint8_t *raw, size_t size, uint8_t *out,
                                  size_t capacity)
{
    enum { LEVEL = 15 };
    ZSTD_CCtx *context = ZSTD_initStaticCCtx(state, sizeof(mp_zstd_thorough_state));
    size_t stored = context ? ZSTD_compressCCtx(context, out, capacity, raw, size, LEVEL) : 0;
    return ZSTD_isError(stored) ? 0 : stored;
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
