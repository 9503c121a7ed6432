#include "tests/unit/capture_rig.h"

static mp_lane *take_another(void)
{
    mp_lane *lane = mp_lifecycle_take_lane();
    REQUIRE(lane);
    return lane;
}

static mp_entry freeing(uint64_t address)
{
    return (mp_entry){.label = mp_own_label(MP_EVENT_FREE, MP_CALL_FREE), .address = address};
}

START_TEST(nothing_is_recorded_before_a_capture_starts)
{
    ck_assert_ptr_null(mp_lifecycle_take_lane());
    ck_assert_int_eq(mp_mode_now(), MP_MODE_UNSET);
}
END_TEST

START_TEST(a_thread_is_introduced_once_and_returns_to_its_lane)
{
    mp_lane *lane = start_own_capture(0, 0);
    ck_assert_uint_eq(mp_label_type(published_by(lane, 0)->label), MP_EVENT_THREAD);
    uint64_t position = lane->position;
    ck_assert_ptr_null(mp_lane_retake());
    mp_lane_release(lane);
    ck_assert_ptr_eq(mp_lane_retake(), lane);
    ck_assert_uint_eq(lane->position, position);
}
END_TEST

START_TEST(a_full_block_is_exchanged_and_stamps_keep_rising)
{
    mp_lane *lane = start_own_capture(0, 0);
    const mp_block *first = lane->block;
    for (uint64_t address = 1, stamp = 0; address <= MP_BLOCK_ENTRIES; address++) {
        mp_lane_publish(lane, freeing(address));
        REQUIRE(published_by(lane, 0)->address == address && lane->last_stamp >= stamp);
        stamp = lane->last_stamp;
    }
    ck_assert_ptr_ne(lane->block, first);
    ck_assert_uint_eq(mp_output_tail->dropped, 0);
}
END_TEST

START_TEST(when_all_lanes_are_held_a_spare_one_publishes)
{
    start_own_capture(0, 0);
    for (size_t held = 1; held < MP_LANES; held++)
        take_another();
    mp_lane *spare = take_another();
    mp_lane_publish(spare, freeing(42));
    ck_assert_ptr_null(spare->block);
    size_t found = 0;
    for (size_t block = MP_OUTSIDE_BLOCKS; block < mp_output_tail->blocks_used; block++)
        found += mp_output_tail->blocks[block].entries[0].address == 42;
    ck_assert_uint_eq(found, 1);
}
END_TEST

START_TEST(gathering_gives_up_on_a_held_lane_and_keeps_none)
{
    mp_lane *lane = start_own_capture(0, 0);
    ck_assert(!mp_lanes_take_all());
    mp_lane *other = take_another();
    ck_assert_ptr_eq(other, lane + 1);
    mp_lane_release(other);
    mp_lane_release(lane);
    ck_assert(mp_lanes_take_all());
    ck_assert_ptr_null(mp_lane_retake());
    mp_lanes_release_all();
    ck_assert_ptr_eq(mp_lane_retake(), other);
}
END_TEST

START_TEST(gathering_passes_an_abandoned_lane_by)
{
    mp_lane *lane = start_own_capture(0, 0);
    mp_lane_abandon();
    ck_assert(mp_lanes_take_all());
    mp_lanes_release_all();
    ck_assert_ptr_ne(take_another(), lane);
}
END_TEST

START_TEST(a_stream_that_has_ended_is_reported_and_drops_nothing)
{
    mp_lane *lane = start_own_capture(0, 0);
    mp_lane_release(lane);
    mp_leave_recording(MP_MODE_PAUSED);
    bool stream_ended = false;
    ck_assert_ptr_null(mp_lane_retake());
    ck_assert_ptr_null(mp_lane_find(&stream_ended));
    ck_assert(stream_ended && !lane->held && !mp_host.dropped);
}
END_TEST

static int discard(void *context, const uint8_t *data, size_t size, uint64_t offset)
{
    (void)context, (void)data, (void)size, (void)offset;
    return 0;
}

static void fill_blocks(mp_lane *lane, size_t count)
{
    /* The capture has no name, so a write to it would end the stream. */
    mp_output_drain.output.write = discard;
    for (size_t i = 0; i < count * MP_BLOCK_ENTRIES; i++)
        mp_lane_publish(lane, freeing(16));
}

START_TEST(a_keeper_that_does_not_come_holds_nobody_up)
{
    mp_lane *lane = start_own_capture(0, 0);
    fill_blocks(lane, 1100); /* past the first, small records */
    mp_output_drain_all();
    const uint64_t before = mp_output_drain.state.position.event;
    mp_output_tail->is_relieved = true;
    fill_blocks(lane, MP_RELIEVED_BLOCKS - 2);
    ck_assert_uint_eq(mp_output_drain.state.position.event, before);
    fill_blocks(lane, MP_BLOCKS);
    ck_assert_uint_gt(mp_output_drain.state.position.event, before);
    ck_assert_uint_eq(mp_output_tail->dropped, 0);
}
END_TEST

static void *publish_and_hold(void *held)
{
    *(mp_lane **)held = take_another();
    return NULL;
}

/* Its first event is its introduction. */
static mp_lane *held_by_another_thread(void)
{
    pthread_t thread;
    mp_lane *held;
    REQUIRE(!pthread_create(&thread, NULL, publish_and_hold, (void *)&held));
    pthread_join(thread, NULL);
    return held;
}

START_TEST(a_solo_lasts_until_another_thread_has_an_event_and_waits_for_its_end)
{
    mp_lane *lane = start_own_capture(0, 0);
    const void *own = mp_stamps_use_counter(mp_output_tail) ? &mp_thread : NULL;
    fill_blocks(lane, 10);
    ck_assert_ptr_eq(mp_host.soloist, own);
    mp_lane *other = held_by_another_thread();
    ck_assert_ptr_null(mp_host.soloist);
    fill_blocks(lane, 10);
    ck_assert_ptr_null(mp_host.soloist);
    mp_lane_release(other);
    fill_blocks(lane, 10);
    ck_assert_ptr_eq(mp_host.soloist, own);
}
END_TEST

START_TEST(there_is_no_solo_once_the_counter_is_forbidden)
{
    mp_lane *lane = start_own_capture(0, 0);
    fill_blocks(lane, 10);
    mp_lifecycle_leave_counter();
    ck_assert_ptr_null(mp_host.soloist);
    fill_blocks(lane, 10);
    ck_assert_ptr_null(mp_host.soloist);
}
END_TEST

static void *find_a_lane(void *found)
{
    bool stream_ended;
    mp_lane *lane = mp_lane_find(&stream_ended);
    *(_Atomic int *)found = mp_host.session_lock.holder ? -1 : lane != NULL;
    return NULL;
}

START_TEST(a_lane_that_was_never_used_is_not_handed_out_during_a_gathering)
{
    mp_lane *lane = start_own_capture(0, 0);
    mp_lane_release(lane);
    REQUIRE(mp_lock_take(&mp_host.session_lock) && mp_lanes_take_all());
    pthread_t thread;
    _Atomic int found = 0;
    REQUIRE(!pthread_create(&thread, NULL, find_a_lane, (void *)&found));
    /* Time for it to go wrong. */
    usleep(20000);
    mp_lanes_release_all();
    mp_lock_release(&mp_host.session_lock);
    pthread_join(thread, NULL);
    ck_assert_int_eq(found, 1);
}
END_TEST

SUITE("lanes", nothing_is_recorded_before_a_capture_starts,
      a_thread_is_introduced_once_and_returns_to_its_lane,
      a_full_block_is_exchanged_and_stamps_keep_rising,
      when_all_lanes_are_held_a_spare_one_publishes,
      gathering_gives_up_on_a_held_lane_and_keeps_none, gathering_passes_an_abandoned_lane_by,
      a_stream_that_has_ended_is_reported_and_drops_nothing,
      a_solo_lasts_until_another_thread_has_an_event_and_waits_for_its_end,
      there_is_no_solo_once_the_counter_is_forbidden, a_keeper_that_does_not_come_holds_nobody_up,
      a_lane_that_was_never_used_is_not_handed_out_during_a_gathering)
