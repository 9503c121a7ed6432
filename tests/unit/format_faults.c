/* Fails the Nth allocation, read or write, for every N, once and then for good. Each failure must
 * be reported as what it is and leak nothing; a run that reports none must be right. */
#include "libfmt/continue.h"
#include "libfmt/evidence.h"
#include "tests/support/forge.h"
#include "tests/support/packing.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <errno.h>

enum { INPUTS = 4 };
typedef enum { ALLOCATIONS, READS, WRITES } resource;

typedef struct {
    metered_heap heap;
    blob inputs[INPUTS], output, text;
    size_t failing_input;
} bench;

/* Gives the error of the call that failed, or MP_OK. */
typedef mp_error (*job)(bench *);

static void fill(bench *b)
{
    mp_writer_options options = {.record_events = 16, .index_records = 4, .codec = MP_CODEC_ZLIB};
    b->inputs[0] = sample_of_every_record();
    b->inputs[1] = sample_capture(&options, 3, 10, 20);
    b->inputs[1].data[forge_find(&b->inputs[1], MP_RECORD_EVENTS, 1).offset + 80] ^= 1;
    blob plain = sample_capture(&options, 20, 1, 40);
    b->inputs[2] = pack_gzip(&plain);
    blob_free(&plain);

    /* Unsealed, with a record that only decoding finds bad, and with ids that are not dense. */
    options.codec = MP_CODEC_NONE;
    blob *late = &b->inputs[3];
    *late = sample_capture(&options, 21, 1, 200);
    late->data[forge_find(late, MP_RECORD_EVENTS, 2).offset + MP_HEADER_SIZE] = 0;
    forge_rehash(late);
    found_record first = forge_find(late, MP_RECORD_DEFINITIONS, 0);
    blob_splice(late, 0, first.offset + first.size, NULL, 0);
    late->size = forge_find(late, MP_RECORD_EVENTS, 10).offset;
}

static mp_status open_inputs(bench *b, bool use_index, mp_reader **reader)
{
    mp_reader_options options = {.allocator = metered_allocator(&b->heap), .use_index = use_index};
    mp_status status = mp_reader_new(&options, reader);
    for (size_t i = 0; status == MP_OK && i < INPUTS; i++) {
        mp_source source = blob_source(&b->inputs[i]);
        status = mp_reader_add_source(*reader, &source, "input");
    }
    return status == MP_OK ? mp_reader_start(*reader) : status;
}

static mp_error close_reader(bench *b, mp_reader *reader, mp_status status)
{
    mp_error error = {.status = status, .sys_errno = status == MP_OK ? 0 : ENOMEM};
    if (reader && status != MP_OK) {
        size_t input;
        error = mp_reader_error(reader, &input);
        REQUIRE(error.status == status);
        REQUIRE(error.sys_errno != EIO || input == b->failing_input);
        REQUIRE(error.sys_errno != ENOSPC || input == SIZE_MAX);
        /* Carrying on is allowed, whatever comes of it. */
        blob rest = {0};
        mp_status again = transcribe(reader, &rest);
        REQUIRE(status != MP_NOMEM || again == MP_NOMEM);
        blob_free(&rest);
    }
    mp_reader_free(reader);
    return error;
}

static mp_error read_by_index(bench *b)
{
    mp_reader *reader;
    mp_status status = open_inputs(b, true, &reader);
    return close_reader(b, reader, status == MP_OK ? transcribe(reader, &b->text) : status);
}

static mp_error merge_with(bench *b, mp_codec codec)
{
    mp_reader *reader;
    mp_sink sink = blob_sink(&b->output);
    mp_status status = open_inputs(b, false, &reader);
    if (status == MP_OK)
        status = mp_merge(reader, &(mp_writer_options){.codec = codec}, &sink);
    return close_reader(b, reader, status);
}

static mp_error merge(bench *b)
{
    return merge_with(b, MP_CODEC_DEFAULT);
}

static mp_error repair_and_recode(bench *b)
{
    return merge_with(b, MP_CODEC_LZ4);
}

static mp_error write_stream(mp_writer *writer, mp_status status, uint64_t id, size_t events)
{
    if (status != MP_OK) {
        REQUIRE(!writer);
        return (mp_error){.status = status, .sys_errno = status == MP_IO ? errno : ENOMEM};
    }
    status = sample_stream(writer, id, events, NULL);
    if (status == MP_OK)
        status = mp_writer_finish(writer);
    mp_error error = mp_writer_error(writer);
    REQUIRE(error.status == status && mp_writer_flush(writer) == status);
    REQUIRE(status == MP_OK || mp_writer_finish(writer) == status);
    mp_writer_free(writer);
    return error;
}

static mp_error write_anew(bench *b)
{
    mp_writer_options options = {.allocator = metered_allocator(&b->heap), .record_events = 20000};
    mp_sink sink = blob_sink(&b->output);
    mp_writer *writer;
    mp_status status = mp_writer_new(&options, &sink, &writer);
    return write_stream(writer, status, 1, 25000);
}

static mp_error append(bench *b)
{
    mp_writer_options options = {.allocator = metered_allocator(&b->heap), .codec = MP_CODEC_ZLIB};
    mp_source source = blob_source(&b->inputs[1]);
    mp_sink sink = blob_sink(&b->output);
    mp_writer *writer;
    mp_status status = mp_writer_continue(&options, &source, &sink, &writer);
    return write_stream(writer, status, 50, 100);
}

/* Returns how many calls there were to fail. */
static uint64_t sweep_plan(job run, bench *b, fault_plan *plan, resource kind, const bench *good)
{
    static const int errors[] = {[ALLOCATIONS] = ENOMEM, [READS] = EIO, [WRITES] = ENOSPC};
    for (uint64_t attempt = 2;; attempt++) {
        b->output.size = b->text.size = 0;
        *plan = (fault_plan){.at = attempt / 2, .lasting = attempt % 2};
        mp_error error = run(b);
        REQUIRE(b->heap.held == 0);
        if (!plan->fired) {
            *plan = (fault_plan){0};
            MUST(error.status);
            REQUIRE(blob_equal(&b->output, &good->output) && blob_equal(&b->text, &good->text));
            return attempt / 2 - 1;
        }
        REQUIRE(error.status == (kind == ALLOCATIONS ? MP_NOMEM : MP_IO));
        REQUIRE(error.sys_errno == errors[kind]);
        REQUIRE(run == append || !b->output.size || verdict_of(&b->output).status == MP_TRUNCATED);
    }
}

static void empty(bench *b)
{
    for (size_t i = 0; i < INPUTS; i++)
        blob_free(&b->inputs[i]);
    blob_free(&b->output);
    blob_free(&b->text);
}

static uint64_t sweep(job run, resource kind)
{
    bench good = {0}, b = {0};
    fill(&good);
    fill(&b);
    MUST(run(&good).status);
    uint64_t calls = 0;
    for (; kind == READS && b.failing_input < INPUTS; b.failing_input++)
        calls += sweep_plan(run, &b, &b.inputs[b.failing_input].reads, kind, &good);
    if (kind != READS)
        calls =
            sweep_plan(run, &b, kind == WRITES ? &b.output.writes : &b.heap.faults, kind, &good);
    empty(&good);
    empty(&b);
    return calls;
}

START_TEST(every_failed_allocation_is_reported_and_leaks_nothing)
{
    const job jobs[] = {read_by_index, merge, repair_and_recode, write_anew, append};
    for (size_t i = 0; i < LENGTH(jobs); i++)
        ck_assert_uint_gt(sweep(jobs[i], ALLOCATIONS), 10);
}
END_TEST

START_TEST(every_failed_read_is_reported_with_its_input)
{
    const job jobs[] = {read_by_index, merge, repair_and_recode, append};
    for (size_t i = 0; i < LENGTH(jobs); i++)
        ck_assert_uint_gt(sweep(jobs[i], READS), 10);
}
END_TEST

START_TEST(every_failed_write_is_reported_and_leaves_no_seal)
{
    const job jobs[] = {merge, repair_and_recode, write_anew, append};
    for (size_t i = 0; i < LENGTH(jobs); i++)
        ck_assert_uint_gt(sweep(jobs[i], WRITES), 0);
}
END_TEST

SUITE("format faults", every_failed_allocation_is_reported_and_leaks_nothing,
      every_failed_read_is_reported_with_its_input,
      every_failed_write_is_reported_and_leaves_no_seal)
