/* The importers' use of memory, and their answer to failing input and output. */
#include "lib/import/import.h"

#include "tests/support/reading.h"
#include "tests/support/suite.h"

#include <errno.h>

#define APPEND(file, bytes) blob_append(file, bytes, sizeof(bytes) - 1)

static blob heaptrack_file(unsigned pairs)
{
    blob file = {0};
    APPEND(&file, "v 10400 3\nX app\nI 1000 1\ns 4 main\ni 1000 1 1\nt 1 0\na 10 1\n");
    for (unsigned i = 0; i < pairs; i++)
        APPEND(&file, "+ 0\n- 0\n");
    APPEND(&file, "# ips: 1\n");
    return file;
}

/* In version 11. Each pair has a call of its own, and an address that was not used before. */
static blob memray_file(unsigned pairs)
{
    static const uint8_t other_header_fields[57];
    blob file = {0};
    APPEND(&file, "memray\0\x0b\0\0\0");
    blob_append(&file, other_header_fields, sizeof other_header_fields);
    APPEND(&file, "\x03\x02main\0app.py\0\x02");
    for (unsigned i = 0; i < pairs; i++)
        APPEND(&file, "\x04\x00\x11\x20\x10\x21\x00\x09");
    APPEND(&file, "\x10");
    return file;
}

typedef blob maker(unsigned pairs);

static mp_status import(blob *input, metered_heap *heap, blob *output, mp_import_report *report)
{
    mp_source source = blob_source(input);
    mp_sink sink = blob_sink(output);
    mp_status status = mp_import(
        &source, &(mp_import_options){.allocator = metered_allocator(heap)}, &sink, report);
    REQUIRE(heap->held == 0);
    return status;
}

static size_t peak_memory(blob input, uint64_t events)
{
    blob output = {0};
    metered_heap heap = {0};
    mp_import_report report;
    MUST(import(&input, &heap, &output, &report));
    REQUIRE(report.events == events);
    blob_free(&input);
    blob_free(&output);
    return heap.peak;
}

static void compare_peaks(maker *make)
{
    size_t few = peak_memory(make(100000), 200000);
    /* One bit for each further event leaves room for the writer's buffers to fill. */
    ck_assert_uint_le(peak_memory(make(500000), 1000000), few + 800000 / 8);
}

START_TEST(memory_does_not_follow_events)
{
    compare_peaks(heaptrack_file);
    compare_peaks(memray_file);
}
END_TEST

static void fail_each_call(maker *make)
{
    blob input = make(3), output = {0};
    metered_heap heap = {0};
    const struct {
        fault_plan *plan;
        mp_status status;
        int sys_errno;
    } faults[] = {
        {&input.reads, MP_IO, EIO}, {&output.writes, MP_IO, ENOSPC}, {&heap.faults, MP_NOMEM, 0}};
    for (size_t i = 0; i < LENGTH(faults); i++) {
        for (uint64_t at = 1;; at++) {
            *faults[i].plan = (fault_plan){.at = at};
            mp_import_report report;
            mp_status status = import(&input, &heap, &output, &report);
            if (!faults[i].plan->fired) {
                REQUIRE(status == MP_OK && at > 1);
                break;
            }
            REQUIRE(status == faults[i].status && !report.written);
            REQUIRE(status != MP_IO || report.sys_errno == faults[i].sys_errno);
        }
        *faults[i].plan = (fault_plan){0};
    }
    blob_free(&input);
    blob_free(&output);
}

START_TEST(every_failing_call_fails_the_import)
{
    fail_each_call(heaptrack_file);
    fail_each_call(memray_file);
}
END_TEST

static void cut_at_each_length(maker *make)
{
    blob input = make(3);
    const size_t whole = input.size;
    uint64_t events = 0;
    for (input.size = 10; input.size < whole; input.size++) {
        blob output = {0};
        mp_import_report report;
        REQUIRE(import(&input, &(metered_heap){0}, &output, &report) == MP_TRUNCATED);
        REQUIRE(report.events >= events);
        events = report.events;
        REQUIRE(!report.written || verdict_of(&output).status == MP_OK);
        blob_free(&output);
    }
    ck_assert_uint_eq(events, 7); /* three pairs, and the note on the cut */
    blob_free(&input);
}

START_TEST(no_cut_passes_as_whole_or_as_damage)
{
    cut_at_each_length(heaptrack_file);
    cut_at_each_length(memray_file);
}
END_TEST

SUITE("import", memory_does_not_follow_events, every_failing_call_fails_the_import,
      no_cut_passes_as_whole_or_as_damage)
