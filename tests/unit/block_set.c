#include "lib/heap/replay/block_set.h"
#include "tests/support/blob.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

static void remove_block(mp_block_set *set, uint64_t address, uint32_t value)
{
    mp_block_slot *slot = mp_block_set_find(set, address);
    REQUIRE(slot && slot->value == value);
    mp_block_span_remove(mp_block_set_span(set, address), slot);
    REQUIRE(!mp_block_set_find(set, address));
}

/* The spans fill in turn, so they all outgrow their arrays, and slabs are emptied. */
START_TEST(a_large_set_keeps_every_block_in_under_32_bytes)
{
    enum { SPANS = 100, BLOCKS = 3000000 };
    mp_block_set set = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < BLOCKS; i++) {
            uint64_t address = ((uint64_t)(i % SPANS) << MP_SPAN_BITS) + (uint64_t)(i / SPANS) * 32;
            if (pass)
                remove_block(&set, address, i + 1);
            else
                REQUIRE(mp_block_set_put(&set, address, (mp_block_slot){.value = i + 1}));
        }
        ck_assert_uint_lt(set.slots * sizeof(mp_block_slot), UINT64_C(32) * BLOCKS);
    }
    mp_block_set_clear(&set);
}
END_TEST

START_TEST(a_heap_that_moves_on_leaves_no_spans_behind)
{
    enum { LIVE = 100, BLOCKS = 200000, STEP = 300000 };
    mp_block_set set = {0};
    for (uint32_t i = 0; i < BLOCKS; i++) {
        REQUIRE(mp_block_set_put(&set, (uint64_t)i * STEP, (mp_block_slot){.value = i + 1}));
        if (i >= LIVE)
            remove_block(&set, (uint64_t)(i - LIVE) * STEP, i - LIVE + 1);
        REQUIRE(set.spans.count < BLOCKS / 40);
    }
    mp_block_set_clear(&set);
}
END_TEST

/* Each round allows addresses that are twice as close, which the direct table has no slots for. */
START_TEST(a_direct_table_gives_way_to_blocks_that_lie_closer)
{
    enum { BYTES = 1 << 14 };
    static uint32_t values[BYTES];
    mp_block_set set = {0};
    uint64_t seed = 1;
    REQUIRE(mp_block_set_room(&set, 0));
    for (uint32_t apart = 64; apart; apart /= 2) {
        for (uint32_t i = 1; i <= BYTES; i++) {
            const uint64_t address = sample_random(&seed) % BYTES / apart * apart;
            if (values[address])
                remove_block(&set, address, values[address]);
            else
                REQUIRE(mp_block_set_put(&set, address, (mp_block_slot){.value = i}));
            values[address] = values[address] ? 0 : i;
        }
        mp_block_span *span = mp_block_set_span(&set, 0);
        mp_block_span_make_direct(&set, span);
        ck_assert_int_eq(span->is_direct, apart >= 8);
        uint32_t count = 0;
        for (uint64_t address = 0; address < BYTES; address++) {
            const mp_block_slot *slot = mp_block_set_find(&set, address);
            REQUIRE((slot ? slot->value : 0) == values[address]);
            count += slot != NULL;
        }
        ck_assert_uint_eq(span->count, count);
        ck_assert_uint_eq(set.slots, span->size);
    }
    mp_block_set_clear(&set);
}
END_TEST

SUITE("block_set", a_direct_table_gives_way_to_blocks_that_lie_closer,
      a_large_set_keeps_every_block_in_under_32_bytes, a_heap_that_moves_on_leaves_no_spans_behind)
