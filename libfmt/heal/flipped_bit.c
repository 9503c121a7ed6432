/* Hashing anew for each bit would take seconds for 57 KB, and minutes for a large record. But XXH3
 * keeps eight sums, which it scrambles apart from each other after every block of 1 KiB, and a flip
 * changes just two. So a try need only carry those through the blocks that follow. */
#include "libfmt/heal/flipped_bit.h"

#include "lib/base/bytes.h"
#include "libfmt/input/bulk.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { LANES = 8, STRIPE = 64, BLOCK = 1024, BITS = 64, LONGEST_SHORT_INPUT = 240 };

/* Where in the secret the keys for these steps start. */
enum { SCRAMBLE_KEYS = 128, LAST_STRIPE_KEYS = 121, MERGE_KEYS = 11 };

typedef struct {
    uint64_t lanes[LANES];
} lane_sums;

typedef struct {
    const uint8_t *bytes;
    size_t blocks;    /* the last is partial, and is not scrambled */
    lane_sums *added; /* by each block */
    uint64_t merged, pairs[LANES / 2], wanted;
} flip_search;

static uint64_t key_at(size_t offset)
{
    return mp_load64(XXH3_kSecret + offset);
}

static uint64_t product(uint64_t keyed)
{
    return (keyed & UINT32_MAX) * (keyed >> 32);
}

static uint64_t scramble(uint64_t sum, uint64_t key)
{
    return (sum ^ sum >> 47 ^ key) * XXH_PRIME32_1;
}

static uint64_t merge_pair(size_t pair, uint64_t even, uint64_t odd)
{
    return XXH3_mul128_fold64(even ^ key_at(MERGE_KEYS + 16 * pair),
                              odd ^ key_at(MERGE_KEYS + 16 * pair + 8));
}

static void add_stripe(lane_sums *sums, const uint8_t *stripe, size_t keys)
{
    for (size_t lane = 0; lane < LANES; lane++) {
        uint64_t word = mp_load64(stripe + 8 * lane);
        sums->lanes[lane] += product(word ^ key_at(keys + 8 * lane));
        sums->lanes[lane ^ 1] += word;
    }
}

/* From the sums at the end of the block before, to those at the end of this one. */
static void advance(const flip_search *search, lane_sums *sums, size_t block)
{
    for (size_t lane = 0; lane < LANES; lane++) {
        if (block)
            sums->lanes[lane] = scramble(sums->lanes[lane], key_at(SCRAMBLE_KEYS + 8 * lane));
        sums->lanes[lane] += search->added[block].lanes[lane];
    }
}

/* Tries the bits of one word. `sums` are those at the end of its block. */
static size_t try_word(const flip_search *search, const lane_sums *sums, size_t offset)
{
    size_t lane = offset % STRIPE / 8, other = lane ^ 1;
    uint64_t word = mp_load64(search->bytes + offset);
    uint64_t key = key_at(8 * (offset % BLOCK / STRIPE + lane));
    uint64_t own[BITS], beside[BITS];
    for (size_t bit = 0; bit < BITS; bit++) {
        uint64_t flipped = word ^ (uint64_t)1 << bit;
        own[bit] = sums->lanes[lane] - product(word ^ key) + product(flipped ^ key);
        beside[bit] = sums->lanes[other] - word + flipped;
    }
    uint64_t own_key = key_at(SCRAMBLE_KEYS + 8 * lane);
    uint64_t other_key = key_at(SCRAMBLE_KEYS + 8 * other);
    for (size_t block = offset / BLOCK + 1; block < search->blocks; block++) {
        uint64_t to_own = search->added[block].lanes[lane];
        uint64_t to_other = search->added[block].lanes[other];
        for (size_t bit = 0; bit < BITS; bit++) {
            own[bit] = scramble(own[bit], own_key) + to_own;
            beside[bit] = scramble(beside[bit], other_key) + to_other;
        }
    }
    for (size_t bit = 0; bit < BITS; bit++) {
        uint64_t pair = lane % 2 ? merge_pair(lane / 2, beside[bit], own[bit])
                                 : merge_pair(lane / 2, own[bit], beside[bit]);
        if (XXH3_avalanche(search->merged - search->pairs[lane / 2] + pair) == search->wanted)
            return 8 * offset + bit;
    }
    return MP_NO_BIT;
}

/* Tries the words before `end`, which the hash reads only once. */
static size_t try_words(flip_search *search, size_t size, size_t end)
{
    for (size_t at = 0; at + STRIPE < size; at += STRIPE)
        add_stripe(&search->added[at / BLOCK], search->bytes + at, 8 * (at % BLOCK / STRIPE));
    add_stripe(&search->added[search->blocks - 1], search->bytes + size - STRIPE, LAST_STRIPE_KEYS);
    lane_sums sums = {XXH3_INIT_ACC}, final = sums;
    for (size_t block = 0; block < search->blocks; block++)
        advance(search, &final, block);
    search->merged = size * XXH_PRIME64_1;
    for (size_t pair = 0; pair < LANES / 2; pair++) {
        search->pairs[pair] = merge_pair(pair, final.lanes[2 * pair], final.lanes[2 * pair + 1]);
        search->merged += search->pairs[pair];
    }
    size_t bit = MP_NO_BIT;
    for (size_t at = 0; at < end && bit == MP_NO_BIT; at += 8) {
        if (at % BLOCK == 0)
            advance(search, &sums, at / BLOCK);
        bit = try_word(search, &sums, at);
    }
    return bit;
}

static bool flip_if_right(uint8_t *bytes, size_t size, uint64_t hash, size_t bit)
{
    bytes[bit / 8] ^= (uint8_t)(1u << bit % 8);
    if (mp_bulk_hash(bytes, size) == hash)
        return true;
    bytes[bit / 8] ^= (uint8_t)(1u << bit % 8);
    return false;
}

bool mp_find_flipped_bit(const mp_allocator *allocator, uint8_t *bytes, size_t size, uint64_t hash,
                         size_t *bit)
{
    size_t read_once = size > LONGEST_SHORT_INPUT ? (size - STRIPE) / 8 * 8 : 0;
    for (*bit = 8 * read_once; *bit < 8 * size; ++*bit)
        if (flip_if_right(bytes, size, hash, *bit))
            return true;
    *bit = MP_NO_BIT;
    if (!read_once)
        return true;
    flip_search search = {.bytes = bytes, .blocks = (size - 1) / BLOCK + 1, .wanted = hash};
    search.added = mp_zeroed(allocator, search.blocks * sizeof *search.added);
    if (!search.added)
        return false;
    size_t found = try_words(&search, size, read_once);
    mp_release(allocator, search.added);
    if (found != MP_NO_BIT && flip_if_right(bytes, size, hash, found))
        *bit = found;
    return true;
}
