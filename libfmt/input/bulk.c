#include "libfmt/input/bulk.h"
#include "lib/base/hash.h"

#include <string.h>

/* Below this, XXH3 has no vector loop worth the call. */
enum { VECTOR_HASH_SIZE = 512, STRETCH = 64 };

uint64_t mp_bulk_hash(const uint8_t *data, size_t size)
{
#ifdef MP_HAVE_AVX2_PATH
    if (size >= VECTOR_HASH_SIZE && __builtin_cpu_supports("avx2"))
        return mp_hash_avx2(data, size);
#endif
    return mp_hash(data, size);
}

static size_t skip_to_sync(const uint8_t *data, size_t starts)
{
#ifdef MP_HAVE_AVX2_PATH
    if (__builtin_cpu_supports("avx2"))
        return mp_skip_to_sync_avx2(data, starts);
#endif
    const uint8_t *first = memchr(data, MP_SYNC[0], starts);
    return first ? (size_t)(first - data) : starts;
}

const uint8_t *mp_find_header(const uint8_t *data, size_t size)
{
    size_t starts = size < MP_HEADER_SIZE ? 0 : size - MP_HEADER_SIZE + 1;
    for (size_t at = 0; at < starts;) {
        at += skip_to_sync(data + at, starts - at);
        for (size_t stop = starts - at > STRETCH ? at + STRETCH : starts; at < stop; at++) {
            mp_record record;
            if (memcmp(data + at, MP_SYNC, MP_SYNC_SIZE) == 0 &&
                mp_record_decode(data + at, &record))
                return data + at;
        }
    }
    return NULL;
}
