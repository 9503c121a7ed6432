/* The tests play a host that fills blocks at a steady pace, by a clock of their own. */
#include "lib/keeper/relief.h"
#include "lib/base/clock.h"
#include "lib/tail/entry.h"
#include "tests/support/rig.h"
#include "tests/support/suite.h"

#include <errno.h>

enum { BLOCK_NS = 100000, HOST_BLOCKS = MP_BLOCKS - MP_OUTSIDE_BLOCKS };

static rig *r;
static mp_tail *tail;
static mp_drain *keeper;
static mp_relief relief;
static uint64_t now;

static void fill(uint64_t blocks)
{
    for (; blocks; blocks--, atomic_fetch_add(&tail->blocks_filled, 1), now += BLOCK_NS)
        for (uint64_t i = 1; i <= MP_BLOCK_ENTRIES; i++)
            rig_publish(
                r, (unsigned)(tail->blocks_filled % HOST_BLOCKS),
                (mp_entry){.label = mp_label(7, MP_EVENT_FREE, MP_CALL_FREE), .address = 16 * i});
}

static bool visit(void)
{
    return mp_relief_step(&relief, keeper, now);
}

static void become_busy(void)
{
    r = rig_new(0);
    tail = &r->memory->tail;
    keeper = &r->drains[MP_PARTY_OUTSIDE];
    /* A tick of the usual length, or many entries would be unusual and the records short. */
    keeper->constants.tick = r->drains[MP_PARTY_HOST].constants.tick = 1000 * RIG_TICK;
    /* So far ahead that the keeper's rests, which go by the real clock, are always over. */
    now = mp_monotonic_now() + UINT64_C(3600000000000);
    REQUIRE(!visit() && !tail->is_relieved);
    fill(100);
    REQUIRE(!visit() && tail->is_relieved);
}

START_TEST(the_keeper_comes_when_a_record_is_full_and_takes_no_more)
{
    become_busy();
    for (uint64_t records = 1; records <= 4; records++) {
        fill((relief.due - now) / BLOCK_NS);
        ck_assert(visit() && tail->is_relieved);
        ck_assert_uint_eq(keeper->state.position.event, records * (MP_MAX_EVENTS - 1));
    }
    rig_free(r);
}
END_TEST

START_TEST(a_burst_is_noticed_before_its_time)
{
    become_busy();
    fill(MP_RECORD_BLOCKS - 100);
    now = relief.due - 100 * BLOCK_NS;
    ck_assert(visit());
    rig_free(r);
}
END_TEST

START_TEST(a_record_that_is_not_full_is_left_for_later)
{
    become_busy();
    fill(MP_RECORD_BLOCKS - 101);
    now = relief.due;
    ck_assert(!visit() && relief.due > now);
    ck_assert_uint_eq(keeper->state.position.event, 0);
    rig_free(r);
}
END_TEST

START_TEST(a_late_keeper_leaves_the_record_to_the_host_and_takes_the_next)
{
    become_busy();
    fill(MP_RELIEVED_BLOCKS - 100);
    ck_assert(!visit());
    mp_drain_goal goal = rig_goal(r, false);
    mp_drain_step(&r->drains[MP_PARTY_HOST], &goal);
    fill(100);
    ck_assert(visit());
    ck_assert_uint_eq(keeper->state.position.event, 2 * (MP_MAX_EVENTS - 1));
    rig_free(r);
}
END_TEST

static int refuse(void *context, const uint8_t *data, size_t size, uint64_t offset)
{
    (void)context, (void)data, (void)size, (void)offset;
    return EAGAIN;
}

START_TEST(a_keeper_that_cannot_write_steps_aside_for_a_while)
{
    become_busy();
    keeper->output.write = refuse;
    fill((relief.due - now) / BLOCK_NS);
    ck_assert(!visit() && !tail->is_relieved);
    ck_assert_int_eq(rig_drain(r, MP_PARTY_HOST, false), MP_DRAIN_DONE);
    fill(100);
    ck_assert(!visit() && !tail->is_relieved);
    now = relief.suspended_until;
    ck_assert(!visit());
    fill(100);
    ck_assert(!visit() && tail->is_relieved);
    rig_free(r);
}
END_TEST

START_TEST(a_host_that_falls_quiet_wakes_the_keeper_no_more)
{
    become_busy();
    now = relief.due;
    ck_assert(!visit() && !tail->is_relieved && !relief.due);
    rig_free(r);
}
END_TEST

START_TEST(a_false_count_costs_no_event_and_does_not_keep_the_keeper_busy)
{
    become_busy();
    tail->blocks_filled = MP_RECORD_BLOCKS;
    now = relief.due;
    ck_assert(visit());
    ck_assert_uint_eq(keeper->state.position.event, 100 * MP_BLOCK_ENTRIES);
    tail->blocks_filled = UINT64_MAX;
    for (int i = 0; i < 2; i++) {
        now += 1000 * BLOCK_NS;
        ck_assert(!visit());
    }
    ck_assert(!relief.due);
    rig_free(r);
}
END_TEST

SUITE("relief", the_keeper_comes_when_a_record_is_full_and_takes_no_more,
      a_burst_is_noticed_before_its_time, a_record_that_is_not_full_is_left_for_later,
      a_late_keeper_leaves_the_record_to_the_host_and_takes_the_next,
      a_keeper_that_cannot_write_steps_aside_for_a_while,
      a_host_that_falls_quiet_wakes_the_keeper_no_more,
      a_false_count_costs_no_event_and_does_not_keep_the_keeper_busy)
