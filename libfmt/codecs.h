/* The ways in which a payload is compressed. */
#ifndef MP_LIBFMT_CODECS_H
#define MP_LIBFMT_CODECS_H

#include "lib/base/bytes.h"
#include "lib/base/vector.h"
#include "libfmt/encode/framing.h"

/* A row for each codec, in the order of the numbers that records store: its name, its option, and
 * its functions in codecs.c, which start and stop compressing, decompress, and stop that. */
#define MP_CODECS(X)                                                                    \
    X(none, MP_CODEC_NONE, NULL, NULL, NULL, NULL)                                      \
    X(lz4, MP_CODEC_LZ4, start_lz4, NULL, decompress_lz4, NULL)                         \
    X(zlib, MP_CODEC_ZLIB, start_zlib, stop_deflating, decompress_zlib, stop_inflating) \
    X(zstd, MP_CODEC_ZSTD, start_zstd, NULL, decompress_zstd, NULL)

#define MP_CODEC_ROW(name, ...) MP_CODEC_ROW_##name,
enum { MP_CODECS(MP_CODEC_ROW) MP_CODEC_COUNT };
#undef MP_CODEC_ROW

/* MP_CODEC_DEFAULT if no codec has the name. */
mp_codec mp_codec_named(const char *name);
bool mp_codec_exists(mp_codec codec);

/* The allocator must outlive the compressor. False if there is no memory; close it either way. */
bool mp_compressor_open(const mp_allocator *allocator, mp_codec codec, mp_compressor *compressor);
void mp_compressor_close(const mp_allocator *allocator, mp_compressor *compressor);

/* Starts zeroed. */
typedef struct {
    mp_buffer raw;
    void *states[MP_CODEC_COUNT];
} mp_decompressor;

/* `raw` is valid until the next call, and while `stored` is. MP_CORRUPT means [payload.codec]. */
mp_status mp_decompress(const mp_allocator *allocator, mp_decompressor *decompressor,
                        const mp_record *record, const uint8_t *stored, mp_cursor *raw);
void mp_decompressor_clear(const mp_allocator *allocator, mp_decompressor *decompressor);

#endif
