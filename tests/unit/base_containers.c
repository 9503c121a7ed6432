/* The vector, the maps and the set of texts, against plain arrays and when memory runs out. */
#include "lib/base/id_map.h"
#include "lib/base/intern.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <string.h>

enum { MANY = 3000 };

START_TEST(a_vector_keeps_its_items_and_zeroes_new_ones)
{
    MP_VECTOR(uint32_t) numbers = {0};
    for (uint32_t i = 0; i < MANY; i++) {
        uint32_t *added = MP_APPEND(numbers);
        REQUIRE(added && *added == 0);
        *added = i + 1;
    }
    numbers.count = MANY / 2;
    REQUIRE(MP_EXTEND(numbers, (size_t)2 * MANY) && MP_EXTEND(numbers, 1));
    REQUIRE(!MP_EXTEND(numbers, INT32_MAX) && !MP_RESERVE(NULL, numbers, SIZE_MAX / 2));
    ck_assert_uint_eq(numbers.count, (size_t)2 * MANY);
    for (uint32_t i = 0; i < numbers.count; i++)
        REQUIRE(numbers.items[i] == (i < MANY / 2 ? i + 1 : 0));
    MP_CLEAR(NULL, numbers);
}
END_TEST

START_TEST(a_map_agrees_with_an_array_as_keys_come_and_go)
{
    static uint32_t model[MANY];
    mp_map map = {0};
    uint64_t seed = 1;
    size_t count = 0;
    for (uint32_t step = 1; step <= 30 * MANY; step++) {
        size_t at = (size_t)(sample_random(&seed) % MANY);
        uint64_t key = mp_map_key(at / 8, (uint32_t)(at % 8) << 12);
        mp_map_slot *slot = mp_map_get(&map, key);
        REQUIRE((slot ? slot->value : 0) == model[at] && map.count == count);
        if (slot && sample_random(&seed) % 2) {
            mp_map_remove(&map, slot);
            model[at] = 0;
            count--;
        } else {
            count += !model[at];
            model[at] = step;
            REQUIRE(mp_map_put(&map, (mp_map_slot){.key = key, .value = step}));
        }
    }
    mp_map_clear(NULL, &map);
}
END_TEST

START_TEST(an_id_map_finds_near_and_far_ids_in_memory_that_fits_their_number)
{
    metered_heap heap = {0};
    mp_allocator allocator = metered_allocator(&heap);
    mp_id_map map = {0};
    for (uint32_t i = 1; i <= MANY; i++) {
        REQUIRE(mp_id_map_put(&allocator, &map, i, i));
        REQUIRE(mp_id_map_put(&allocator, &map, (uint64_t)i << 20, MANY + i));
    }
    for (uint32_t i = 1; i <= MANY; i++) {
        REQUIRE(mp_id_map_get(&map, i) == i && mp_id_map_get(&map, MANY + i) == 0);
        REQUIRE(mp_id_map_get(&map, (uint64_t)i << 20) == MANY + i);
    }
    ck_assert_uint_lt(heap.peak, (size_t)MANY * 200);
    mp_id_map_clear(&allocator, &map);
    ck_assert_uint_eq(heap.held, 0);
}
END_TEST

START_TEST(equal_texts_get_one_number_and_one_copy)
{
    mp_store store = {0};
    mp_texts texts = {0};
    const char *first = mp_intern(&store, &texts, "0");
    for (uint32_t i = 0; i < 2 * MANY; i++) {
        char text[16];
        snprintf(text, sizeof text, "%u", i % MANY);
        REQUIRE(mp_intern_number(&store, &texts, text) == i % MANY + 1);
        REQUIRE(strcmp(mp_interned_text(&texts, i % MANY + 1), text) == 0);
    }
    ck_assert_ptr_eq(mp_intern(&store, &texts, "0"), first);
    ck_assert(mp_intern_number(&store, &texts, "") == 0 && !store.failed);
    mp_texts_clear(&store, &texts);
}
END_TEST

START_TEST(a_store_notes_each_failure_and_leaks_nothing)
{
    for (uint64_t nth = 1;; nth++) {
        metered_heap heap = {.faults.at = nth};
        mp_store store = {.allocator = metered_allocator(&heap)};
        mp_texts texts = {0};
        for (unsigned i = 0; i < 200; i++) {
            char text[16];
            snprintf(text, sizeof text, "%u", i);
            const char *copy = mp_intern(&store, &texts, text);
            REQUIRE(strcmp(copy, text) == 0 || (store.failed && !*copy));
        }
        mp_texts_clear(&store, &texts);
        REQUIRE(store.failed == heap.faults.fired && heap.held == 0);
        if (!heap.faults.fired) {
            ck_assert_uint_gt(nth, 3);
            break;
        }
    }
}
END_TEST

SUITE("base containers", a_vector_keeps_its_items_and_zeroes_new_ones,
      a_map_agrees_with_an_array_as_keys_come_and_go,
      an_id_map_finds_near_and_far_ids_in_memory_that_fits_their_number,
      equal_texts_get_one_number_and_one_copy, a_store_notes_each_failure_and_leaks_nothing)
