/* A reader gives the same events and verdicts on any number of threads. */
#include "lib/base/bytes.h"
#include "libfmt/columns.h"
#include "libfmt/evidence.h"
#include "tests/support/forge.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <pthread.h>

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

/* As many events as fit, each with a shape of its own. In a bulky record, they also have long
 * numbers and alternate between threads, which nearly fills the largest payload. */
static void add_costly_record(blob *file, uint32_t number, bool bulky)
{
    static uint8_t payload[MP_MAX_PAYLOAD];
    const uint64_t n = MP_MAX_EVENTS, far = 1 << 30, runs = bulky ? n : 1;
    const uint64_t head[] = {1, 4, bulky ? 6 * n : 8, 3 * n, 0, bulky * 5 * n, n, 0, 0, 0, n};
    uint8_t *end = payload;
    for (size_t i = 0; i < LENGTH(head); i++)
        end = mp_put_uvar(end, head[i]);
    for (size_t i = 0; i < runs; i++)
        end = mp_put_uvar(mp_put_uvar(end, mp_zigzag(i % 2 ? -far : far)), n / runs);
    for (size_t i = 0; i < n; i++, end += 3)
        memcpy(end, (const uint8_t[]){MP_EVENT_MARK, 0, bulky ? MP_HAS_TEXT : 0}, 3);
    for (size_t i = 0; bulky && i < n; i++)
        end = mp_put_uvar(end, far);
    memset(end, 0, n);
    mp_record record = {.type = MP_RECORD_EVENTS, .stream = 1, .number = number};
    record.first_event = (number - 1) * n;
    record.event_count = MP_MAX_EVENTS;
    forge_record(file, record, payload, (size_t)(end - payload) + n);
}

static void *resize_in_turn(void *heap, void *block, size_t size)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    block = metered_allocator(heap).resize(heap, block, size);
    pthread_mutex_unlock(&lock);
    return block;
}

static size_t peak_of_costly_records(bool bulky)
{
    enum { RECORDS = 20 };
    blob file = {0};
    forge_begin(&file);
    forge_record(&file, (mp_record){.type = MP_RECORD_STREAM, .stream = 1}, NULL, 0);
    for (uint32_t number = 1; number <= RECORDS; number++)
        add_costly_record(&file, number, bulky);
    metered_heap heap = {0};
    mp_reader *reader;
    MUST(mp_reader_new(&(mp_reader_options){.allocator = {resize_in_turn, &heap}}, &reader));
    mp_reader_use_threads(reader, 64);
    mp_source source = blob_source(&file);
    MUST(mp_reader_add_source(reader, &source, "blob"));
    MUST(mp_reader_start(reader));
    MUST(mp_reader_verify(reader));
    size_t marks = 0;
    for (mp_batch batch; mp_reader_next(reader, &batch) == MP_OK;)
        marks += batch.events->type == MP_EVENT_MARK ? batch.count : 0;
    ck_assert_uint_eq(marks, RECORDS * MP_MAX_EVENTS);
    mp_reader_free(reader);
    blob_free(&file);
    ck_assert_uint_eq(heap.held, 0);
    return heap.peak;
}

START_TEST(the_costliest_records_are_read_ahead_in_bounded_memory)
{
    ck_assert_uint_lt(peak_of_costly_records(false), 48 << 20);
    ck_assert_uint_lt(peak_of_costly_records(true), 48 << 20);
}
END_TEST

SUITE("format threads", streams_side_by_side_read_the_same, records_are_really_read_ahead,
      damage_that_a_helper_meets_first_is_judged_the_same,
      the_costliest_records_are_read_ahead_in_bounded_memory)
