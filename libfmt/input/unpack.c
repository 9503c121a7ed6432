#include "libfmt/input/unpack.h"

#include <errno.h>
#include <string.h>
#include <zstd_errors.h>

enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS };

/* Takes any window, such as that of zstd --long=31. It is touched only as far as it is filled. */
static int begin_zstd(mp_unpacker *unpacker)
{
    unpacker->zstd = ZSTD_createDCtx();
    if (!unpacker->zstd)
        return ENOMEM;
    int widest = ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound;
    ZSTD_DCtx_setParameter(unpacker->zstd, ZSTD_d_windowLogMax, widest);
    return 0;
}

int mp_unpacker_begin(mp_unpacker *unpacker, mp_wrapper wrapper, const mp_allocator *allocator)
{
    unpacker->status = MP_TRUNCATED;
    if (wrapper == MP_WRAPPER_ZSTD)
        return begin_zstd(unpacker);
    if (wrapper == MP_WRAPPER_LZ4)
        return LZ4F_createDecompressionContext(&unpacker->lz4, LZ4F_VERSION) ? ENOMEM : 0;
    unpacker->gzip = mp_zlib_stream(allocator);
    return inflateInit2(&unpacker->gzip, GZIP_WINDOW_BITS) == Z_OK ? 0 : ENOMEM;
}

/* A step takes the sizes of the buffers, and gives how much of each it used. */
static mp_status step_gzip(mp_unpacker *unpacker, size_t *in_size, size_t *out_size)
{
    z_stream *gzip = &unpacker->gzip;
    gzip->next_in = unpacker->in;
    gzip->avail_in = (uInt)*in_size;
    gzip->next_out = unpacker->out;
    gzip->avail_out = (uInt)*out_size;
    int result = inflate(gzip, Z_NO_FLUSH);
    *in_size -= gzip->avail_in;
    *out_size -= gzip->avail_out;
    if (result == Z_STREAM_END) {
        inflateReset(gzip);
        return MP_OK;
    }
    if (result == Z_OK || result == Z_BUF_ERROR)
        return MP_TRUNCATED;
    return result == Z_MEM_ERROR ? MP_NOMEM : MP_CORRUPT;
}

/* A call that fails does not say what it had written. So each gets no more input than the library
 * has asked for: one block, or the frame's checksum. */
static mp_status step_lz4(mp_unpacker *unpacker, size_t *in_size, size_t *out_size)
{
    size_t asked = unpacker->lz4_hint ? unpacker->lz4_hint : LZ4F_HEADER_SIZE_MIN;
    *in_size = MP_LOWER(*in_size, asked);
    size_t hint =
        LZ4F_decompress(unpacker->lz4, unpacker->out, out_size, unpacker->in, in_size, NULL);
    unpacker->lz4_hint = hint;
    if (!LZ4F_isError(hint))
        return hint ? MP_TRUNCATED : MP_OK;
    return strstr(LZ4F_getErrorName(hint), "allocation") ? MP_NOMEM : MP_CORRUPT;
}

/* Here too a call that fails does not say what it had written. So a call either hands over what
 * the library has unpacked, which cannot fail, or gives it input and no room to write. */
static mp_status step_zstd(mp_unpacker *unpacker, size_t *in_size, size_t *out_size)
{
    ZSTD_inBuffer in = {unpacker->in, 0, 0};
    ZSTD_outBuffer out = {unpacker->out, *out_size, 0};
    size_t hint = ZSTD_decompressStream(unpacker->zstd, &out, &in);
    if (!ZSTD_isError(hint) && !out.pos) {
        in.size = *in_size;
        out.size = 0;
        hint = ZSTD_decompressStream(unpacker->zstd, &out, &in);
    }
    *in_size = in.pos;
    *out_size = out.pos;
    if (!ZSTD_isError(hint))
        return hint ? MP_TRUNCATED : MP_OK;
    return ZSTD_getErrorCode(hint) == ZSTD_error_memory_allocation ? MP_NOMEM : MP_CORRUPT;
}

int mp_unpacker_run(mp_unpacker *unpacker)
{
    while (unpacker->out_size && unpacker->status != MP_CORRUPT) {
        size_t in_size = unpacker->in_size, out_size = unpacker->out_size;
        mp_status status = unpacker->zstd  ? step_zstd(unpacker, &in_size, &out_size)
                           : unpacker->lz4 ? step_lz4(unpacker, &in_size, &out_size)
                                           : step_gzip(unpacker, &in_size, &out_size);
        if (status == MP_NOMEM)
            return ENOMEM;
        if (status == MP_TRUNCATED && !in_size && !out_size)
            break;
        unpacker->status = status;
        unpacker->in += in_size;
        unpacker->in_size -= in_size;
        unpacker->out += out_size;
        unpacker->out_size -= out_size;
    }
    return 0;
}

void mp_unpacker_end(mp_unpacker *unpacker)
{
    LZ4F_freeDecompressionContext(unpacker->lz4);
    ZSTD_freeDCtx(unpacker->zstd);
    inflateEnd(&unpacker->gzip);
}
