#include "capture/record/culling.h"
#include "lib/tail/space.h"
#include "tests/unit/capture_rig.h"

#define HOUR UINT64_C(3600000000000)

static mp_lane *lane;

static void park(uint64_t address, uint64_t size)
{
    mp_culling_park(lane, (mp_entry){.label = mp_own_label(MP_EVENT_ALLOC, MP_CALL_MALLOC),
                                     .address = address,
                                     .size = size});
}

static void live_briefly(uint64_t size)
{
    mp_entry young;
    park(16, size);
    REQUIRE(mp_culling_take(lane, 16, &young));
    mp_culling_count(lane, &young);
}

/* How many parked entries have this type and size, and for a total this many blocks. */
static size_t count_parked(unsigned type, uint64_t size, uint32_t blocks)
{
    size_t count = 0;
    for (size_t i = 0; i < MP_PARKED_ENTRIES; i++) {
        const mp_entry *entry = &mp_output_tail->parked[i];
        count += mp_tail_is_reserved(mp_output_tail, entry, sizeof *entry) &&
                 mp_label_type(entry->label) == type && entry->size == size &&
                 entry->extra == blocks;
    }
    return count;
}

START_TEST(young_blocks_become_one_total_for_each_class_of_size)
{
    lane = start_own_capture(0, HOUR);
    uint64_t position = lane->position;
    live_briefly(65);
    live_briefly(128);
    live_briefly(129);
    ck_assert_uint_eq(lane->position, position);
    ck_assert_uint_eq(count_parked(MP_EVENT_CULLED, 65 + 128, 2), 1);
    ck_assert_uint_eq(count_parked(MP_EVENT_CULLED, 129, 1), 1);
    ck_assert_uint_eq(count_parked(MP_EVENT_ALLOC, 129, 0), 0);
}
END_TEST

START_TEST(under_sampling_the_classes_are_finer)
{
    lane = start_own_capture(4096, HOUR);
    live_briefly(65);
    live_briefly(68);
    live_briefly(69);
    ck_assert_uint_eq(count_parked(MP_EVENT_CULLED, 65 + 68, 2), 1);
    ck_assert_uint_eq(count_parked(MP_EVENT_CULLED, 69, 1), 1);
}
END_TEST

START_TEST(an_old_block_is_published_before_its_release)
{
    lane = start_own_capture(0, 1);
    park(16, 100);
    for (uint64_t born = mp_monotonic_now(); mp_monotonic_now() < born + 1000;)
        continue;
    mp_entry young;
    ck_assert(!mp_culling_take(lane, 16, &young));
    ck_assert_uint_eq(published_by(lane, 0)->size, 100);
    ck_assert_uint_eq(count_parked(MP_EVENT_ALLOC, 100, 0), 0);
}
END_TEST

START_TEST(a_failed_release_publishes_the_young_block)
{
    lane = start_own_capture(0, HOUR);
    park(16, 100);
    mp_entry young;
    ck_assert(!mp_culling_take(lane, 32, &young) && mp_culling_take(lane, 16, &young));
    mp_culling_restore(lane, &young);
    ck_assert_uint_eq(published_by(lane, 0)->address, 16);
    ck_assert(!mp_culling_take(lane, 16, &young));
}
END_TEST

START_TEST(sweeps_keep_young_blocks_and_a_fork_does_not)
{
    lane = start_own_capture(0, HOUR);
    live_briefly(7);
    park(32, 100);
    for (int slice = 0; slice < 16; slice++)
        mp_culling_sweep(lane, mp_instant_now(mp_output_tail));
    ck_assert_uint_eq(mp_label_type(published_by(lane, 0)->label), MP_EVENT_CULLED);
    ck_assert_uint_eq(count_parked(MP_EVENT_ALLOC, 100, 0), 1);
    mp_culling_release_all(lane);
    ck_assert_uint_eq(published_by(lane, 0)->address, 32);
    ck_assert_uint_eq(count_parked(MP_EVENT_ALLOC, 100, 0), 0);
}
END_TEST

/* Multiples of the inverse of the hash's factor all lead to the first bucket. */
START_TEST(a_full_bucket_publishes_its_oldest_block)
{
    const uint64_t inverse = 0xf1de83e19937733du;
    lane = start_own_capture(0, HOUR);
    uint64_t position = lane->position;
    for (uint64_t i = 1; i <= 9; i++)
        park(i * inverse, i);
    ck_assert_uint_eq(lane->position, position + 1);
    ck_assert_uint_eq(published_by(lane, 0)->size, 1);
    mp_entry young;
    for (uint64_t i = 1; i <= 9; i++)
        ck_assert_int_eq(mp_culling_take(lane, i * inverse, &young), i > 1);
}
END_TEST

SUITE("culling", young_blocks_become_one_total_for_each_class_of_size,
      under_sampling_the_classes_are_finer, an_old_block_is_published_before_its_release,
      a_failed_release_publishes_the_young_block, sweeps_keep_young_blocks_and_a_fork_does_not,
      a_full_bucket_publishes_its_oldest_block)
