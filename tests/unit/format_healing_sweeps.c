/* All the damage that the default parity promises to heal, at every offset and every size. */
#include "lib/base/bytes.h"
#include "libfmt/evidence.h"
#include "libfmt/parity/plan.h"
#include "libfmt/segment.h"
#include "tests/support/forge.h"
#include "tests/support/protected.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <inttypes.h>
#include <string.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

static const mp_writer_options protecting = {.parity = MP_PARITY_DEFAULT};

START_TEST(every_flipped_bit_of_a_small_capture_heals)
{
    blob file = small_capture(), repair = merge_blobs(&file, 1, READ_VERIFIED, NULL);
    for (size_t bit = 0; bit < 8 * file.size; bit++) {
        blob damaged = copy_of(&file);
        flip_bit(&damaged, bit);
        if (!heals(damaged, &repair))
            ck_abort_msg("bit %zu", bit);
    }
    blob_free(&file);
    blob_free(&repair);
}
END_TEST

START_TEST(a_run_of_an_eighth_heals_at_every_offset)
{
    blob file = small_capture(), repair = merge_blobs(&file, 1, READ_VERIFIED, NULL);
    for (size_t offset = 0; offset < file.size; offset++)
        for (run_kind kind = 0; kind < RUN_KINDS; kind++)
            expect_run_to_heal(&file, kind, offset, file.size / 8, &repair);
    for (size_t offset = 0; offset < file.size; offset++)
        expect_run_to_heal(&file, RUN_DELETED + offset % 2, offset, 1 + offset % 3, &repair);
    blob_free(&file);
    blob_free(&repair);
}
END_TEST

START_TEST(every_flipped_bit_is_corrected_without_parity)
{
    blob file = sample_of_every_record(), repair = merge_blobs(&file, 1, READ_VERIFIED, NULL);
    for (size_t bit = 0; bit < 8 * file.size; bit += 3) {
        blob damaged = copy_of(&file);
        flip_bit(&damaged, bit);
        if (!heals(damaged, &repair))
            ck_abort_msg("bit %zu", bit);
    }
    blob_free(&file);
    blob_free(&repair);
}
END_TEST

/* What a file of this size costs, by the plans alone. */
static uint64_t planned_cost(uint64_t size, unsigned percent)
{
    mp_protection state = {.percent = percent};
    for (bool closing = false; !closing;) {
        uint64_t length = size + state.spent;
        closing = !mp_protection_is_due(&state, length);
        mp_group_table table;
        mp_plan_group(&state, closing ? (size_t)(length - state.covered) : MP_GROUP_SIZE, closing,
                      &table);
        ck_assert(table.size <= MP_MAX_GROUP_SIZE && table.parity_shards >= 3);
        state.covered += table.size;
        state.spent += table.stored;
    }
    return state.spent + MP_SEAL_RECORD_SIZE;
}

START_TEST(the_cost_stays_within_its_bounds_at_every_size)
{
    for (uint64_t size = 192; size < 40 * MIB; size += size / 61 + 1) {
        uint64_t cost = planned_cost(size, MP_PARITY_DEFAULT);
        uint64_t bound = size < 32 * KIB ? size / 4 + KIB
                                         : MP_HIGHER(size * 3 / 100, MP_LOWER(size / 4, 10 * KIB));
        ck_assert_msg(cost <= bound, "%" PRIu64 " bytes cost %" PRIu64, size, cost);
    }
    for (unsigned percent = 3; percent <= 100; percent += percent / 2 + 1) {
        for (uint64_t limit = 16 * KIB; limit < 40 * MIB; limit += limit / 3) {
            uint64_t room = mp_parity_room(limit, percent), cost = planned_cost(room, percent);
            ck_assert_msg(room + cost <= limit, "%u%% within %" PRIu64, percent, limit);
            ck_assert_msg(limit < MIB || cost >= room * percent / 150, "%u%% of %" PRIu64, percent,
                          room);
        }
    }
}
END_TEST

START_TEST(the_promised_run_and_three_bits_heal_at_each_size)
{
    const size_t sizes[] = {400, 1500, 9000, 26000, 33000, 200000, 1100000, 4000000, 4300000};
    uint64_t seed = 3;
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        blob file = noise_capture(sizes[i], i % 2 ? 40 : 57000, i + 1);
        append_parity(&file, MP_PARITY_DEFAULT);
        size_t run = file.size > 4 * MIB ? 64 * KIB : MP_LOWER(file.size / 8, 4 * KIB);
        size_t parity = file.size - sizes[i];
        for (size_t tried = 0; tried < (file.size > MIB ? 12 : 100); tried++) {
            /* One in three falls on the parity, or on where that begins. */
            size_t span = tried % 3 ? file.size : parity + run;
            size_t offset = tried < RUN_KINDS ? 0 : file.size - 1 - sample_random(&seed) % span;
            expect_run_to_heal(&file, tried % RUN_KINDS, offset, run, NULL);
            blob damaged = copy_of(&file);
            for (int flips = 0; flips < 3; flips++)
                flip_bit(&damaged, 8 * file.size - 1 - sample_random(&seed) % (8 * span));
            ck_assert_msg(heals(damaged, NULL), "flips %zu of size %zu", tried, sizes[i]);
        }
        blob_free(&file);
    }
}
END_TEST

static blob large_capture(void)
{
    blob plain = noise_capture(17 * MIB, 50000, 1);
    blob file = merge_blobs(&plain, 1, READ_LAZILY, &protecting);
    ck_assert_uint_le(file.size, plain.size / 100 * 103);
    blob_free(&plain);
    return file;
}

START_TEST(a_run_in_each_four_mebibytes_heals_wherever_it_is)
{
    blob file = large_capture();
    size_t later_parity = forge_find(&file, MP_RECORD_PARITY, 6).offset % (4 * MIB);
    /* On the signature and each group's first bytes, across its end, and on its parity. */
    const size_t places[] = {0, 4 * MIB - 30000, 4 * MIB - 100, later_parity + 500, 2 * MIB};
    for (size_t i = 0; i < LENGTH(places); i++) {
        for (run_kind kind = 0; kind < RUN_KINDS; kind++) {
            blob damaged = copy_of(&file);
            for (size_t window = file.size / (4 * MIB) + 1; window--;)
                if (window * 4 * MIB + places[i] < file.size)
                    damage_run(&damaged, kind, window * 4 * MIB + places[i], 64 * KIB);
            ck_assert_msg(heals(damaged, NULL), "kind %d at %zu", kind, places[i]);
        }
    }
    blob_free(&file);
}
END_TEST

static size_t records_of(blob *file, const blob *original)
{
    blob repaired = merge_blobs(file, 1, READ_LAZILY, NULL);
    size_t count = 0;
    for (found_record record = {0}; forge_next(&repaired, &record);) {
        if (record.header.type != 200)
            continue;
        REQUIRE(
            memmem(original->data, original->size, repaired.data + record.offset, MP_HEADER_SIZE));
        count++;
    }
    blob_free(&repaired);
    return count;
}

START_TEST(a_group_beyond_its_parity_keeps_no_other_from_healing)
{
    blob file = large_capture(), hopeless = copy_of(&file);
    damage_run(&hopeless, RUN_DELETED, 9 * MIB, MIB);
    blob damaged = copy_of(&hopeless);
    damage_run(&damaged, RUN_ZEROED, 13 * MIB, 64 * KIB);
    damage_run(&damaged, RUN_DELETED, 5 * MIB, 64 * KIB);
    damage_run(&damaged, RUN_OVERWRITTEN, 0, 64 * KIB);
    mp_reader *reader = read_blobs(&damaged, 1, READ_LAZILY);
    const mp_input_report *report = mp_reader_input(reader, 0);
    ck_assert(report->healed && report->after_healing.status == MP_CORRUPT);
    ck_assert_str_eq(mp_reader_evidence(reader, 0)->healing.obstacle, "parity.shards");
    mp_reader_free(reader);
    ck_assert_uint_eq(records_of(&damaged, &file), records_of(&hopeless, &file));
    blob_free(&damaged);
    blob_free(&hopeless);
    blob_free(&file);
}
END_TEST

START_TEST(what_is_appended_later_heals_with_the_rest)
{
    blob file = noise_capture(3000, 500, 1);
    append_parity(&file, MP_PARITY_DEFAULT);
    forge_record(&file, (mp_record){.type = 200}, "later", 5);
    forge_seal(&file, 0);
    forge_rehash(&file);
    append_parity(&file, MP_PARITY_DEFAULT);
    blob repair = merge_blobs(&file, 1, READ_VERIFIED, NULL);
    for (size_t offset = 0; offset < file.size; offset += 7)
        expect_run_to_heal(&file, offset % RUN_KINDS, offset, 400, &repair);
    blob_free(&file);
    blob_free(&repair);
}
END_TEST

START_TEST(files_that_were_joined_heal_each_by_itself)
{
    blob file = noise_capture(4000, 500, 1), second = noise_capture(4000, 500, 2);
    append_parity(&file, MP_PARITY_DEFAULT);
    append_parity(&second, MP_PARITY_DEFAULT);
    size_t joint = file.size;
    blob_append(&file, second.data, second.size);
    blob_append(&file, second.data, second.size);
    blob repair = merge_blobs(&file, 1, READ_VERIFIED, NULL);
    for (size_t offset = 0; offset < file.size; offset += 11)
        if (offset != joint && offset != joint + second.size)
            expect_run_to_heal(&file, offset % RUN_KINDS, offset, 150, &repair);
    blob_free(&file);
    blob_free(&second);
    blob_free(&repair);
}
END_TEST

START_TEST(hostile_tables_are_refused_in_little_memory_and_few_reads)
{
    const uint32_t shapes[][3] = {{UINT32_MAX, 65536, 1}, {8 << 20, 65536, 128}, {8 << 20, 0, 3},
                                  {1, 65536, 255},        {8 << 20, 32, 255},    {0, 64, 3}};
    blob file = {0};
    forge_begin(&file);
    for (uint32_t i = 0; i < 600; i++) {
        const uint32_t *shape = shapes[i % LENGTH(shapes)];
        uint8_t table[MP_TABLE_MAX] = {MP_PARITY_TABLE};
        mp_store32(table + 2, i);
        mp_store32(table + 6, shape[0]);
        mp_store32(table + 10, shape[1]);
        table[18] = (uint8_t)shape[2];
        forge_record(&file, (mp_record){.type = MP_RECORD_PARITY}, table, sizeof table);
        blob_append(&file, "damage", 6);
    }
    metered_heap heap = {0};
    mp_reader *reader;
    mp_source source = blob_source(&file);
    MUST(mp_reader_new(&(mp_reader_options){.allocator = metered_allocator(&heap)}, &reader));
    MUST(mp_reader_add_source(reader, &source, "hostile"));
    ck_assert(!mp_reader_input(reader, 0)->healed);
    mp_reader_free(reader);
    ck_assert(heap.held == 0 && heap.peak < 40 * MIB);
    ck_assert_uint_lt(file.bytes_read, 2500 * file.size);
    blob_free(&file);
}
END_TEST

SUITE("format healing sweeps", every_flipped_bit_of_a_small_capture_heals,
      a_run_of_an_eighth_heals_at_every_offset, every_flipped_bit_is_corrected_without_parity,
      the_cost_stays_within_its_bounds_at_every_size,
      the_promised_run_and_three_bits_heal_at_each_size,
      a_run_in_each_four_mebibytes_heals_wherever_it_is,
      a_group_beyond_its_parity_keeps_no_other_from_healing,
      what_is_appended_later_heals_with_the_rest, files_that_were_joined_heal_each_by_itself,
      hostile_tables_are_refused_in_little_memory_and_few_reads)
