#include "lib/heap/replay/ledger.h"

#include "lib/base/id_map.h"
#include "tests/support/suite.h"

static void expect(mp_amount actual, mp_amount wanted)
{
    ck_assert_uint_eq(actual.bytes, wanted.bytes);
    ck_assert_uint_eq(actual.blocks, wanted.blocks);
    ck_assert_double_eq(actual.variance, wanted.variance);
}

START_TEST(sums_stay_exact_beyond_32_bits_and_among_samples)
{
    const mp_amount blocks[] = {
        mp_amount_of(INT32_MAX, 0, 1), mp_amount_of(7, 0, 1),
        mp_amount_of(3, 4096, 1),      mp_amount_of(UINT64_C(1) << 40, 0, 1),
        mp_amount_of(INT32_MAX, 0, 1), mp_amount_of(9, 0, INT32_MAX)};
    enum { BLOCKS = sizeof blocks / sizeof *blocks };
    mp_share shares[1][MP_MEMORY_KINDS] = {0};
    mp_ledger ledger = {.shares = shares};
    ck_assert_uint_eq(mp_ledger_add_site(&ledger, &(mp_site){.counted = true}), 1);
    mp_site *site = &ledger.sites.items[1];
    mp_amount live = {0};
    for (size_t i = 0; i < BLOCKS; i++) {
        mp_ledger_raise(&ledger, site, MP_MEMORY_HEAP, blocks[i], i);
        mp_amount_add(&live, blocks[i]);
        expect(mp_site_sum(&ledger, site, MP_SUM_LIVE), live);
        ck_assert_uint_eq(ledger.overflows.count, i > 0);
    }
    const mp_amount peak = live;
    for (size_t i = 0; i < BLOCKS; i++) {
        mp_ledger_drop(&ledger, 1, blocks[i], true);
        mp_amount_subtract(&live, blocks[i]);
        expect(mp_site_sum(&ledger, site, MP_SUM_LIVE), live);
        expect(mp_site_at_peak(&ledger, site), peak);
        expect(mp_site_unfreed(&ledger, site), peak);
    }
    mp_ledger_free(&ledger);
}
END_TEST

START_TEST(a_hashed_id_is_found_and_replaced_once_the_array_covers_it)
{
    enum { EARLY = 5000, IDS = 10000 };
    mp_id_map map = {0};
    ck_assert(mp_id_map_put(NULL, &map, EARLY, 1) && mp_id_map_put(NULL, &map, UINT32_MAX, 2));
    for (uint32_t id = 1; id < IDS; id += 2)
        ck_assert(mp_id_map_put(NULL, &map, id, id));
    ck_assert_uint_eq(mp_id_map_get(&map, EARLY), 1);
    ck_assert(mp_id_map_put(NULL, &map, EARLY, 3) && mp_id_map_put(NULL, &map, UINT32_MAX, 4));
    for (uint32_t id = 0; id < IDS; id++)
        ck_assert_uint_eq(mp_id_map_get(&map, id), id == EARLY ? 3 : id % 2 * id);
    ck_assert_uint_eq(mp_id_map_get(&map, UINT32_MAX), 4);
    ck_assert_uint_lt(map.low.capacity, (size_t)2 * IDS);
    mp_id_map_clear(NULL, &map);
}
END_TEST

SUITE("ledger", sums_stay_exact_beyond_32_bits_and_among_samples,
      a_hashed_id_is_found_and_replaced_once_the_array_covers_it)
