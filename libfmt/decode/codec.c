#include "libfmt/decode/codec.h"

#include <lz4.h>

static mp_status inflate_exactly(const mp_allocator *allocator, mp_decompressor *decompressor,
                                 const mp_record *record, const uint8_t *stored)
{
    z_stream *zlib = &decompressor->zlib;
    if (decompressor->has_zlib) {
        inflateReset(zlib);
    } else {
        *zlib = mp_zlib_stream(allocator);
        if (inflateInit(zlib) != Z_OK)
            return MP_NOMEM;
        decompressor->has_zlib = true;
    }
    zlib->next_in = stored;
    zlib->avail_in = record->stored_size;
    zlib->next_out = decompressor->raw.items;
    zlib->avail_out = record->raw_size;
    int result = inflate(zlib, Z_FINISH);
    if (result == Z_MEM_ERROR)
        return MP_NOMEM;
    return result == Z_STREAM_END && !zlib->avail_in && !zlib->avail_out ? MP_OK : MP_CORRUPT;
}

mp_status mp_decompress(const mp_allocator *allocator, mp_decompressor *decompressor,
                        const mp_record *record, const uint8_t *stored, mp_cursor *raw)
{
    if (record->codec == MP_STORED_PLAIN) {
        *raw = mp_cursor_over(stored, record->stored_size);
        return MP_OK;
    }
    if (!MP_RESERVE(allocator, decompressor->raw, (size_t)record->raw_size + 1))
        return MP_NOMEM;
    *raw = mp_cursor_over(decompressor->raw.items, record->raw_size);
    if (record->codec == MP_STORED_ZLIB)
        return inflate_exactly(allocator, decompressor, record, stored);
    int size = LZ4_decompress_safe((const char *)stored, (char *)decompressor->raw.items,
                                   (int)record->stored_size, (int)record->raw_size);
    return size == (int)record->raw_size ? MP_OK : MP_CORRUPT;
}

void mp_decompressor_clear(const mp_allocator *allocator, mp_decompressor *decompressor)
{
    MP_CLEAR(allocator, decompressor->raw);
    if (decompressor->has_zlib)
        inflateEnd(&decompressor->zlib);
    decompressor->has_zlib = false;
}
