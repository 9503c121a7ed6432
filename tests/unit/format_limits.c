/* Files at and past the format's limits. Work is counted at the source, and never timed. */
#include "lib/base/bytes.h"
#include "lib/base/hash.h"
#include "libfmt/evidence.h"
#include "libfmt/payloads.h"
#include "tests/support/forge.h"
#include "tests/support/packing.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <zlib.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { SANITIZED = 1 };
#else
enum { SANITIZED = 0 };
#endif

enum { MIB = 1 << 20, UNKNOWN_RECORD = 200 };

static uint8_t payload[MP_MAX_PAYLOAD + 1];
static metered_heap heap;

static void cap_address_space(void)
{
    if (SANITIZED)
        puts("skipped: the cap on address space, which a sanitizer needs; the heap is still "
             "metered");
    else
        REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){256 * MIB, 256 * MIB}) == 0);
}

static mp_reader *metered_reader(const mp_source *source, bool use_index)
{
    mp_reader *reader;
    heap.peak = heap.held;
    mp_reader_options options = {.allocator = metered_allocator(&heap), .use_index = use_index};
    MUST(mp_reader_new(&options, &reader));
    mp_reader_add_source(reader, source, "source");
    MUST(mp_reader_start(reader));
    return reader;
}

static int discard(void *context, const void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return 0;
}

/* Does all that can be done with the file in little memory, frees it and gives its rule. */
static const char *rule_of(blob file)
{
    mp_source source = blob_source(&file);
    mp_reader *reader = metered_reader(&source, true);
    MUST(mp_reader_verify(reader));
    mp_batch batch;
    while (mp_reader_next(reader, &batch) == MP_OK)
        MUST(mp_reader_load_definitions(reader, batch.stream));
    MUST(mp_merge(reader, NULL, &(mp_sink){discard, NULL}));
    const char *rule = mp_reader_input(reader, 0)->verdict.rule;
    mp_reader_free(reader);
    blob_free(&file);
    ck_assert_uint_lt(heap.peak, 16 * MIB);
    return rule ? rule : "";
}

/* A sealed file with the record in the middle of a stream, or after it if it is the file's. */
static blob around(mp_record record, const void *data, size_t size)
{
    blob file = {0};
    bool of_file = record.type == MP_RECORD_SYMBOLS || record.type == MP_RECORD_INDEX;
    forge_begin(&file);
    forge_record(&file, (mp_record){.type = MP_RECORD_STREAM, .stream = 1}, NULL, 0);
    record.stream = record.number = !of_file;
    forge_record(&file, record, data, size);
    mp_record end = {.type = MP_RECORD_END, .stream = 1, .number = record.number + 1};
    end.first_event = record.event_count;
    forge_record(&file, end, NULL, 0);
    forge_seal(&file, 1);
    return file;
}

static const char *rule_of_numbers(mp_record record, const uint64_t *numbers, size_t count)
{
    uint8_t *end = payload;
    for (size_t i = 0; i < count; i++)
        end = mp_put_uvar(end, numbers[i]);
    return rule_of(around(record, payload, (size_t)(end - payload)));
}

#define EXPECT(rule, kind, events, ...)                                                            \
    ck_assert_str_eq(rule_of_numbers((mp_record){.type = MP_RECORD_##kind, .event_count = events}, \
                                     (const uint64_t[]){__VA_ARGS__},                              \
                                     LENGTH(((const uint64_t[]){__VA_ARGS__}))),                   \
                     rule)

START_TEST(every_length_and_count_at_its_maximum_costs_little)
{
    cap_address_space();
    const uint64_t most = UINT64_MAX, most32 = UINT32_MAX;
    EXPECT("payload.syntax", STREAM, 0, 7, most);
    EXPECT("payload.syntax", DEFINITIONS, 0, MP_TABLE_STRING, 1, most);
    EXPECT("payload.syntax", DEFINITIONS, 0, MP_TABLE_STRING, 1, 10, most);
    EXPECT("payload.syntax", DEFINITIONS, 0, MP_TABLE_STRING, most32, 2, 0, 0);
    EXPECT("", DEFINITIONS, 0, MP_TABLE_STRING, most32, 1, 0, MP_TABLE_MODULE, most32, 3, 0, 0, 0,
           MP_TABLE_FRAME, most32, 4, 5, 0, 0, 0, MP_TABLE_STACK, most32, 10, most32, most32);
    EXPECT("payload.syntax", SYMBOLS, 0, 0, 0, most32);
    EXPECT("payload.syntax", SYMBOLS, 0, 0, 0, 0, 1, most32);
    EXPECT("payload.syntax", SYMBOLS, 0, 0, 0, 0, most, 0, 1, 0);
    EXPECT("index.entries", INDEX, 0, most, 1, 0, most, most, most, most, most, most, most);
    EXPECT("events.columns", EVENTS, MP_MAX_EVENTS, 1, most, most, most, most, most, most, 1, 1);
    EXPECT("events.time", EVENTS, 1, most, 11, 0, 0, 0, 0, 0, 0, 0, 0, most);
    EXPECT("record.limit", EVENTS, UINT32_MAX, 0);

    memset(payload, 0, sizeof payload);
    mp_record unknown = {.type = UNKNOWN_RECORD};
    ck_assert_str_eq(rule_of(around(unknown, payload, MP_MAX_PAYLOAD)), "");
    ck_assert_str_eq(rule_of(around(unknown, payload, MP_MAX_PAYLOAD + 1)), "record.limit");

    /* As many arguments as fit, and then as many events, each with a shape of its own. */
    for (size_t i = 0; i < MP_MAX_PAYLOAD; i += 2)
        mp_put_argument(payload + i, "", 0);
    ck_assert_str_eq(rule_of(around((mp_record){.type = MP_RECORD_STREAM}, payload, MIB)), "");
    const uint64_t n = MP_MAX_EVENTS, numbers[] = {1, 4, 4, 3 * n, 0, 0, n, 0, 0, 0, n, 0, n};
    memset(payload, 0, sizeof payload);
    uint8_t *end = payload;
    for (size_t i = 0; i < LENGTH(numbers); i++)
        end = mp_put_uvar(end, numbers[i]);
    for (size_t i = 0; i < n; i++)
        end[3 * i] = MP_EVENT_MARK;
    mp_record events = {.type = MP_RECORD_EVENTS, .event_count = MP_MAX_EVENTS};
    ck_assert_str_eq(rule_of(around(events, payload, (size_t)(end - payload) + 4 * n)), "");
}
END_TEST

START_TEST(the_last_numbers_of_a_stream_can_be_repaired)
{
    cap_address_space();
    blob file = {0};
    forge_begin(&file);
    mp_record last = {.type = UNKNOWN_RECORD, .stream = UINT64_MAX, .number = UINT32_MAX - 1};
    last.first_event = last.first_time = last.last_time = INT64_MAX;
    forge_record(&file, last, NULL, 0);
    blob repaired = merge_blobs(&file, 1, READ_VERIFIED, NULL);
    ck_assert_uint_eq(forge_find(&repaired, MP_RECORD_CUT, 0).header.number, UINT32_MAX);
    ck_assert_str_eq(rule_of(repaired), "");
    ck_assert_str_eq(rule_of(file), "stream.number");
}
END_TEST

START_TEST(compression_bombs_are_refused_in_little_memory)
{
    cap_address_space();
    blob zeros = {.data = calloc(32, MIB), .size = 32 * MIB};
    uLongf size = sizeof payload;
    REQUIRE(zeros.data && compress2(payload, &size, zeros.data, zeros.size, 1) == Z_OK);
    mp_record bomb = {.type = MP_RECORD_DEFINITIONS, .codec = MP_STORED_ZLIB, .raw_size = MIB};
    ck_assert_str_eq(rule_of(around(bomb, payload, size)), "payload.codec");
    bomb.raw_size = UINT32_MAX;
    ck_assert_str_eq(rule_of(around(bomb, payload, size)), "record.limit");

    /* One literal, then a match of about 255 MiB. */
    memset(payload, 0xff, sizeof payload);
    mp_store32(payload, 0x0001001f);
    bomb = (mp_record){.type = MP_RECORD_DEFINITIONS, .codec = MP_STORED_LZ4, .raw_size = MIB};
    ck_assert_str_eq(rule_of(around(bomb, payload, MIB)), "payload.codec");

    blob members[] = {pack_gzip(&zeros), pack_lz4(&zeros), pack_zstd(&zeros)};
    blob_free(&zeros);
    for (size_t i = 0; i < LENGTH(members); i++) {
        blob wrapper = {0};
        for (int copies = SANITIZED ? 1 : 9; copies; copies--)
            blob_append(&wrapper, members[i].data, members[i].size);
        ck_assert_str_eq(rule_of(wrapper), "file.zeros");
        blob_free(&members[i]);
    }
}
END_TEST

/* A capture, a pattern over and over, and another capture. */
typedef struct {
    blob head, pattern, tail;
    uint64_t filler, bytes_read, reads;
} padded_file;

static int read_padded(void *context, void *buffer, size_t size, uint64_t offset)
{
    padded_file *file = context;
    file->reads++;
    file->bytes_read += size;
    for (uint8_t *out = buffer; size;) {
        uint64_t tail_start = file->head.size + file->filler, at = offset, end = file->head.size;
        const blob *part = &file->head;
        if (offset >= tail_start) {
            part = &file->tail;
            at -= tail_start;
            end = UINT64_MAX;
        } else if (offset >= file->head.size) {
            part = &file->pattern;
            at = (offset - file->head.size) % part->size;
            end = tail_start;
        }
        size_t step = part->size - at < size ? (size_t)(part->size - at) : size;
        step = end - offset < step ? (size_t)(end - offset) : step;
        memcpy(out, part->data + at, step);
        out += step;
        offset += step;
        size -= step;
    }
    return 0;
}

static void expect_linear(const void *unit, size_t size, bool has_tail)
{
    padded_file file = {.head = sample_capture(NULL, 1, 1, 10)};
    file.filler = (SANITIZED ? 32 : 1024) * (uint64_t)MIB;
    if (has_tail)
        file.tail = sample_capture(NULL, 2, 1, 10);
    while (file.pattern.size < 64 << 10)
        blob_append(&file.pattern, unit, size);
    mp_source source = {read_padded, &file, file.head.size + file.filler + file.tail.size};
    mp_reader *reader = metered_reader(&source, false);
    ck_assert_uint_eq(mp_reader_input(reader, 0)->unreadable_bytes, file.filler);
    ck_assert_uint_eq(mp_reader_input(reader, 0)->events, has_tail ? 20 : 10);
    ck_assert_uint_le(file.bytes_read, (has_tail ? 1 : 2) * source.size + 4 * MIB);
    ck_assert_uint_le(file.reads, source.size / (32 << 10));
    ck_assert_uint_lt(heap.peak, 4 * MIB);
    mp_reader_free(reader);
    blob_free(&file.head);
    blob_free(&file.pattern);
    blob_free(&file.tail);
}

START_TEST(resynchronising_through_a_gibibyte_reads_it_once)
{
    if (SANITIZED)
        puts("skipped: all but 32 MiB of each gibibyte, since a sanitizer is slow");
    uint64_t noise[8191], seed = 1;
    for (size_t i = 0; i < LENGTH(noise); i++)
        noise[i] = sample_random(&seed);
    uint8_t header[MP_HEADER_SIZE];
    mp_record_encode(&(mp_record){.version = 1, .type = UNKNOWN_RECORD, .stored_size = MIB},
                     header);
    expect_linear("\0\0\0", 4, true);
    expect_linear("\0\0\0", 4, false);
    expect_linear(noise, sizeof noise, true);
    expect_linear(MP_SYNC, MP_SYNC_SIZE, true);
    expect_linear(header, sizeof header, true);
}
END_TEST

/* Keeps only the header of a write that is a largest record, whose payload must be zeros. */
typedef struct {
    struct {
        uint64_t offset;
        size_t start, size;
    } pieces[9000];
    size_t count;
    blob bytes;
    uint64_t size, bytes_read;
} sparse_file;

static int write_sparse(void *context, const void *data, size_t size)
{
    sparse_file *file = context;
    REQUIRE(file->count < LENGTH(file->pieces));
    size_t kept = size == MP_HEADER_SIZE + MIB ? MP_HEADER_SIZE : size;
    file->pieces[file->count].offset = file->size;
    file->pieces[file->count].start = file->bytes.size;
    file->pieces[file->count++].size = kept;
    blob_append(&file->bytes, data, kept);
    file->size += size;
    return 0;
}

static int read_sparse(void *context, void *buffer, size_t size, uint64_t offset)
{
    sparse_file *file = context;
    file->bytes_read += size;
    memset(buffer, 0, size);
    for (size_t i = 0; i < file->count && file->pieces[i].offset < offset + size; i++) {
        uint64_t start = file->pieces[i].offset, end = start + file->pieces[i].size;
        uint64_t from = start > offset ? start : offset,
                 to = end < offset + size ? end : offset + size;
        if (from < to)
            memcpy((uint8_t *)buffer + (from - offset),
                   file->bytes.data + file->pieces[i].start + (from - start), to - from);
    }
    return 0;
}

START_TEST(a_file_past_four_gibibytes_is_merged_and_sought_by_its_index)
{
    static sparse_file input, merged;
    blob head = {0}, tail = sample_capture(NULL, 2, 1, 100);
    forge_begin(&head);
    forge_record(&head, (mp_record){.type = MP_RECORD_STREAM, .stream = 1}, NULL, 0);
    write_sparse(&input, head.data, head.size);
    mp_record filler = {.version = 1, .type = UNKNOWN_RECORD, .stream = 1, .stored_size = MIB};
    filler.raw_size = MIB;
    filler.payload_hash = mp_hash(payload, MIB);
    for (filler.number = 1; filler.number <= 4100; filler.number++) {
        uint8_t header[MP_HEADER_SIZE];
        mp_record_encode(&filler, header);
        write_sparse(&input, header, sizeof header + MIB);
    }
    write_sparse(&input, tail.data, tail.size);
    mp_reader *reader = metered_reader(&(mp_source){read_sparse, &input, input.size}, false);
    ck_assert_uint_eq(mp_reader_input(reader, 0)->verdict.offset, input.size - tail.size);
    MUST(mp_merge(reader, NULL, &(mp_sink){write_sparse, &merged}));
    ck_assert_uint_gt(merged.size, UINT32_MAX);
    ck_assert_uint_lt(heap.peak, 4 * MIB);
    mp_reader_free(reader);

    reader = metered_reader(&(mp_source){read_sparse, &merged, merged.size}, true);
    MUST(mp_reader_input(reader, 0)->verdict.status);
    MUST(mp_reader_select(reader, SAMPLE_ORIGIN, UINT64_MAX, NULL));
    size_t events = 0;
    for (mp_batch batch; mp_reader_next(reader, &batch) == MP_OK;)
        events += batch.stream ? batch.count : 0;
    ck_assert_uint_eq(events, 100 + 2);
    ck_assert_uint_lt(merged.bytes_read, MIB / 4);
    mp_reader_free(reader);
    blob_free(&head);
    blob_free(&tail);
}
END_TEST

static size_t peak_for(size_t records)
{
    blob file = sample_capture(&(mp_writer_options){.record_events = 1}, 1, 1, records);
    ck_assert_str_eq(rule_of(file), "");
    return heap.peak;
}

START_TEST(memory_does_not_follow_the_number_of_records)
{
    ck_assert_uint_lt(peak_for(100000), peak_for(10000) + (64 << 10));
}
END_TEST

START_TEST(streams_that_have_ended_hold_no_buffers)
{
    enum { STREAMS = 200, EVENTS = 5000 };
    blob file = {0};
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(NULL, &sink, &writer));
    for (uint64_t id = 1; id <= STREAMS; id++) {
        MUST(mp_writer_begin_stream(writer, &(mp_stream_header){.id = id, .start = id, .tick = 1}));
        for (int i = 0; i < EVENTS; i++)
            MUST(mp_writer_events(writer, &(mp_event){.type = MP_EVENT_MARK, .time = id}, 1));
        MUST(mp_writer_end_stream(writer, &(mp_ending){.time = id + 1}));
    }
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    ck_assert_str_eq(rule_of(file), "");
    ck_assert_uint_lt(heap.peak, MIB);
}
END_TEST

SUITE("format limits", every_length_and_count_at_its_maximum_costs_little,
      the_last_numbers_of_a_stream_can_be_repaired, compression_bombs_are_refused_in_little_memory,
      resynchronising_through_a_gibibyte_reads_it_once,
      a_file_past_four_gibibytes_is_merged_and_sought_by_its_index,
      memory_does_not_follow_the_number_of_records, streams_that_have_ended_hold_no_buffers)
