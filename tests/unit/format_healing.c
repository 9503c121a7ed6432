/* Damage that parity covers gives back the very records. Damage beyond it invents none. */
#include "lib/base/hash.h"
#include "libfmt/evidence.h"
#include "libfmt/heal/flipped_bit.h"
#include "libfmt/input/bulk.h"
#include "libfmt/parity/plan.h"
#include "libfmt/segment.h"
#include "tests/support/forge.h"
#include "tests/support/protected.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <isa-l/erasure_code.h>
#include <string.h>

/* The arithmetic is the same on every processor. */
START_TEST(a_frozen_file_heals)
{
    blob file = blob_load("tests/corpus/frozen/mpmerge-zstd-parity.bin");
    blob repair = merge_blobs(&file, 1, READ_VERIFIED, NULL);
    for (size_t offset = 0; offset < file.size; offset += file.size / 29)
        expect_run_to_heal(&file, offset % RUN_KINDS, offset, file.size / 8, &repair);
    blob_free(&file);
    blob_free(&repair);
}
END_TEST

START_TEST(whole_records_that_are_missing_or_repeated_heal)
{
    blob file = small_capture(), repair = merge_blobs(&file, 1, READ_VERIFIED, NULL);
    for (found_record record = {0}; forge_next(&file, &record);) {
        if (record.size > file.size / 8)
            continue;
        expect_run_to_heal(&file, RUN_DELETED, record.offset, record.size, &repair);
        blob twice = copy_of(&file);
        blob_splice(&twice, record.offset, 0, file.data + record.offset, record.size);
        bool is_last = record.offset + record.size == file.size;
        ck_assert(heals(twice, &repair) || is_last);
    }
    blob_free(&file);
    blob_free(&repair);
}
END_TEST

START_TEST(a_flipped_bit_is_found_anywhere_in_a_payload_of_any_length)
{
    const size_t sizes[] = {1, 240, 241, 1023, 1024, 1025, 1088, 1089, 2048, 2055, 9000, 57000};
    blob bytes = noise_capture(60000, 60000, 1);
    uint64_t seed = 2;
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        size_t bits = 8 * sizes[i], found;
        uint64_t hash = mp_hash(bytes.data, sizes[i]);
        for (size_t tried = 0; tried < 4 + 40000 / sizes[i] % 100; tried++) {
            size_t bit = tried < 2 ? tried * (bits - 1) : (size_t)(sample_random(&seed) % bits);
            flip_bit(&bytes, bit);
            ck_assert(mp_find_flipped_bit(NULL, bytes.data, sizes[i], hash, &found));
            ck_assert_uint_eq(found, bit);
        }
        ck_assert(mp_find_flipped_bit(NULL, bytes.data, sizes[i], hash + 1, &found));
        ck_assert(found == MP_NO_BIT && mp_hash(bytes.data, sizes[i]) == hash);
    }
    blob_free(&bytes);
}
END_TEST

START_TEST(a_bit_in_each_table_and_one_in_the_data_heal)
{
    blob file = noise_capture(100000, 57000, 1);
    append_parity(&file, MP_PARITY_DEFAULT);
    size_t first = forge_find(&file, MP_RECORD_PARITY, 0).offset;
    size_t second = forge_find(&file, MP_RECORD_PARITY, 2).offset;
    flip_bit(&file, 8 * (first + 100));
    flip_bit(&file, 8 * (second + 10));
    damage_run(&file, RUN_ZEROED, 5000, 100);
    ck_assert(heals(file, NULL));
}
END_TEST

START_TEST(several_deletions_and_insertions_in_one_record_heal)
{
    blob file = noise_capture(300000, 290000, 1);
    append_parity(&file, 10);
    for (size_t i = 6; i; i--)
        damage_run(&file, i % 2 ? RUN_DELETED : RUN_INSERTED, i * 40000, 100 * i);
    ck_assert(heals(file, NULL));
}
END_TEST

START_TEST(damage_that_took_a_whole_segment_is_not_passed_as_healed)
{
    blob tiny = noise_capture(400, 100, 1), large = noise_capture(100000, 500, 2);
    append_parity(&large, MP_PARITY_DEFAULT);
    blob first = copy_of(&tiny), last = copy_of(&large);
    blob_append(&first, large.data, large.size);
    blob_append(&last, tiny.data, tiny.size);
    damage_run(&first, RUN_ZEROED, 0, 512);
    damage_run(&last, RUN_OVERWRITTEN, last.size - 450, 450);
    ck_assert(!heals(first, NULL) && !heals(last, NULL));
    blob_free(&tiny);
    blob_free(&large);
}
END_TEST

START_TEST(a_run_of_stale_blocks_with_the_table_of_another_capture_heals)
{
    enum { RUN = 4096 };
    blob other = noise_capture(30000, 500, 1);
    size_t stale = other.size - RUN / 2;
    append_parity(&other, MP_PARITY_DEFAULT);
    const size_t sizes[] = {40000, 9 << 20};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        blob file = noise_capture(sizes[i], sizes[i] / 80, 2);
        append_parity(&file, MP_PARITY_DEFAULT);
        for (size_t at = i ? sizes[i] / 2 : 1000, n = 0; at < sizes[i] - RUN;
             at += sizes[i] / (i ? 2 : 9)) {
            blob hurt = copy_of(&file);
            blob_splice(&hurt, at, n++ % 2 * RUN, other.data + stale, RUN);
            ck_assert_msg(heals(hurt, NULL), "at %zu of %zu", at, file.size);
        }
        blob_free(&file);
    }
    blob_free(&other);
}
END_TEST

START_TEST(a_misdirected_write_between_two_groups_heals)
{
    enum { RUN = 64 << 10, JOINT = MP_GROUP_SIZE };
    const struct {
        size_t at, replaced, source;
    } writes[] = {
        {JOINT - 5000, 0, 5 << 20}, {JOINT - 70000, 0, JOINT + 4000}, {JOINT - 5000, RUN, 0}};
    blob file = noise_capture(9 << 20, 20000, 1);
    append_parity(&file, MP_PARITY_DEFAULT);
    for (size_t i = 0; i < sizeof writes / sizeof *writes; i++) {
        blob hurt = copy_of(&file);
        blob_splice(&hurt, writes[i].at, writes[i].replaced, file.data + writes[i].source, RUN);
        ck_assert_msg(heals(hurt, NULL), "write %zu", i);
    }
    blob_free(&file);
}
END_TEST

START_TEST(parity_that_spells_a_header_is_masked)
{
    mp_protection state = {.percent = MP_PARITY_DEFAULT};
    mp_group_table table;
    uint8_t bytes[20000] = {0};
    mp_plan_group(&state, sizeof bytes, true, &table);
    /* The first parity shard divides the first data shard by its own number. */
    mp_record_encode(&(mp_record){.version = 1, .type = 200}, bytes);
    for (size_t i = 0; i < MP_HEADER_SIZE; i++)
        bytes[i] = gf_mul(bytes[i], (uint8_t)table.data_shards);
    mp_buffer records = {0};
    MUST(mp_protect(NULL, &state, bytes, sizeof bytes, true, &records));
    blob file = blob_of(records.items, records.count);
    for (found_record record = {0}; forge_next(&file, &record);) {
        const uint8_t *payload = file.data + record.offset + MP_HEADER_SIZE;
        ck_assert(payload[1] != 0 && !mp_find_header(payload, record.header.stored_size));
    }
    blob_free(&file);
    free(records.items);
}
END_TEST

static bool heal_each_other(blob a, blob b, const blob *original)
{
    blob copies[] = {a, b}, repair = merge_blobs((blob *)original, 1, READ_VERIFIED, NULL);
    REQUIRE(!heals(copy_of(&a), NULL) && !heals(copy_of(&b), NULL));
    mp_reader *reader = read_blobs(copies, 2, READ_VERIFIED);
    bool whole = mp_reader_input(reader, 0)->after_healing.status == MP_OK &&
                 mp_reader_input(reader, 1)->after_healing.status == MP_OK;
    mp_reader_free(reader);
    if (whole)
        blob_expect(&repair, merge_blobs(copies, 2, READ_VERIFIED, NULL));
    blob_free(&copies[0]);
    blob_free(&copies[1]);
    blob_free(&repair);
    return whole;
}

/* One stream, with one large record. */
static blob capture_to_copy(unsigned parity)
{
    blob file = sample_of_every_record(), noise = noise_capture(15000, 14500, 1);
    blob both[] = {file, noise};
    blob merged = merge_blobs(both, 2, READ_VERIFIED, &(mp_writer_options){.parity = parity});
    blob_free(&both[0]);
    blob_free(&both[1]);
    return merged;
}

static size_t largest_record(const blob *file)
{
    found_record largest = {0};
    for (found_record record = {0}; forge_next(file, &record);)
        largest = record.size > largest.size ? record : largest;
    return largest.offset;
}

START_TEST(copies_that_are_hurt_in_one_record_heal_each_other)
{
    blob file = capture_to_copy(0);
    size_t start = largest_record(&file);
    const size_t places[][2] = {{1000, 9000}, {9000, 1000}, {10, 5000}, {5000, 5600}};
    for (size_t i = 0; i < LENGTH(places); i++) {
        for (unsigned kinds = 0; kinds < RUN_KINDS * RUN_KINDS; kinds++) {
            blob a = copy_of(&file), b = copy_of(&file);
            damage_run(&a, kinds % RUN_KINDS, start + places[i][0], 512);
            damage_run(&b, kinds / RUN_KINDS, start + places[i][1], 300);
            ck_assert_msg(heal_each_other(a, b, &file), "places %zu, kinds %u", i, kinds);
        }
    }
    blob a = copy_of(&file), b = copy_of(&file);
    for (size_t i = 0; i < 8; i++)
        damage_run(i % 2 ? &a : &b, RUN_OVERWRITTEN, start + 100 + 1700 * i, 500);
    ck_assert(heal_each_other(a, b, &file));
    blob_free(&file);
}
END_TEST

START_TEST(copies_pool_their_shards_where_both_lack_the_same_bytes)
{
    blob file = capture_to_copy(MP_PARITY_DEFAULT), a = copy_of(&file), b = copy_of(&file);
    size_t start = largest_record(&file);
    damage_run(&a, RUN_ZEROED, start + 1000, 5000);
    damage_run(&b, RUN_DELETED, start + 5500, 5000);
    ck_assert(heal_each_other(a, b, &file));
    blob_free(&file);
}
END_TEST

START_TEST(healing_fails_cleanly_at_each_allocation_and_read)
{
    blob file = capture_to_copy(MP_PARITY_DEFAULT), copies[] = {copy_of(&file), copy_of(&file)};
    size_t start = largest_record(&file);
    damage_run(&copies[0], RUN_ZEROED, start + 1000, 5000);
    damage_run(&copies[1], RUN_DELETED, start + 8000, 5000);
    flip_bit(&copies[1], 8 * 100);
    for (int reading = 0; reading < 2; reading++) {
        for (uint64_t at = 1, fired = 1; fired; at += 1 + at / 20) {
            metered_heap heap = {.faults.at = reading ? 0 : at};
            copies[1].reads = (fault_plan){.at = reading ? at : 0};
            mp_reader *reader;
            mp_status status =
                mp_reader_new(&(mp_reader_options){.allocator = metered_allocator(&heap)}, &reader);
            for (size_t i = 0; status == MP_OK && i < LENGTH(copies); i++) {
                mp_source source = blob_source(&copies[i]);
                status = mp_reader_add_source(reader, &source, "copy");
            }
            status = status == MP_OK ? mp_reader_start(reader) : status;
            fired = heap.faults.fired || copies[1].reads.fired;
            ck_assert(status == MP_OK ? mp_reader_input(reader, 0)->after_healing.status == MP_OK
                                      : fired && status == (reading ? MP_IO : MP_NOMEM));
            mp_reader_free(reader);
            ck_assert_uint_eq(heap.held, 0);
        }
    }
    blob_free(&copies[0]);
    blob_free(&copies[1]);
    blob_free(&file);
}
END_TEST

SUITE("format healing", a_frozen_file_heals, whole_records_that_are_missing_or_repeated_heal,
      a_flipped_bit_is_found_anywhere_in_a_payload_of_any_length,
      a_bit_in_each_table_and_one_in_the_data_heal,
      several_deletions_and_insertions_in_one_record_heal,
      damage_that_took_a_whole_segment_is_not_passed_as_healed,
      a_misdirected_write_between_two_groups_heals,
      a_run_of_stale_blocks_with_the_table_of_another_capture_heals,
      parity_that_spells_a_header_is_masked, copies_that_are_hurt_in_one_record_heal_each_other,
      copies_pool_their_shards_where_both_lack_the_same_bytes,
      healing_fails_cleanly_at_each_allocation_and_read)
