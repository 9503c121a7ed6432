#include "lib/heap/replay/block_set.h"
#include "tests/support/blob.h"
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

SUITE("block_set", a_large_set_keeps_every_block_in_under_32_bytes,
      a_heap_that_moves_on_leaves_no_spans_behind)
