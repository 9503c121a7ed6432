/* A reader gives the same events and verdicts on any number of threads. */
#include "libfmt/evidence.h"
#include "tests/support/forge.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

enum { FILES = 2, EVENTS = 30000, RECORD_EVENTS = 4500 };

static blob large_records(uint64_t first_id, size_t streams, mp_codec codec)
{
    return sample_capture(&(mp_writer_options){.codec = codec, .record_events = RECORD_EVENTS},
                          first_id, streams, EVENTS);
}

/* With `in_part`, a range is read first and given up, which leaves guesses that were wrong. */
static blob all_that_is_read(blob *files, size_t count, unsigned threads, bool verify, bool in_part)
{
    mp_reader *reader;
    MUST(mp_reader_new(NULL, &reader));
    mp_reader_use_threads(reader, threads);
    for (size_t i = 0; i < count; i++) {
        mp_source source = blob_source(&files[i]);
        MUST(mp_reader_add_source(reader, &source, "blob"));
    }
    MUST(mp_reader_start(reader));
    if (verify)
        MUST(mp_reader_verify(reader));
    blob read = {0};
    mp_batch batch;
    for (int i = 0; in_part && i < 40; i++)
        MUST(mp_reader_next(reader, &batch));
    MUST(mp_reader_select(reader, 0, UINT64_MAX, NULL));
    mp_status status;
    while ((status = mp_reader_next(reader, &batch)) == MP_OK) {
        blob_append(&read, &batch.stream, sizeof batch.stream);
        blob_append(&read, batch.events, batch.count * sizeof *batch.events);
    }
    blob_print(&read, "%s\n", mp_status_name(status));
    for (size_t i = 0; i < count; i++) {
        mp_error verdict = mp_reader_input(reader, i)->verdict;
        blob_print(&read, "%d %zu\n", (int)verdict.status, (size_t)verdict.offset);
    }
    mp_reader_free(reader);
    return read;
}

static void expect_the_same_on_threads(blob *files, size_t count)
{
    for (int way = 0; way < 3; way++) {
        blob alone = all_that_is_read(files, count, 1, way == 1, way == 2);
        REQUIRE(alone.size > EVENTS / 2 * sizeof(mp_event));
        for (unsigned threads = 2; threads <= 8; threads *= 4)
            blob_expect(&alone, all_that_is_read(files, count, threads, way == 1, way == 2));
        blob_free(&alone);
    }
}

START_TEST(streams_side_by_side_read_the_same)
{
    blob files[FILES] = {large_records(1, 3, MP_CODEC_LZ4), large_records(4, 1, MP_CODEC_ZLIB)};
    expect_the_same_on_threads(files, FILES);
    for (size_t i = 0; i < FILES; i++)
        blob_free(&files[i]);
}
END_TEST

START_TEST(records_are_really_read_ahead)
{
    uint64_t bytes[2];
    for (unsigned threads = 1; threads <= 2; threads++) {
        blob file = large_records(1, 1, MP_CODEC_NONE);
        blob read = all_that_is_read(&file, 1, threads, false, false);
        bytes[threads - 1] = file.bytes_read;
        blob_free(&read);
        blob_free(&file);
    }
    ck_assert_uint_gt(bytes[1], bytes[0] + bytes[0] / 8);
}
END_TEST

START_TEST(damage_that_a_helper_meets_first_is_judged_the_same)
{
    for (int rehashed = 0; rehashed < 2; rehashed++) {
        blob file = large_records(1, 1, MP_CODEC_NONE);
        found_record third = forge_find(&file, MP_RECORD_EVENTS, 2);
        file.data[third.offset + MP_HEADER_SIZE + 2] ^= 1; /* the size of a column */
        if (rehashed)
            forge_rehash(&file);
        ck_assert_int_eq(verdict_of(&file).status, MP_CORRUPT);
        expect_the_same_on_threads(&file, 1);
        blob_free(&file);
    }
}
END_TEST

SUITE("format threads", streams_side_by_side_read_the_same, records_are_really_read_ahead,
      damage_that_a_helper_meets_first_is_judged_the_same)
