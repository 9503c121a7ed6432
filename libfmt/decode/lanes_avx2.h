/* Eight 32-bit numbers at once. Include it where the target is AVX2. */
#ifndef MP_LIBFMT_DECODE_LANES_AVX2_H
#define MP_LIBFMT_DECODE_LANES_AVX2_H

#include <immintrin.h>
#include <stdint.h>

enum { LANES = 8, LOOKS_BACK = 3 };

/* For each set of lanes, a lane's number in every 4 bits: how to move the set to the front, and how
 * to deal the front out to the set. */
#define RANK(set, lane) (uint32_t) __builtin_popcount((set) & ((1 << (lane)) - 1))
#define PACK(set, lane) ((uint32_t)((set) >> (lane)&1) * (lane) << 4 * RANK(set, lane))
#define DEAL(set, lane) (RANK(set, lane) << 4 * (lane))
#define SET(f, s) (f(s, 0) | f(s, 1) | f(s, 2) | f(s, 3) | f(s, 4) | f(s, 5) | f(s, 6) | f(s, 7))
#define SETS_4(f, s) SET(f, s), SET(f, (s) + 1), SET(f, (s) + 2), SET(f, (s) + 3)
#define SETS_16(f, s) SETS_4(f, s), SETS_4(f, (s) + 4), SETS_4(f, (s) + 8), SETS_4(f, (s) + 12)
#define SETS_64(f, s) \
    SETS_16(f, s), SETS_16(f, (s) + 16), SETS_16(f, (s) + 32), SETS_16(f, (s) + 48)
#define SETS(f) SETS_64(f, 0), SETS_64(f, 64), SETS_64(f, 128), SETS_64(f, 192)
static const uint32_t packing[] = {SETS(PACK)}, dealing[] = {SETS(DEAL)};

/* A comparison gives -1 in the lanes where it holds. */
typedef int32_t lanes __attribute__((vector_size(32)));

static inline lanes load(const uint32_t *from)
{
    return (lanes)_mm256_loadu_si256((const __m256i *)from);
}

static inline void store(uint32_t *to, lanes values)
{
    _mm256_storeu_si256((__m256i *)to, (__m256i)values);
}

static inline lanes widen(const uint8_t *bytes)
{
    return (lanes)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes));
}

static inline lanes look_up(const uint32_t *table, lanes indexes)
{
    return (lanes)_mm256_i32gather_epi32((const int *)table, (__m256i)indexes, sizeof *table);
}

static inline lanes choose(lanes holds, lanes then, lanes otherwise)
{
    return (lanes)_mm256_blendv_epi8((__m256i)otherwise, (__m256i)then, (__m256i)holds);
}

static inline lanes having(lanes deeds, int32_t bit)
{
    return (deeds & bit) == bit;
}

static inline unsigned set_of(lanes holds)
{
    return (unsigned)_mm256_movemask_ps((__m256)holds);
}

static inline lanes arrange(lanes values, uint32_t order)
{
    const lanes from = ((lanes){0} + (int32_t)order) >> (lanes){0, 4, 8, 12, 16, 20, 24, 28};
    return (lanes)_mm256_permutevar8x32_epi32((__m256i)values, (__m256i)from);
}

/* Stores the `uvar`s that end in eight bytes, and gives the new end; it may write all eight lanes.
 * One that is overlong, or has more than `longest` bytes (3 or 4), marks a lane as bad. It reads
 * the LOOKS_BACK bytes before these too. */
static inline uint32_t *unpack_eight(const uint8_t *bytes, int longest, uint32_t *out, lanes *bad)
{
    lanes values = widen(bytes), has_more = ~(lanes){0};
    const lanes goes_on = values > 0x7f;
    *bad |= (values == 0) & (widen(bytes - 1) > 0x7f);
#pragma GCC unroll 3
    for (int back = 1; back < longest; back++) {
        const lanes earlier = widen(bytes - back);
        has_more &= earlier > 0x7f;
        values = choose(has_more, values << 7 | (earlier & 0x7f), values);
    }
    *bad |= has_more & goes_on;
    const unsigned ends = set_of(goes_on) ^ 0xff;
    store(out, arrange(values, packing[ends]));
    return out + __builtin_popcount(ends);
}

#endif
