#include "libfmt/codecs.h"

#include "libfmt/zlib_memory.h"

#include <string.h>

#define ZSTD_STATIC_LINKING_ONLY /* for contexts in memory of our own */
#include <zstd.h>

static bool start_lz4(const mp_allocator *allocator, mp_compressor *compressor)
{
    *compressor = mp_lz4_compressor(mp_resize(allocator, NULL, sizeof(LZ4_stream_t)));
    return compressor->context;
}

static mp_status decompress_lz4(const mp_allocator *allocator, void **state,
                                const mp_record *record, const uint8_t *stored, uint8_t *raw)
{
    (void)allocator, (void)state;
    int size = LZ4_decompress_safe((const char *)stored, (char *)raw, (int)record->stored_size,
                                   (int)record->raw_size);
    return size == (int)record->raw_size ? MP_OK : MP_CORRUPT;
}

static z_stream *new_zlib_stream(const mp_allocator *allocator)
{
    z_stream *zlib = mp_resize(allocator, NULL, sizeof *zlib);
    if (zlib)
        *zlib = mp_zlib_stream(allocator);
    return zlib;
}

static size_t compress_zlib(void *context, const uint8_t *raw, size_t size, uint8_t *out,
                            size_t capacity)
{
    z_stream *zlib = context;
    deflateReset(zlib);
    zlib->next_in = raw;
    zlib->avail_in = (uInt)size;
    zlib->next_out = out;
    zlib->avail_out = (uInt)capacity;
    return deflate(zlib, Z_FINISH) == Z_STREAM_END ? capacity - zlib->avail_out : 0;
}

static bool start_zlib(const mp_allocator *allocator, mp_compressor *compressor)
{
    z_stream *zlib = new_zlib_stream(allocator);
    *compressor = (mp_compressor){MP_STORED_ZLIB, compress_zlib, zlib};
    return zlib && deflateInit(zlib, Z_DEFAULT_COMPRESSION) == Z_OK;
}

static void stop_deflating(void *zlib)
{
    deflateEnd(zlib);
}

static mp_status decompress_zlib(const mp_allocator *allocator, void **state,
                                 const mp_record *record, const uint8_t *stored, uint8_t *raw)
{
    z_stream *zlib = *state;
    if (zlib) {
        inflateReset(zlib);
    } else if (!(zlib = new_zlib_stream(allocator)) || inflateInit(zlib) != Z_OK) {
        mp_release(allocator, zlib);
        return MP_NOMEM;
    }
    *state = zlib;
    zlib->next_in = stored;
    zlib->avail_in = record->stored_size;
    zlib->next_out = raw;
    zlib->avail_out = record->raw_size;
    int result = inflate(zlib, Z_FINISH);
    if (result == Z_MEM_ERROR)
        return MP_NOMEM;
    return result == Z_STREAM_END && !zlib->avail_in && !zlib->avail_out ? MP_OK : MP_CORRUPT;
}

static void stop_inflating(void *zlib)
{
    inflateEnd(zlib);
}

static bool start_zstd(const mp_allocator *allocator, mp_compressor *compressor)
{
    *compressor =
        mp_zstd_compressor(mp_resize(allocator, NULL, sizeof(mp_zstd_thorough_state)), true);
    return compressor->context;
}

static mp_status decompress_zstd(const mp_allocator *allocator, void **state,
                                 const mp_record *record, const uint8_t *stored, uint8_t *raw)
{
    size_t room = ZSTD_estimateDCtxSize(), size = record->stored_size;
    *state = *state ? *state : mp_resize(allocator, NULL, room);
    ZSTD_DCtx *context = *state ? ZSTD_initStaticDCtx(*state, room) : NULL;
    if (!context)
        return MP_NOMEM;
    bool is_one_frame = size >= sizeof(uint32_t) && mp_load32(stored) == ZSTD_MAGICNUMBER &&
                        ZSTD_findFrameCompressedSize(stored, size) == size;
    return is_one_frame && ZSTD_decompressDCtx(context, raw, record->raw_size, stored, size) ==
                               record->raw_size
               ? MP_OK
               : MP_CORRUPT;
}

/* A state is a block of the allocator's. A `stop` function frees only what hangs from it. */
#define ROW(name, ...) {#name, __VA_ARGS__},
static const struct {
    const char *name;
    mp_codec option;
    bool (*start)(const mp_allocator *allocator, mp_compressor *compressor);
    void (*stop_compressing)(void *state);
    mp_status (*decompress)(const mp_allocator *allocator, void **state, const mp_record *record,
                            const uint8_t *stored, uint8_t *raw);
    void (*stop_decompressing)(void *state);
} codecs[] = {MP_CODECS(ROW)};

static size_t row_of(mp_codec codec)
{
    size_t row = 0;
    while (row < MP_CODEC_COUNT && codecs[row].option != (codec ? codec : MP_CODEC_LZ4))
        row++;
    return row;
}

mp_codec mp_codec_named(const char *name)
{
    for (size_t row = 0; row < MP_CODEC_COUNT; row++)
        if (strcmp(codecs[row].name, name) == 0)
            return codecs[row].option;
    return MP_CODEC_DEFAULT;
}

bool mp_codec_exists(mp_codec codec)
{
    return row_of(codec) < MP_CODEC_COUNT;
}

bool mp_compressor_open(const mp_allocator *allocator, mp_codec codec, mp_compressor *compressor)
{
    size_t row = row_of(codec);
    *compressor = (mp_compressor){0};
    return row < MP_CODEC_COUNT && (!codecs[row].start || codecs[row].start(allocator, compressor));
}

void mp_compressor_close(const mp_allocator *allocator, mp_compressor *compressor)
{
    if (compressor->context && codecs[compressor->codec].stop_compressing)
        codecs[compressor->codec].stop_compressing(compressor->context);
    mp_release(allocator, compressor->context);
    *compressor = (mp_compressor){0};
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
    if (record->codec >= MP_CODEC_COUNT)
        return MP_CORRUPT;
    return codecs[record->codec].decompress(allocator, &decompressor->states[record->codec], record,
                                            stored, decompressor->raw.items);
}

void mp_decompressor_clear(const mp_allocator *allocator, mp_decompressor *decompressor)
{
    MP_CLEAR(allocator, decompressor->raw);
    for (size_t row = 0; row < MP_CODEC_COUNT; row++) {
        if (decompressor->states[row] && codecs[row].stop_decompressing)
            codecs[row].stop_decompressing(decompressor->states[row]);
        mp_release(allocator, decompressor->states[row]);
        decompressor->states[row] = NULL;
    }
}
