/* Every small damage to a capture with every type of record, with no healing. The oracle is plain:
 * a record must survive exactly if its bytes are still in the file. */
#include "tests/support/forge.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <string.h>

enum { STREAMS = 2, SEED = 7 };

static blob original, original_events[STREAMS];

static void load_original(void)
{
    original = sample_of_every_record();
    mp_reader *reader = read_blobs(&original, 1, READ_VERIFIED);
    for (size_t i = 0; i < STREAMS; i++)
        collect_events(reader, i, &original_events[mp_reader_stream(reader, i)->header.id - 1]);
    mp_reader_free(reader);
}

static bool holds(const blob *file, const blob *from, const found_record *record)
{
    return memmem(file->data, file->size, from->data + record->offset, record->size) != NULL;
}

static bool is_content(const found_record *record)
{
    uint8_t type = record->header.type;
    return (type >= MP_RECORD_STREAM && type <= MP_RECORD_END) || type >= MP_RECORD_SYMBOLS;
}

static void expect_events(mp_reader *reader, size_t stream, const blob *damaged)
{
    uint64_t id = mp_reader_stream(reader, stream)->header.id;
    blob expected = {0}, found = {0};
    size_t offset = 0;
    for (found_record record = {0}; forge_next(&original, &record);) {
        size_t size = record.header.stream == id ? record.header.event_count * sizeof(mp_event) : 0;
        if (size && holds(damaged, &original, &record))
            blob_append(&expected, original_events[id - 1].data + offset, size);
        offset += size;
    }
    collect_events(reader, stream, &found);
    REQUIRE(blob_equal(&found, &expected));
    REQUIRE(mp_reader_stream(reader, stream)->events == found.size / sizeof(mp_event));
    blob_free(&expected);
    blob_free(&found);
}

static void expect_repair(mp_reader *reader, const blob *damaged)
{
    blob repaired = {0};
    mp_sink sink = blob_sink(&repaired);
    MUST(mp_merge(reader, NULL, &sink));
    MUST(verdict_of(&repaired).status);
    size_t survivors = 0;
    for (found_record record = {0}; forge_next(&original, &record);) {
        bool survives = is_content(&record) && holds(damaged, &original, &record);
        REQUIRE(!survives || holds(&repaired, &original, &record));
        survivors += survives;
    }
    for (found_record record = {0}; forge_next(&repaired, &record);)
        survivors -= is_content(&record);
    REQUIRE(survivors == 0);
    blob_free(&repaired);
}

/* Frees the file, and returns its verdict. */
static mp_status examine(blob damaged, reading_mode mode)
{
    mp_reader *reader = read_blobs_unhealed(&damaged, 1, mode);
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++)
        expect_events(reader, i, &damaged);
    expect_repair(reader, &damaged);
    mp_status verdict = mp_reader_input(reader, 0)->verdict.status;
    mp_reader_free(reader);
    blob_free(&damaged);
    return verdict;
}

static blob edited(size_t offset, size_t removed, const void *data, size_t size)
{
    blob file = blob_of(original.data, original.size);
    blob_splice(&file, offset, removed, data, size);
    return file;
}

static size_t end_of_first_seal(void)
{
    found_record seal = forge_find(&original, MP_RECORD_SEAL, 0);
    return seal.offset + seal.size;
}

START_TEST(the_sample_is_valid_and_has_every_record_type_and_codec)
{
    load_original();
    for (int type = MP_RECORD_FILE; type <= MP_RECORD_SYMBOLS; type++)
        if (type <= MP_RECORD_MISSING || type >= MP_RECORD_INDEX)
            forge_find(&original, (uint8_t)type, 0);
    unsigned codecs = 0;
    for (found_record record = {0}; forge_next(&original, &record);)
        codecs |= 1u << record.header.codec;
    ck_assert_uint_eq(codecs, 7);
    ck_assert_uint_lt(end_of_first_seal(), original.size);
    ck_assert_int_eq(examine(edited(0, 0, NULL, 0), READ_BY_INDEX), MP_OK);
}
END_TEST

START_TEST(every_cut_is_unfinished_but_one_at_an_earlier_seal)
{
    load_original();
    for (size_t size = 0; size < original.size; size++)
        REQUIRE(examine(blob_of(original.data, size), READ_LAZILY) ==
                (size == end_of_first_seal() ? MP_OK : MP_TRUNCATED));
}
END_TEST

START_TEST(every_flipped_bit_is_seen_and_costs_one_record_at_most)
{
    load_original();
    for (size_t bit = 0; bit < 8 * original.size; bit++) {
        uint8_t byte = (uint8_t)(original.data[bit / 8] ^ 1 << bit % 8);
        REQUIRE(examine(edited(bit / 8, 1, &byte, 1), bit % 2 ? READ_LAZILY : READ_VERIFIED) ==
                MP_CORRUPT);
    }
}
END_TEST

START_TEST(trusting_the_index_gives_no_event_from_a_damaged_record)
{
    load_original();
    for (size_t offset = 0; offset < original.size; offset++) {
        uint8_t byte = (uint8_t)~original.data[offset];
        REQUIRE(examine(edited(offset, 1, &byte, 1), READ_BY_INDEX) == MP_CORRUPT);
    }
}
END_TEST

START_TEST(every_zeroed_sector_is_seen)
{
    load_original();
    static const uint8_t zeros[4096];
    for (size_t sector = 16; sector <= sizeof zeros; sector *= 2) {
        for (size_t offset = 0; offset < original.size; offset += sector) {
            size_t size = original.size - offset < sector ? original.size - offset : sector;
            if (memcmp(original.data + offset, zeros, size) == 0)
                continue;
            mp_status verdict = examine(edited(offset, size, zeros, size), READ_LAZILY);
            REQUIRE(verdict == MP_CORRUPT ||
                    (verdict == MP_TRUNCATED && offset + size == original.size));
        }
    }
}
END_TEST

START_TEST(every_insertion_is_seen)
{
    load_original();
    uint64_t seed = SEED;
    for (size_t offset = 0; offset <= original.size; offset++) {
        uint64_t noise[16];
        for (size_t i = 0; i < LENGTH(noise); i++)
            noise[i] = sample_random(&seed);
        REQUIRE(examine(edited(offset, 0, "\r", 1), READ_LAZILY) == MP_CORRUPT);
        REQUIRE(examine(edited(offset, 0, noise, sizeof noise), READ_LAZILY) == MP_CORRUPT);
    }
}
END_TEST

START_TEST(every_deletion_is_seen)
{
    load_original();
    const size_t sizes[] = {1, 200};
    for (size_t i = 0; i < LENGTH(sizes); i++)
        for (size_t offset = 0; offset + sizes[i] <= original.size; offset++)
            REQUIRE(examine(edited(offset, sizes[i], NULL, 0), READ_LAZILY) != MP_OK);
}
END_TEST

START_TEST(every_missing_repeated_or_moved_record_is_seen)
{
    load_original();
    for (found_record record = {0}; forge_next(&original, &record);) {
        const uint8_t *bytes = original.data + record.offset;
        REQUIRE(examine(edited(record.offset, record.size, NULL, 0), READ_LAZILY) != MP_OK);
        for (found_record place = {0}; forge_next(&original, &place);) {
            blob file = edited(place.offset, 0, bytes, record.size);
            REQUIRE(examine(blob_of(file.data, file.size), READ_LAZILY) == MP_CORRUPT);
            blob_splice(&file, record.offset + (place.offset <= record.offset ? record.size : 0),
                        record.size, NULL, 0);
            bool moved = !blob_equal(&file, &original);
            REQUIRE(examine(file, READ_LAZILY) == (moved ? MP_CORRUPT : MP_OK));
        }
    }
}
END_TEST

SUITE("format sweeps", the_sample_is_valid_and_has_every_record_type_and_codec,
      every_cut_is_unfinished_but_one_at_an_earlier_seal,
      every_flipped_bit_is_seen_and_costs_one_record_at_most,
      trusting_the_index_gives_no_event_from_a_damaged_record, every_zeroed_sector_is_seen,
      every_insertion_is_seen, every_deletion_is_seen,
      every_missing_repeated_or_moved_record_is_seen)
