/* Unpacks gzip members, or frames of LZ4 or zstd, any number in a row, piece by piece. */
#ifndef MP_LIBFMT_INPUT_UNPACK_H
#define MP_LIBFMT_INPUT_UNPACK_H

#include "libfmt/evidence.h"
#include "libfmt/zlib_memory.h"

#include <lz4frame.h>
#include <zstd.h>

/* Starts zeroed, apart from the buffers. */
typedef struct {
    const uint8_t *in;
    uint8_t *out;
    size_t in_size, out_size;
    mp_status status; /* the wrapper's verdict, if the input were to end here */
    z_stream gzip;
    LZ4F_dctx *lz4;
    size_t lz4_hint;
    ZSTD_DCtx *zstd;
} mp_unpacker;

/* These return 0 or ENOMEM. Running stops when a buffer is used up, or at damage. */
int mp_unpacker_begin(mp_unpacker *unpacker, mp_wrapper wrapper, const mp_allocator *allocator);
int mp_unpacker_run(mp_unpacker *unpacker);
void mp_unpacker_end(mp_unpacker *unpacker);

#endif
