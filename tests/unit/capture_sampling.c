#include "capture/session/events.h"
#include "tests/support/blob.h"
#include "tests/support/suite.h"

#include <math.h>

enum { INTERVAL = 4096, THREADS = 4, MANY = 100000 };

START_TEST(a_block_is_picked_as_if_each_byte_had_the_same_chance)
{
    mp_process.settings.sample_interval = INTERVAL;
    mp_thread.random = mp_thread.until_sample = 1; /* a fixed seed */
    const size_t sizes[] = {16, 500, INTERVAL, 3 * (size_t)INTERVAL};
    size_t picked[LENGTH(sizes)] = {0};
    for (size_t round = 0; round < MANY; round++)
        for (size_t i = 0; i < LENGTH(sizes); i++)
            picked[i] += mp_sampling_pick(16, sizes[i]);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        double chance = 1 - exp(-(double)sizes[i] / INTERVAL);
        ck_assert_double_eq_tol(picked[i], MANY * chance, 4 * sqrt(MANY * chance * (1 - chance)));
    }
}
END_TEST

START_TEST(only_a_picked_block_is_remembered_and_only_once)
{
    mp_process.settings.sample_interval = INTERVAL;
    ck_assert(!mp_sampling_pick(16, 0));
    ck_assert(mp_sampling_pick(32, SIZE_MAX) && mp_sampling_remember(32, MP_PICKED_BY_CHANCE));
    ck_assert(!mp_sampling_forget(16));
    ck_assert(mp_may_be_sampled((void *)32) && mp_sampling_forget(32));
    ck_assert(!mp_may_be_sampled((void *)32) && !mp_sampling_forget(32));
}
END_TEST

/* Addresses with the same low half share an element of the filter. */
START_TEST(a_saturated_filter_hides_no_block)
{
    for (uintptr_t high = 0; high < 300; high++)
        REQUIRE(mp_sampling_remember(high << 32 | 16, MP_PICKED_BY_CHANCE));
    for (uintptr_t high = 0; high < 300; high++)
        ck_assert(mp_sampling_forget(high << 32 | 16));
    ck_assert(!mp_sampling_forget(16));
}
END_TEST

static void *remember_and_forget(void *first)
{
    const uintptr_t step = 16 * (uintptr_t)THREADS, end = step * MANY;
    for (uintptr_t address = (uintptr_t)first; address <= end; address += step)
        REQUIRE(mp_sampling_remember(address, MP_PICKED_BY_CHANCE));
    for (uintptr_t address = (uintptr_t)first; address <= end; address += step)
        REQUIRE(mp_sampling_forget(address) && !mp_sampling_forget(address));
    return NULL;
}

START_TEST(threads_outgrow_the_first_level_and_lose_no_block)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        REQUIRE(!pthread_create(&threads[i], NULL, remember_and_forget, (void *)(16 * (i + 1))));
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < LENGTH(mp_sample_filter); i++)
        REQUIRE(mp_sample_filter[i] == 0);
}
END_TEST

START_TEST(a_forked_child_draws_its_own_samples)
{
    mp_process.settings.sample_interval = INTERVAL;
    mp_sampling_pick(16, 0);
    const mp_host_thread parent = mp_thread;
    mp_sampling_after_fork();
    mp_sampling_pick(16, 0);
    ck_assert_uint_ne(mp_thread.random, parent.random);
}
END_TEST

/* Were the count run down during a pause, nearly every first call would be picked. */
START_TEST(the_first_call_after_a_pause_has_its_usual_chance)
{
    enum { PAUSES = 2000, SIZE = 64 };
    mp_process.settings.sample_interval = INTERVAL;
    size_t picked = 0;
    for (size_t pause = 0; pause < PAUSES; pause++) {
        mp_set_mode(MP_MODE_PAUSED);
        for (size_t call = 0; call < 1000; call++)
            REQUIRE(mp_skips_allocation(SIZE, MP_CALLER));
        mp_set_mode(MP_MODE_RECORDING);
        picked += !mp_skips_allocation(SIZE, MP_CALLER) && mp_sampling_pick(16, SIZE);
    }
    ck_assert_uint_lt(picked, 3 * PAUSES * SIZE / INTERVAL);
}
END_TEST

SUITE("sampling", a_block_is_picked_as_if_each_byte_had_the_same_chance,
      only_a_picked_block_is_remembered_and_only_once, a_saturated_filter_hides_no_block,
      threads_outgrow_the_first_level_and_lose_no_block, a_forked_child_draws_its_own_samples,
      the_first_call_after_a_pause_has_its_usual_chance)
