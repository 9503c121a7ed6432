#include "tests/support/packing.h"

#include <lz4frame.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

static blob with_room(size_t capacity)
{
    blob file = {.data = malloc(capacity), .capacity = capacity};
    REQUIRE(file.data);
    return file;
}

blob pack_gzip(const blob *file)
{
    z_stream gzip = {.next_in = file->data, .avail_in = (uInt)file->size};
    REQUIRE(deflateInit2(&gzip, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) == Z_OK);
    blob packed = with_room(deflateBound(&gzip, file->size));
    gzip.next_out = packed.data;
    gzip.avail_out = (uInt)packed.capacity;
    REQUIRE(deflate(&gzip, Z_FINISH) == Z_STREAM_END);
    packed.size = gzip.total_out;
    deflateEnd(&gzip);
    return packed;
}

blob pack_zstd(const blob *file)
{
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    REQUIRE(zstd);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_windowLog, 16);
    blob packed = with_room(ZSTD_compressBound(file->size));
    packed.size = ZSTD_compress2(zstd, packed.data, packed.capacity, file->data, file->size);
    REQUIRE(!ZSTD_isError(packed.size));
    ZSTD_freeCCtx(zstd);
    return packed;
}

blob pack_lz4(const blob *file)
{
    LZ4F_preferences_t wishes = {.frameInfo.contentChecksumFlag = LZ4F_contentChecksumEnabled};
    blob packed = with_room(LZ4F_compressFrameBound(file->size, &wishes));
    packed.size = LZ4F_compressFrame(packed.data, packed.capacity, file->data, file->size, &wishes);
    REQUIRE(!LZ4F_isError(packed.size));
    return packed;
}
