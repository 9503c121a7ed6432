/* What a reader says of damage that it finds late, and what it offers to diagnosis and repair. */
#include "libfmt/evidence.h"
#include "libfmt/payloads.h"
#include "tests/support/forge.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <string.h>

enum { RECORD_EVENTS = 10 };

static blob files[2];

static blob plain_capture(size_t streams, size_t events)
{
    mp_writer_options options = {.codec = MP_CODEC_NONE,
                                 .record_events = RECORD_EVENTS,
                                 .index_records = 8,
                                 .writer = "w 1"};
    return sample_capture(&options, 1, streams, events);
}

static found_record events_record(const blob *file, size_t earlier)
{
    return forge_find(file, MP_RECORD_EVENTS, earlier);
}

/* Leaves the hashes right. */
static void set_payload_byte(blob *file, found_record record, size_t at, uint8_t value)
{
    file->data[record.offset + MP_HEADER_SIZE + at] = value;
    forge_rehash(file);
}

static void expect_reading(mp_reader *reader, blob *expected_files, size_t count)
{
    blob expected = transcript_of(expected_files, count, READ_VERIFIED), text = blob_of("", 0);
    MUST(transcribe(reader, &text));
    ck_assert_msg(blob_equal(&text, &expected), "the readings differ");
    blob_free(&text);
    blob_free(&expected);
}

static mp_reader *add_one(mp_reader *reader, blob *file)
{
    if (!reader)
        MUST(mp_reader_new(NULL, &reader));
    mp_source source = blob_source(file);
    mp_reader_add_source(reader, &source, "name");
    return reader;
}

START_TEST(a_record_that_does_not_decode_becomes_a_gap_or_yields_to_a_copy)
{
    const uint8_t types[] = {MP_RECORD_EVENTS, MP_RECORD_DEFINITIONS, MP_RECORD_SYMBOLS};
    files[1] = plain_capture(2, 400);
    for (size_t i = 0; i < 4 * LENGTH(types); i++) {
        files[0] = blob_of(files[1].data, files[1].size);
        found_record bad = forge_find(&files[0], types[i / 4], 1);
        set_payload_byte(&files[0], bad, i < 4 ? 0 : i < 8 ? 1 : 0, i < 8 ? 0 : 65);
        size_t count = 1 + i % 2;
        mp_reader *reader = read_blobs(files, count, i & 2 ? READ_BY_INDEX : READ_LAZILY);
        const mp_input_report *report = mp_reader_input(reader, 0);
        MUST(report->verdict.status);
        expect_reading(reader, &files[count - 1], 1);
        ck_assert_str_eq(report->verdict.rule, i < 4 ? "events.columns" : "payload.syntax");
        ck_assert_uint_eq(report->verdict.offset, bad.offset);
        ck_assert_uint_eq(mp_reader_stream(reader, 0)->gaps + mp_reader_stream(reader, 1)->gaps,
                          count == 1 && i < 8);
        mp_reader_free(reader);
        blob_free(&files[0]);
    }
}
END_TEST

START_TEST(a_record_that_a_bad_one_had_hidden_does_not_turn_time_back)
{
    mp_record bad = {.type = MP_RECORD_DEFINITIONS, .stream = 1, .number = 1};
    bad.first_time = bad.last_time = 9;
    forge_begin(&files[0]);
    forge_record(&files[0], bad, "\1", 1);
    forge_record(&files[0], (mp_record){.type = MP_RECORD_END, .stream = 1, .number = 3}, NULL, 0);
    mp_reader *reader = read_blobs(files, 1, READ_LAZILY);
    size_t gaps = 0;
    for (mp_batch batch; mp_reader_next(reader, &batch) == MP_OK;) {
        ck_assert_uint_eq(batch.events->time, 9);
        gaps += batch.events->type == MP_EVENT_GAP;
    }
    ck_assert_uint_eq(gaps, 1);
    mp_reader_free(reader);
}
END_TEST

START_TEST(an_unknown_required_event_is_unsupported_when_it_is_reached)
{
    files[0] = plain_capture(1, 100);
    found_record record = events_record(&files[0], 5);
    const uint8_t *sizes = files[0].data + record.offset + MP_HEADER_SIZE + 2;
    set_payload_byte(&files[0], record, 2 + 8 + (size_t)sizes[0] + sizes[1], 50);
    mp_reader *reader = read_blobs(files, 1, READ_LAZILY);
    blob text = {0};
    ck_assert_int_eq(transcribe(reader, &text), MP_UNSUPPORTED);
    ck_assert_str_eq(mp_reader_error(reader, NULL).rule, "events.type");
    ck_assert_uint_eq(mp_reader_input(reader, 0)->verdict.offset, record.offset);
    MUST(transcribe(reader, &text));
    blob_append(&text, "", 0);
    ck_assert_ptr_nonnull(strstr((char *)text.data, " 0 255 255 "));
    MUST(mp_reader_verify(reader));
    ck_assert_uint_eq(mp_reader_stream_count(reader), 0);
    mp_reader_free(reader);
    blob_free(&text);
}
END_TEST

START_TEST(an_index_that_lies_changes_no_event)
{
    files[1] = plain_capture(1, 200);
    found_record index = forge_find(&files[1], MP_RECORD_INDEX, 1);
    blob expected = {0};
    mp_reader *reader = read_blobs(&files[1], 1, READ_VERIFIED);
    collect_events(reader, 0, &expected);
    mp_reader_free(reader);
    for (size_t bit = 0; bit < 8 * (size_t)index.header.stored_size; bit++) {
        blob file = blob_of(files[1].data, files[1].size), events = {0};
        uint8_t byte = file.data[index.offset + MP_HEADER_SIZE + bit / 8];
        set_payload_byte(&file, index, bit / 8, (uint8_t)(byte ^ 1 << bit % 8));
        reader = read_blobs(&file, 1, READ_BY_INDEX);
        collect_events(reader, 0, &events);
        REQUIRE(blob_equal(&events, &expected));
        MUST(mp_reader_verify(reader));
        REQUIRE(mp_reader_input(reader, 0)->verdict.status == MP_CORRUPT);
        mp_reader_free(reader);
        blob_free(&file);
        blob_free(&events);
    }
    blob_free(&expected);
}
END_TEST

static void note_progress(void *last, uint64_t done, uint64_t total)
{
    REQUIRE(done <= total);
    *(uint64_t *)last = done;
}

START_TEST(a_range_reads_a_small_part_and_long_work_tells_its_progress)
{
    mp_writer_options options = {.record_events = 1000, .codec = MP_CODEC_NONE};
    files[0] = sample_capture(&options, 1, 1, 1000000);
    uint64_t time = events_record(&files[0], 700).header.first_time, done = 0;
    mp_reader *reader;
    MUST(mp_reader_new(&(mp_reader_options){.use_index = true,
                                            .progress = note_progress,
                                            .progress_context = &done},
                       &reader));
    MUST(mp_reader_start(add_one(reader, &files[0])));
    MUST(mp_reader_select(reader, time, time + 100 * SAMPLE_TICK, NULL));
    blob text = {0};
    MUST(transcribe(reader, &text));
    ck_assert_uint_gt(text.size, 10000);
    ck_assert_uint_lt(files[0].bytes_read, files[0].size / 20);
    REQUIRE(done > 0 && done < files[0].size / 20);
    MUST(mp_reader_verify(reader));
    ck_assert_uint_gt(done, files[0].size / 2);
    mp_reader_free(reader);
    blob_free(&text);
}
END_TEST

START_TEST(evidence_lists_damage_and_what_is_good_before_it)
{
    files[0] = plain_capture(1, 400);
    found_record bad[20];
    for (size_t i = 0; i < LENGTH(bad); i++)
        bad[i] = events_record(&files[0], 3 + i);
    for (size_t i = 0; i < LENGTH(bad); i++)
        files[0].data[bad[i].offset + MP_HEADER_SIZE] ^= 1;
    mp_reader *reader = add_one(NULL, &files[0]);
    const mp_evidence *evidence = mp_reader_evidence(reader, 0);
    ck_assert_str_eq(evidence->writer, "w 1");
    ck_assert_uint_eq(evidence->damage_count, LENGTH(bad));
    for (size_t i = 0; i < MP_DAMAGE_LISTED; i++)
        REQUIRE(evidence->damage[i].offset == bad[i].offset &&
                evidence->damage[i].length == bad[i].size &&
                evidence->damage[i].rule == MP_RULE_RECORD_PAYLOAD_HASH);
    ck_assert_uint_eq(evidence->good_bytes, bad[0].offset);
    ck_assert_uint_eq(evidence->good_events, 3 * RECORD_EVENTS);
    ck_assert(!evidence->records_missing && !evidence->records_repeated);
    ck_assert(evidence->segments == 1 && evidence->version == 1);
    mp_reader_free(reader);
}
END_TEST

START_TEST(evidence_tells_of_missing_and_repeated_records_and_of_other_versions)
{
    files[0] = plain_capture(1, 100);
    files[1] = plain_capture(1, 100);
    found_record record = events_record(&files[1], 3);
    blob_append(&files[0], files[1].data, record.offset);
    blob_append(&files[0], files[1].data + record.offset + record.size, 1000);
    blob_splice(&files[1], record.offset, 0, files[0].data + record.offset, record.size);
    blob newer = blob_of(MP_SIGNATURE, MP_SIGNATURE_SIZE);
    uint8_t payload[MP_PAYLOAD_OVERHEAD];
    forge_record(&newer, (mp_record){.version = 2, .type = MP_RECORD_FILE}, payload,
                 (size_t)(mp_put_file(payload, "w 2", 0, 0) - payload));
    mp_reader *reader = add_one(add_one(add_one(NULL, &files[0]), &files[1]), &newer);

    const mp_evidence *evidence = mp_reader_evidence(reader, 0);
    ck_assert(evidence->records_missing && !evidence->records_repeated);
    ck_assert_uint_eq(evidence->segments, 2);
    evidence = mp_reader_evidence(reader, 1);
    ck_assert(!evidence->records_missing && evidence->records_repeated);
    evidence = mp_reader_evidence(reader, 2);
    ck_assert(evidence->version == 2 && strcmp(evidence->writer, "w 2") == 0);
    ck_assert_int_eq(mp_reader_error(reader, NULL).status, MP_UNSUPPORTED);
    mp_reader_free(reader);
    blob_free(&newer);
}
END_TEST

START_TEST(stopping_at_damage_reads_as_a_cut_there_does)
{
    for (int by_decoding = 0; by_decoding < 2; by_decoding++) {
        files[0] = plain_capture(3, 100);
        found_record bad = events_record(&files[0], 14);
        files[1] = blob_of(files[0].data, bad.offset);
        files[0].data[bad.offset + MP_HEADER_SIZE] = 0;
        if (by_decoding)
            forge_rehash(&files[0]);
        mp_reader *reader;
        MUST(mp_reader_new(NULL, &reader));
        mp_reader_stop_at_damage(reader, true);
        MUST(mp_reader_start(add_one(reader, &files[0])));
        blob text = {0}, expected = transcript_of(&files[1], 1, READ_VERIFIED);
        blob_print(&expected, "missing 1\n");
        MUST(transcribe(reader, &text));
        ck_assert(blob_equal(&text, &expected));
        ck_assert_uint_eq(mp_reader_input(reader, 0)->events, 300 - RECORD_EVENTS);
        mp_reader_free(reader);
        blob_free(&text);
        blob_free(&expected);
        blob_free(&files[0]);
        blob_free(&files[1]);
    }
}
END_TEST

START_TEST(folded_records_finish_a_stream_and_yield_to_its_own)
{
    files[1] = plain_capture(1, 100);
    size_t staged = events_record(&files[1], 4).offset, cut = events_record(&files[1], 5).offset;
    files[0] = blob_of(files[1].data, cut - 1);
    blob run = {0};
    for (found_record record = {0}; forge_next(&files[1], &record);) {
        record.header.flags = record.offset >= cut ? MP_RECORD_FOLDED : 0;
        if (record.offset >= staged &&
            (record.header.stream || record.header.type > MP_RECORD_INDEX)) {
            record.header.flags &= record.header.stream != 0;
            forge_record(&run, record.header, files[1].data + record.offset + MP_HEADER_SIZE,
                         record.header.stored_size);
        }
    }
    for (size_t own = 0; own < 2; own++) {
        mp_reader *reader;
        MUST(mp_reader_new(NULL, &reader));
        mp_reader_check_on_add(reader, MP_CHECK_ALL);
        MUST(mp_reader_add_records(add_one(reader, &files[own]), run.data, run.size, "tail"));
        MUST(mp_reader_input(reader, 1)->verdict.status);
        ck_assert(mp_reader_has_stream(reader, 1) && !mp_reader_has_stream(reader, 2));
        ck_assert(mp_reader_has_own_end(reader, 1) == own);
        MUST(mp_reader_start(reader));
        uint64_t bytes_read = files[own].bytes_read;
        MUST(mp_reader_verify(reader));
        ck_assert_uint_eq(files[own].bytes_read, bytes_read);
        ck_assert(mp_reader_stream(reader, 0)->folded == !own);
        expect_reading(reader, &files[1], 1);
        mp_reader_free(reader);
    }
    blob_free(&run);
}
END_TEST

START_TEST(calls_out_of_turn_or_range_are_refused)
{
    files[0] = plain_capture(1, 10);
    mp_reader *reader = add_one(NULL, &files[0]);
    mp_batch batch;
    mp_source source = blob_source(&files[0]);
    const mp_symbol *symbols;
    size_t count;
    ck_assert_int_eq(mp_reader_next(reader, &batch), MP_MISUSE);
    ck_assert_int_eq(mp_reader_verify(reader), MP_MISUSE);
    ck_assert_int_eq(mp_reader_select(reader, 0, 1, NULL), MP_MISUSE);
    ck_assert_int_eq(mp_reader_add_source(reader, &(mp_source){0}, "none"), MP_MISUSE);
    MUST(mp_reader_start(reader));
    ck_assert_int_eq(mp_reader_start(reader), MP_MISUSE);
    ck_assert_int_eq(mp_reader_add_source(reader, &source, "late"), MP_MISUSE);
    ck_assert_int_eq(mp_reader_add_path(reader, "late"), MP_MISUSE);
    ck_assert_int_eq(mp_reader_add_fd(reader, 0, "late"), MP_MISUSE);
    ck_assert_int_eq(mp_reader_load_definitions(reader, 1), MP_MISUSE);
    ck_assert_int_eq(mp_reader_read_bytes(reader, 1, &count, 1, 0), MP_MISUSE);
    ck_assert_int_eq(mp_merge(reader, NULL, NULL), MP_MISUSE);
    ck_assert_int_eq(
        mp_reader_symbols(reader, &(mp_module){.build_id_size = 65}, 0, &symbols, &count),
        MP_MISUSE);
    ck_assert(!mp_reader_stream(reader, 1) && !mp_reader_input(reader, 1));
    ck_assert(!mp_reader_string(reader, 0, 1) && !mp_reader_next_frame(reader, 0, 0));
    ck_assert_uint_eq(mp_reader_origin(reader), SAMPLE_ORIGIN);
    expect_reading(reader, files, 1);
    mp_reader_free(reader);
}
END_TEST

START_TEST(values_have_the_names_of_the_spec)
{
    ck_assert_str_eq(mp_status_name(MP_TRUNCATED), "unfinished");
    ck_assert_str_eq(mp_event_type_name(MP_EVENT_HELD_MAP), "held-map");
    ck_assert_str_eq(mp_event_type_name(MP_EVENT_START), "start");
    ck_assert_str_eq(mp_event_kind_name(MP_EVENT_FREE, MP_CALL_SDALLOCX), "sdallocx");
    ck_assert_str_eq(mp_event_kind_name(MP_EVENT_GAUGE, MP_GAUGE_WAIT_NS), "wait_ns");
    ck_assert_str_eq(mp_event_kind_name(MP_EVENT_END, MP_END_SIZE_CAP), "size cap");
    ck_assert(!mp_event_type_name(0) && !mp_event_type_name(64));
    ck_assert(!mp_event_kind_name(MP_EVENT_ALLOC, 0) && !mp_event_kind_name(MP_EVENT_ALLOC, 31));
    ck_assert(!mp_event_kind_name(MP_EVENT_FORK, 1) && !mp_event_kind_name(64, 1));
}
END_TEST

SUITE("format reader", a_record_that_does_not_decode_becomes_a_gap_or_yields_to_a_copy,
      a_record_that_a_bad_one_had_hidden_does_not_turn_time_back,
      an_unknown_required_event_is_unsupported_when_it_is_reached,
      an_index_that_lies_changes_no_event,
      a_range_reads_a_small_part_and_long_work_tells_its_progress,
      evidence_lists_damage_and_what_is_good_before_it,
      evidence_tells_of_missing_and_repeated_records_and_of_other_versions,
      stopping_at_damage_reads_as_a_cut_there_does,
      folded_records_finish_a_stream_and_yield_to_its_own, calls_out_of_turn_or_range_are_refused,
      values_have_the_names_of_the_spec)
