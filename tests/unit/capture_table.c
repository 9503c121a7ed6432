#include "capture/base/table.h"
#include "tests/unit/capture_rig.h"

#include <pthread.h>

static mp_id_table table;

/* A third of the ids come straight after their parent. Keys recur under many parents. */
static uint32_t parent_of(uint32_t id)
{
    return id % 3 ? id / 2 : id - 1;
}

static uint64_t key_of(uint32_t id)
{
    return 0x7f0000001000 + id % 999 * 16;
}

static uint32_t find(uint32_t id)
{
    return mp_table_find(&table, parent_of(id), key_of(id));
}

static void insert(uint32_t first, uint32_t end)
{
    for (uint32_t id = first; id < end; id++)
        REQUIRE(mp_table_insert(&table, parent_of(id), key_of(id), id));
}

static uint32_t count_found(uint32_t first, uint32_t end)
{
    uint32_t count = 0;
    for (uint32_t id = first; id < end; id++) {
        uint32_t found = find(id);
        REQUIRE(!found || found == id);
        count += found != 0;
    }
    return count;
}

START_TEST(each_entry_is_found_at_every_size_and_none_after_clearing)
{
    for (uint32_t end = 10; end <= 1000000; end *= 10) {
        insert(1, end);
        ck_assert_uint_eq(count_found(1, end), end - 1);
        ck_assert_uint_eq(count_found(end, 2 * end), 0);
        ck_assert((table.shard_mask != 0) == (end == 1000000));
        mp_table_clear(&table);
        ck_assert_uint_eq(count_found(1, end), 0);
    }
}
END_TEST

START_TEST(neighbours_and_equal_tags_are_told_apart)
{
    /* The inverse of the tag's factor: adding it to a key changes only bits that are dropped. */
    const uint64_t key = 0x401000, twin = key + 0xf1de83e19937733d;
    ck_assert_uint_eq(mp_table_tag(0, key), mp_table_tag(0, twin));
    ck_assert(mp_table_insert(&table, 0, 0x400000, 1) && mp_table_insert(&table, 0, key, 2));
    ck_assert_uint_eq(mp_table_find(&table, 0, key), 2);
    ck_assert_uint_eq(mp_table_find(&table, 0, twin), 0);
    ck_assert_uint_eq(mp_table_find(&table, 1, key), 0);
    ck_assert(mp_table_insert(&table, 1, 0x400000, MP_HIGHEST_ID >> 10));
    ck_assert_uint_eq(mp_table_find(&table, 1, 0x400000), MP_HIGHEST_ID >> 10);
    mp_table_clear(&table);
}
END_TEST

enum { ROUND = 300000, ROUNDS = 3 };
static atomic_bool done;

static void *look_up(void *unused)
{
    for (uint32_t first = 1; !done; first = (first + 1000) % (ROUND * ROUNDS))
        count_found(first, first + 1000);
    return unused;
}

START_TEST(a_reader_gets_no_wrong_id_while_the_table_grows_and_forgets)
{
    pthread_t reader;
    ck_assert_int_eq(pthread_create(&reader, NULL, look_up, NULL), 0);
    for (uint32_t first = 1; first < ROUND * ROUNDS; first += ROUND) {
        insert(first, first + ROUND);
        ck_assert_uint_eq(count_found(first, first + ROUND), ROUND);
        mp_table_forget(&table);
        ck_assert_uint_le(count_found(1, first + ROUND), 1 << MP_FIRST_KEY_BITS);
    }
    done = true;
    pthread_join(reader, NULL);
    mp_table_clear(&table);
}
END_TEST

static uint32_t next_parent_of_first_shard(uint32_t parent)
{
    while (mp_table_tag(++parent, key_of(0)) % MP_SHARDS)
        continue;
    return parent;
}

START_TEST(entries_that_all_want_one_shard_still_fit)
{
    enum { COUNT = 200000, FAR = 1 << 20 };
    for (uint32_t id = 1, parent = FAR; id <= COUNT; id++)
        REQUIRE(
            mp_table_insert(&table, parent = next_parent_of_first_shard(parent), key_of(0), id));
    for (uint32_t id = 1, parent = FAR; id <= COUNT; id++)
        REQUIRE(mp_table_find(&table, parent = next_parent_of_first_shard(parent), key_of(0)) ==
                id);
}
END_TEST

SUITE("capture_table", entries_that_all_want_one_shard_still_fit,
      each_entry_is_found_at_every_size_and_none_after_clearing,
      neighbours_and_equal_tags_are_told_apart,
      a_reader_gets_no_wrong_id_while_the_table_grows_and_forgets)
