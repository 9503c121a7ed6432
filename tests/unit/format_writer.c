/* What a writer stores, and what it refuses. */
#include "libfmt/continue.h"
#include "libfmt/evidence.h"
#include "libfmt/missing.h"
#include "tests/support/forge.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static blob file;
static mp_writer *writer;
static char long_text[MP_MAX_TEXT + 2];

static void begin(const mp_stream_header *header)
{
    memset(long_text, 'x', MP_MAX_TEXT + 1);
    mp_sink sink = blob_sink(&file);
    MUST(mp_writer_new(&(mp_writer_options){.codec = MP_CODEC_NONE}, &sink, &writer));
    if (header)
        MUST(mp_writer_begin_stream(writer, header));
}

/* Gives a reader of the file, which must be valid. */
static mp_reader *finish(const mp_ending *ending)
{
    if (ending)
        MUST(mp_writer_end_stream(writer, ending));
    MUST(mp_writer_finish(writer));
    ck_assert_int_eq(mp_writer_finish(writer), MP_MISUSE);
    mp_writer_free(writer);
    mp_reader *reader = read_blobs(&file, 1, READ_VERIFIED);
    MUST(mp_reader_input(reader, 0)->verdict.status);
    return reader;
}

START_TEST(a_header_and_an_ending_are_read_back_with_times_rounded)
{
    const mp_stream_header header = {1,
                                     1027,
                                     1002,
                                     3,
                                     10,
                                     4,
                                     5,
                                     "host",
                                     "boot",
                                     "exe",
                                     "source",
                                     (const char *[]){"a", "", NULL},
                                     3,
                                     MP_LINK_FORK,
                                     6,
                                     7,
                                     MP_STREAM_REDACTED,
                                     16384,
                                     8,
                                     9,
                                     11,
                                     {0}};
    begin(&header);
    mp_event event = {.type = MP_EVENT_FORK, .time = 1041, .value = 5, .size = 1, .address = 2};
    MUST(mp_writer_events(writer, &event, 1));
    mp_reader *reader = finish(&(mp_ending){MP_END_SIGNAL, 9, 1059});
    const mp_stream *stream = mp_reader_stream(reader, 0);
    const mp_stream_header *read = &stream->header;
    blob text = {0};
    blob_print(&text, "%s %s %s %s %s[%s][%s]", read->host, read->boot_id, read->executable,
               read->source, read->arguments[0], read->arguments[1], read->arguments[2]);
    ck_assert_str_eq((char *)text.data, "host boot exe source a[][]");
    ck_assert(read->id == 1 && read->start == 1027 && read->origin == 1002 && read->tick == 10);
    ck_assert(read->monotonic_origin == 3 && read->pid == 4 && read->parent_pid == 5);
    ck_assert(read->link == MP_LINK_FORK && read->linked_stream == 6 && read->fork_token == 7);
    ck_assert(read->flags == MP_STREAM_REDACTED && read->page_size == 16384);
    ck_assert(read->sample_interval == 8 && read->minimum_lifetime == 9 &&
              read->rank_plus_one == 11);
    ck_assert(stream->first_time == 1022 && stream->ending.time == 1052);
    ck_assert(stream->ending.reason == MP_END_SIGNAL && stream->ending.code == 9);
    text.size = 0;
    collect_events(reader, 0, &text);
    const mp_event stored = {.type = MP_EVENT_FORK, .time = 1032, .value = 5};
    blob_expect(&text, blob_of(&stored, sizeof stored));
    mp_reader_free(reader);
    blob_free(&text);
}
END_TEST

static void expect_refusal(mp_status status, mp_stream_header header)
{
    ck_assert_int_eq(mp_writer_begin_stream(writer, &header), status);
}

START_TEST(what_would_make_the_file_invalid_is_refused_and_the_writer_goes_on)
{
    begin(NULL);
    const char *fits = long_text + 1, *many[17];
    for (size_t i = 0; i < LENGTH(many); i++)
        many[i] = fits;
    expect_refusal(MP_MISUSE, (mp_stream_header){.id = 0});
    expect_refusal(MP_MISUSE, (mp_stream_header){.id = 1, .origin = 1});
    expect_refusal(MP_MISUSE, (mp_stream_header){.id = 1, .start = UINT64_MAX});
    expect_refusal(MP_MISUSE, (mp_stream_header){.id = 1, .link = MP_LINK_WINDOW + 1});
    expect_refusal(MP_MISUSE, (mp_stream_header){.id = 1, .reserved[3] = 1});
    expect_refusal(MP_LIMIT, (mp_stream_header){.id = 1, .host = long_text});
    expect_refusal(MP_LIMIT,
                   (mp_stream_header){.id = 1, .arguments = many, .argument_count = LENGTH(many)});
    ck_assert_int_eq(mp_writer_error(writer).status, MP_LIMIT);
    ck_assert_int_eq(mp_writer_string(writer, 1, "early"), MP_MISUSE);
    ck_assert_int_eq(mp_writer_end_stream(writer, &(mp_ending){0}), MP_MISUSE);

    const mp_stream_header header = {.id = 1, .start = 5, .tick = 1};
    MUST(mp_writer_begin_stream(writer, &header));
    ck_assert_int_eq(mp_writer_begin_stream(writer, &header), MP_MISUSE);
    ck_assert_int_eq(mp_writer_finish(writer), MP_MISUSE);
    ck_assert_int_eq(mp_writer_symbols(writer, &(mp_module){0}, NULL, 0), MP_MISUSE);
    ck_assert_int_eq(mp_writer_string(writer, 0, ""), MP_MISUSE);
    ck_assert_int_eq(mp_writer_string(writer, 1, long_text), MP_LIMIT);
    ck_assert_int_eq(mp_writer_module(writer, 1, &(mp_module){.build_id_size = 65}), MP_LIMIT);
    ck_assert_int_eq(mp_writer_frame(writer, 1, &(mp_frame){.kind = 6}), MP_MISUSE);
    ck_assert_int_eq(mp_writer_stack(writer, 2, 2, 1), MP_MISUSE);
    const mp_event seconds[] = {{.type = MP_EVENT_MARK, .time = 6},
                                {.type = MP_EVENT_MARK, .time = UINT64_MAX},
                                {.type = MP_EVENT_MARK, .time = 7, .reserved = 1},
                                {.type = MP_EVENT_START, .time = 7}};
    for (size_t i = 0; i < LENGTH(seconds); i++) {
        const mp_event pair[] = {{.type = MP_EVENT_MARK, .time = 7}, seconds[i]};
        ck_assert_int_eq(mp_writer_events(writer, pair, 2), MP_MISUSE);
    }
    ck_assert_int_eq(mp_writer_end_stream(writer, &(mp_ending){.time = UINT64_MAX}), MP_MISUSE);
    ck_assert_int_eq(mp_writer_end_stream(writer, &(mp_ending){.reason = 8}), MP_MISUSE);
    MUST(mp_writer_end_stream(writer, &(mp_ending){.reason = MP_END_CUT}));
    ck_assert_int_eq(mp_writer_begin_stream(writer, &header), MP_MISUSE);

    mp_symbol levels[256] = {{0}};
    const mp_location deep = {1, levels, 256}, falling[] = {{2, NULL, 0}, {2, NULL, 0}};
    ck_assert_int_eq(mp_writer_symbols(writer, &(mp_module){0}, &deep, 1), MP_LIMIT);
    ck_assert_int_eq(mp_writer_symbols(writer, &(mp_module){0}, falling, 2), MP_MISUSE);
    levels[0].file = long_text;
    ck_assert_int_eq(mp_writer_symbols(writer, &(mp_module){0}, &(mp_location){1, levels, 1}, 1),
                     MP_LIMIT);
    mp_reader *reader = finish(NULL);
    ck_assert_uint_eq(mp_reader_stream(reader, 0)->events, 0);
    ck_assert_int_eq(mp_reader_stream(reader, 0)->ending.reason, MP_END_CUT);
    mp_reader_free(reader);

    mp_sink sink = blob_sink(&file);
    ck_assert_int_eq(mp_writer_new(&(mp_writer_options){.codec = 9}, &sink, &writer), MP_MISUSE);
    ck_assert_int_eq(mp_writer_new(NULL, NULL, &writer), MP_MISUSE);
    ck_assert_int_eq(mp_writer_new(&(mp_writer_options){.reserved[0] = 1}, &sink, &writer),
                     MP_MISUSE);
    ck_assert_int_eq(mp_reader_new(&(mp_reader_options){.reserved[1] = 1}, &reader), MP_MISUSE);
    ck_assert(!writer && !reader);
}
END_TEST

START_TEST(definitions_may_have_any_ids_in_any_order)
{
    const uint32_t ids[] = {1, 2, UINT32_MAX, 7, 3, 1000},
                   sorted[] = {1, 2, 3, 7, 1000, UINT32_MAX};
    begin(&(mp_stream_header){.id = 1});
    for (size_t i = 0; i < LENGTH(ids); i++) {
        MUST(mp_writer_frame(writer, ids[i], &(mp_frame){MP_FRAME_NAMED, .line = ids[i]}));
        MUST(mp_writer_module(writer, ids[i], &(mp_module){long_text + 1, ids[i], {9}, 64}));
    }
    mp_reader *reader = finish(&(mp_ending){0});
    MUST(mp_reader_load_definitions(reader, 0));
    uint32_t id = 0;
    mp_frame frame;
    for (size_t i = 0; i < LENGTH(sorted); i++) {
        ck_assert_uint_eq(id = mp_reader_next_frame(reader, 0, id), sorted[i]);
        ck_assert(mp_reader_frame(reader, 0, id, &frame) && frame.line == id);
        const mp_module *module = mp_reader_module(reader, 0, id);
        ck_assert(module->bias == id && module->build_id_size == 64 && module->build_id[0] == 9);
        ck_assert_uint_eq(strlen(module->path), MP_MAX_TEXT);
    }
    ck_assert(!mp_reader_next_frame(reader, 0, id) && !mp_reader_frame(reader, 0, 4, &frame));
    mp_reader_unload_definitions(reader, 0);
    ck_assert(!mp_reader_frame(reader, 0, 1, &frame));
    mp_reader_free(reader);
}
END_TEST

/* The file has two copies of each, and ids of one, two and three bytes. */
START_TEST(every_stack_reads_back_whatever_the_length_of_its_numbers)
{
    enum { COUNT = 40000 };
    begin(&(mp_stream_header){.id = 1});
    for (uint32_t id = 1; id <= COUNT; id++)
        MUST(mp_writer_stack(writer, id, (id - 1) / 3, id * 7919 % COUNT + 1));
    mp_reader *reader = finish(&(mp_ending){0});
    MUST(mp_reader_load_definitions(reader, 0));
    uint32_t parent, frame;
    for (uint32_t id = 1; id <= COUNT; id++) {
        REQUIRE(mp_reader_stack(reader, 0, id, &parent, &frame));
        REQUIRE(parent == (id - 1) / 3 && frame == id * 7919 % COUNT + 1);
    }
    ck_assert(!mp_reader_stack(reader, 0, COUNT + 1, &parent, &frame));
    mp_reader_free(reader);
}
END_TEST

START_TEST(every_definition_and_header_has_a_second_copy_far_from_the_first)
{
    file = sample_capture(&(mp_writer_options){.record_events = 500}, 1, 1, 100000);
    size_t distant = 0, last_events = 0;
    for (found_record record = {0}; forge_next(&file, &record);)
        last_events = record.header.type == MP_RECORD_EVENTS ? record.offset : last_events;
    for (found_record one = {0}; forge_next(&file, &one);) {
        if (one.header.type != MP_RECORD_STREAM && one.header.type != MP_RECORD_DEFINITIONS)
            continue;
        size_t copies = 0;
        for (found_record other = {0}; forge_next(&file, &other);) {
            if (other.header.payload_hash != one.header.payload_hash)
                continue;
            copies++;
            bool far = other.offset >= one.offset + one.size + MP_SECOND_COPY_DISTANCE;
            REQUIRE(other.offset <= one.offset || far || other.offset > last_events);
            distant += far;
        }
        REQUIRE(copies == 2);
    }
    ck_assert_uint_gt(distant, 10);
}
END_TEST

START_TEST(many_symbols_take_several_records_and_match_by_build_id_or_else_path)
{
    enum { COUNT = 40000 };
    static char names[COUNT][40];
    static mp_symbol symbols[COUNT];
    static mp_location locations[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) {
        snprintf(names[i], sizeof names[i], "a_function_with_a_long_name_%u", i);
        symbols[i] = (mp_symbol){names[i], i % 2 ? "file.c" : NULL, i};
        locations[i] = (mp_location){3 * (uint64_t)i, &symbols[i], 1};
    }
    const mp_module by_id = {"/a", 0, {1}, 1}, moved = {"/b", 5, {1}, 1}, by_path = {.path = "/a"};
    begin(NULL);
    MUST(mp_writer_symbols(writer, &by_id, locations, COUNT));
    MUST(mp_writer_symbols(writer, &by_path, &(mp_location){1, NULL, 0}, 1));
    mp_reader *reader = finish(NULL);
    forge_find(&file, MP_RECORD_SYMBOLS, 4);
    const mp_symbol *found;
    size_t count;
    for (uint32_t i = 0; i < COUNT; i++) {
        MUST(mp_reader_symbols(reader, &moved, 3 * (uint64_t)i, &found, &count));
        REQUIRE(count == 1 && found->line == i && strcmp(found->function, names[i]) == 0 &&
                strcmp(found->file, i % 2 ? "file.c" : "") == 0);
    }
    ck_assert_int_eq(mp_reader_symbols(reader, &by_id, 1, &found, &count), MP_END);
    ck_assert_int_eq(mp_reader_symbols(reader, &by_path, 3, &found, &count), MP_END);
    ck_assert(mp_reader_symbols(reader, &by_path, 1, &found, &count) == MP_OK && count == 0);
    mp_reader_free(reader);
}
END_TEST

START_TEST(a_name_with_a_line_is_preferred_wherever_it_stands)
{
    const mp_module module = {.path = "/a"};
    const mp_symbol names[] = {{"early", NULL, 0}, {"best", "a.c", 5}, {"late", NULL, 0}}, *found;
    begin(NULL);
    for (size_t i = 0; i < LENGTH(names); i++)
        MUST(mp_writer_symbols(writer, &module, &(mp_location){1, &names[i], 1}, 1));
    mp_reader *reader = finish(NULL);
    size_t count;
    MUST(mp_reader_symbols(reader, &module, 1, &found, &count));
    ck_assert_str_eq(found->function, "best");
    mp_reader_free(reader);
}
END_TEST

START_TEST(missing_streams_add_up_unless_they_are_the_same_loss)
{
    begin(&(mp_stream_header){.id = 1});
    ck_assert_int_eq(mp_writer_missing(writer, 2, 1), MP_MISUSE);
    MUST(mp_writer_end_stream(writer, &(mp_ending){0}));
    MUST(mp_writer_missing(writer, 2, 1));
    MUST(mp_writer_missing(writer, 2, 9));
    MUST(mp_writer_missing(writer, 2, 1));
    mp_reader *reader = finish(NULL);
    uint64_t count;
    ck_assert(mp_reader_misses_streams(reader, &count) && !mp_reader_input(reader, 0)->complete);
    ck_assert_uint_eq(count, 4);
    mp_reader_free(reader);
}
END_TEST

START_TEST(a_flush_leaves_an_unfinished_file_with_every_event)
{
    begin(&(mp_stream_header){.id = 1});
    MUST(mp_writer_events(writer, &(mp_event){.type = MP_EVENT_MARK}, 1));
    MUST(mp_writer_flush(writer));
    mp_writer_free(writer);
    mp_reader *reader = read_blobs(&file, 1, READ_VERIFIED);
    ck_assert_str_eq(mp_reader_input(reader, 0)->verdict.rule, "file.seal");
    ck_assert_uint_eq(mp_reader_input(reader, 0)->events, 1);
    mp_reader_free(reader);
}
END_TEST

static mp_status take_up(blob *capture)
{
    mp_source source = blob_source(capture);
    mp_sink sink = blob_sink(capture);
    return mp_writer_continue(NULL, &source, &sink, &writer);
}

START_TEST(only_a_sealed_segment_is_continued_and_only_with_new_streams)
{
    file = sample_capture(&(mp_writer_options){.index_records = 3}, 1, 2, 50);
    blob merged = merge_blobs(&file, 1, READ_LAZILY, NULL), twice = blob_of(file.data, file.size);
    blob_append(&twice, file.data, file.size);
    ck_assert_int_eq(take_up(&twice), MP_TRUNCATED);
    for (twice.size = 0; twice.size < file.size; twice.size++)
        REQUIRE(take_up(&twice) == MP_TRUNCATED && !writer);
    MUST(take_up(&merged));
    ck_assert_int_eq(sample_stream(writer, 3, 50, NULL), MP_MISUSE);
    mp_writer_free(writer);

    MUST(take_up(&file));
    ck_assert_int_eq(sample_stream(writer, 2, 50, NULL), MP_MISUSE);
    MUST(sample_stream(writer, 3, 50, NULL));
    mp_reader *reader = finish(NULL);
    ck_assert_uint_eq(mp_reader_input(reader, 0)->events, 150);
    mp_reader_free(reader);
    blob_free(&merged);
    blob_free(&twice);
}
END_TEST

START_TEST(a_full_disk_is_reported_with_its_errno)
{
    int fd = open("/dev/full", O_WRONLY);
    mp_sink sink = mp_fd_sink(&fd);
    MUST(mp_writer_new(NULL, &sink, &writer));
    ck_assert_int_eq(mp_writer_finish(writer), MP_IO);
    ck_assert_int_eq(mp_writer_error(writer).sys_errno, ENOSPC);
    mp_writer_free(writer);
    close(fd);
}
END_TEST

SUITE("format writer", a_header_and_an_ending_are_read_back_with_times_rounded,
      what_would_make_the_file_invalid_is_refused_and_the_writer_goes_on,
      definitions_may_have_any_ids_in_any_order,
      every_stack_reads_back_whatever_the_length_of_its_numbers,
      every_definition_and_header_has_a_second_copy_far_from_the_first,
      many_symbols_take_several_records_and_match_by_build_id_or_else_path,
      a_name_with_a_line_is_preferred_wherever_it_stands,
      missing_streams_add_up_unless_they_are_the_same_loss,
      a_flush_leaves_an_unfinished_file_with_every_event,
      only_a_sealed_segment_is_continued_and_only_with_new_streams,
      a_full_disk_is_reported_with_its_errno)
