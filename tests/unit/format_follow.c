/* A reader that follows files gives what one read of the finished files does. */
#include "libfmt/evidence.h"
#include "tests/support/forge.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_STREAMS = 16 };

typedef struct {
    mp_reader *reader;
    blob given[MOST_STREAMS]; /* by stream id: its events, and at last its stacks */
} watcher;

static blob capture_of(uint64_t first_id, size_t streams, size_t events)
{
    return sample_capture(&(mp_writer_options){.record_events = 8, .index_records = 4}, first_id,
                          streams, events);
}

static char directory[] = "/tmp/mp-follow-XXXXXX";

static void remove_files(void)
{
    unlink("a");
    unlink("b");
    unlink("c");
    rmdir(directory);
}

/* The first call moves the test into a directory of its own. */
static void append_to(const char *path, const blob *whole, size_t from, size_t to)
{
    static bool moved;
    REQUIRE(moved || (mkdtemp(directory) && chdir(directory) == 0 && atexit(remove_files) == 0));
    moved = true;
    FILE *file = fopen(path, from ? "ab" : "wb");
    REQUIRE(file && fwrite(whole->data + from, 1, to - from, file) == to - from && !fclose(file));
}

static blob *given_by(watcher *w, size_t stream)
{
    return &w->given[mp_reader_stream(w->reader, stream)->header.id % MOST_STREAMS];
}

static void take_events(watcher *w, uint64_t until)
{
    mp_batch batch;
    mp_status status;
    while ((status = mp_reader_next_before(w->reader, until, &batch)) == MP_OK) {
        blob *given = given_by(w, batch.stream);
        MUST(mp_reader_load_definitions(w->reader, batch.stream));
        for (const mp_event *e = batch.events; e < batch.events + batch.count; e++) {
            REQUIRE(e->time < until);
            blob_print(given, "%d %d %" PRIu64 " %" PRIu64 " %" PRIu64 " %u\n", e->type, e->kind,
                       e->time, e->size, e->value, e->stack);
        }
    }
    REQUIRE(status == MP_END);
}

static void catch_up(watcher *w)
{
    MUST(mp_reader_refresh(w->reader));
    take_events(w, UINT64_MAX);
}

static watcher watch(const char *path)
{
    watcher w = {0};
    MUST(mp_reader_new(NULL, &w.reader));
    MUST(mp_reader_start(w.reader));
    MUST(mp_reader_follow_path(w.reader, path));
    catch_up(&w);
    return w;
}

static void stop_watching(watcher *w)
{
    for (size_t i = 0; i < MOST_STREAMS; i++)
        blob_free(&w->given[i]);
    mp_reader_free(w->reader);
}

static void describe_input(const mp_reader *reader, size_t input, blob *text)
{
    const mp_input_report *r = mp_reader_input(reader, input);
    uint64_t missing;
    bool misses = mp_reader_misses_streams(reader, &missing);
    const uint64_t facts[] = {r->verdict.status, r->verdict.offset,
                              r->size,           r->unreadable_bytes,
                              r->records,        r->events,
                              r->first_time,     r->last_time,
                              r->streams,        r->complete,
                              r->growing,        misses,
                              missing,           mp_reader_evidence(reader, input)->good_bytes};
    blob_append(text, facts, sizeof facts);
}

/* The definitions were loaded at the stream's first event. */
static void take_stacks(watcher *w)
{
    for (size_t i = 0; i < mp_reader_stream_count(w->reader); i++) {
        uint32_t parent, frame;
        for (uint32_t id = 1; id < 1000; id++)
            if (mp_reader_stack(w->reader, i, id, &parent, &frame))
                blob_print(given_by(w, i), "%u %u %u\n", id, parent, frame);
    }
}

/* With `reports`, the watcher's inputs are these files. */
static void expect_as_one_read(watcher *w, blob *files, size_t count, bool reports)
{
    for (size_t i = 0; i < mp_reader_input_count(w->reader); i++)
        MUST(mp_reader_unfollow(w->reader, i));
    catch_up(w);
    watcher once = {.reader = read_blobs(files, count, READ_LAZILY)};
    take_events(&once, UINT64_MAX);
    take_stacks(w);
    take_stacks(&once);
    for (size_t i = 0; reports && i < count; i++) {
        describe_input(w->reader, i, &w->given[0]);
        describe_input(once.reader, i, &once.given[0]);
    }
    for (size_t i = 0; i < MOST_STREAMS; i++)
        REQUIRE(blob_equal(&w->given[i], &once.given[i]));
    stop_watching(&once);
    stop_watching(w);
}

START_TEST(growth_byte_by_byte_reads_as_the_whole)
{
    blob files[] = {capture_of(1, 2, 40), sample_of_every_record()};
    for (blob *whole = files; whole < files + LENGTH(files); whole++) {
        append_to("a", whole, 0, 0);
        watcher w = watch("a");
        for (size_t size = 0; size < whole->size; size++) {
            append_to("a", whole, size, size + 1);
            catch_up(&w);
            REQUIRE(mp_reader_input(w.reader, 0)->verdict.status == MP_OK);
        }
        REQUIRE(!mp_reader_input(w.reader, 0)->growing && !mp_reader_input(w.reader, 0)->rewrites);
        expect_as_one_read(&w, whole, 1, true);
        blob_free(whole);
    }
}
END_TEST

START_TEST(a_writer_that_dies_anywhere_leaves_a_torn_tail)
{
    blob whole = capture_of(1, 1, 20);
    for (size_t size = 1; size < whole.size; size += 3) {
        blob torn = blob_of(whole.data, size);
        append_to("a", &whole, 0, size / 2);
        watcher w = watch("a");
        append_to("a", &whole, size / 2, size);
        catch_up(&w);
        REQUIRE(mp_reader_input(w.reader, 0)->growing);
        expect_as_one_read(&w, &torn, 1, true);
        blob_free(&torn);
    }
    blob_free(&whole);
}
END_TEST

START_TEST(damage_in_a_growing_file_is_judged_as_in_a_finished_one)
{
    blob whole = capture_of(1, 1, 60);
    whole.data[forge_find(&whole, MP_RECORD_EVENTS, 2).offset + MP_HEADER_SIZE + 1] ^= 3;
    append_to("a", &whole, 0, 0);
    watcher w = watch("a");
    for (size_t size = 0; size < whole.size; size++) {
        append_to("a", &whole, size, size + 1);
        catch_up(&w);
    }
    ck_assert_int_eq(mp_reader_input(w.reader, 0)->verdict.status, MP_CORRUPT);
    expect_as_one_read(&w, &whole, 1, true);
    blob_free(&whole);
}
END_TEST

/* The second file is the first's successor, and the third a copy of it that lags behind. */
START_TEST(late_files_join_and_streams_keep_their_indexes)
{
    blob files[] = {capture_of(5, 1, 100), capture_of(1, 2, 100), capture_of(1, 2, 100)};
    const char *paths[] = {"a", "b", "c"};
    enum { STEPS = 20, STEPS_APART = 7 };
    append_to("a", files, 0, 0);
    watcher w = watch("a");
    for (size_t step = 0; step < STEPS + 2 * STEPS_APART; step++) {
        for (size_t i = 0; i < LENGTH(files); i++) {
            size_t own = step - i * STEPS_APART, size = files[i].size;
            if (own < STEPS)
                append_to(paths[i], &files[i], size * own / STEPS, size * (own + 1) / STEPS);
            if (i && !own)
                MUST(mp_reader_follow_path(w.reader, paths[i]));
        }
        MUST(mp_reader_refresh(w.reader));
        take_events(&w, SAMPLE_ORIGIN + step * 3 * SAMPLE_TICK);
    }
    ck_assert_uint_eq(mp_reader_stream_count(w.reader), 3);
    ck_assert_uint_eq(mp_reader_stream(w.reader, 0)->header.id, 5);
    expect_as_one_read(&w, files, LENGTH(files), true);
    for (size_t i = 0; i < LENGTH(files); i++)
        blob_free(&files[i]);
}
END_TEST

START_TEST(a_file_that_is_replaced_or_cut_gives_no_event_twice)
{
    blob whole = capture_of(1, 1, 100);
    for (int cut = 0; cut < 2; cut++) {
        append_to("a", &whole, 0, whole.size / 2);
        watcher w = watch("a");
        append_to(cut ? "a" : "b", &whole, 0, cut ? whole.size / 4 : whole.size * 3 / 4);
        REQUIRE(cut || rename("b", "a") == 0);
        catch_up(&w);
        ck_assert_uint_eq(mp_reader_input(w.reader, 0)->rewrites, 1);
        append_to("a", &whole, mp_reader_input(w.reader, 0)->size, whole.size);
        expect_as_one_read(&w, &whole, 1, true);
    }
    blob_free(&whole);
}
END_TEST

START_TEST(a_file_that_is_overwritten_or_deleted_ends_its_streams)
{
    blob whole = capture_of(1, 1, 100);
    for (size_t overwritten = 0; overwritten < 2; overwritten++) {
        blob files[] = {blob_of(whole.data, whole.size / 2), capture_of(2, 1, 200)};
        append_to("a", &whole, 0, files[0].size);
        watcher w = watch("a");
        REQUIRE(mp_reader_stream(w.reader, 0)->open);
        if (overwritten)
            append_to("a", &files[1], 0, files[1].size);
        else
            unlink("a");
        catch_up(&w);
        ck_assert_uint_eq(mp_reader_input(w.reader, 0)->rewrites, 1);
        ck_assert_int_eq(mp_reader_input(w.reader, 0)->verdict.sys_errno, overwritten ? 0 : ENOENT);
        expect_as_one_read(&w, files, 1 + overwritten, false);
        blob_free(&files[0]);
        blob_free(&files[1]);
    }
    blob_free(&whole);
}
END_TEST

static void count_call(void *calls, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    ++*(size_t *)calls;
}

START_TEST(a_refresh_reads_only_the_new_records)
{
    blob whole = capture_of(1, 1, 8000);
    size_t records = 0, most = whole.size - whole.size / 100;
    append_to("a", &whole, 0, most);
    watcher w = {0};
    MUST(mp_reader_new(&(mp_reader_options){.progress = count_call, .progress_context = &records},
                       &w.reader));
    MUST(mp_reader_follow_path(w.reader, "a"));
    MUST(mp_reader_start(w.reader));
    catch_up(&w);
    size_t at_first = records;
    append_to("a", &whole, most, whole.size);
    catch_up(&w);
    ck_assert_uint_gt(records, at_first);
    ck_assert_uint_lt(records - at_first, at_first / 30);
    expect_as_one_read(&w, &whole, 1, true);
    blob_free(&whole);
}
END_TEST

SUITE("format follow", growth_byte_by_byte_reads_as_the_whole,
      a_writer_that_dies_anywhere_leaves_a_torn_tail,
      damage_in_a_growing_file_is_judged_as_in_a_finished_one,
      late_files_join_and_streams_keep_their_indexes,
      a_file_that_is_replaced_or_cut_gives_no_event_twice,
      a_file_that_is_overwritten_or_deleted_ends_its_streams, a_refresh_reads_only_the_new_records)
