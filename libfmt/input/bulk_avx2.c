#include "libfmt/input/bulk.h"

#ifdef MP_HAVE_AVX2_PATH
#include <immintrin.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC target("avx2")
#endif

#define XXH_INLINE_ALL
#define XXH_VECTOR 2 /* XXH_AVX2 */
#include <xxhash.h>

uint64_t mp_hash_avx2(const uint8_t *data, size_t size)
{
    return XXH3_64bits(data, size);
}

static __m256i equal_bytes(const uint8_t *data, int index)
{
    __m256i bytes = _mm256_loadu_si256((const __m256i *)(data + index));
    return _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(MP_SYNC[index]));
}

static __m256i likely_syncs(const uint8_t *data)
{
    return _mm256_and_si256(equal_bytes(data, 0), equal_bytes(data, MP_SYNC_SIZE - 1));
}

size_t mp_skip_to_sync_avx2(const uint8_t *data, size_t starts)
{
    size_t at = 0;
    for (; starts - at >= 64; at += 64)
        if (_mm256_movemask_epi8(
                _mm256_or_si256(likely_syncs(data + at), likely_syncs(data + at + 32))))
            break;
    return at;
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
