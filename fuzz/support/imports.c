#include "fuzz/support/imports.h"

#include "lib/base/hash.h"
#include "lib/import/import.h"
#include "tests/support/reading.h"

#include <string.h>

static bool identify(void *context, mp_module *module, const mp_import_segment *segments,
                     size_t count)
{
    (void)context;
    return segments[count - 1].size != module->bias;
}

static mp_status name_function(void *context, const mp_module *module, uint64_t address,
                               const char **function)
{
    (void)context;
    *function = address & 1 ? module->path : "_PyEval_EvalFrameDefault";
    return MP_OK;
}

static mp_status import(blob *input, metered_heap *heap, blob *output, mp_import_report *report)
{
    mp_import_options options = {
        .allocator = metered_allocator(heap), .identify = identify, .name_function = name_function};
    mp_source source = blob_source(input);
    mp_sink sink = blob_sink(output);
    mp_status status = mp_import(&source, &options, &sink, report);
    REQUIRE(heap->held == 0);
    return status;
}

static void check_capture(blob *output, mp_status status, const mp_import_report *report)
{
    mp_reader *reader = read_blobs(output, 1, READ_VERIFIED);
    MUST(mp_reader_input(reader, 0)->verdict.status);
    REQUIRE(mp_reader_input(reader, 0)->events == report->events);
    REQUIRE((mp_reader_stream(reader, 0)->ending.reason == MP_END_CUT) == (status != MP_OK));
    mp_reader_free(reader);
}

void fuzz_import(const char *magic, const uint8_t *data, size_t size)
{
    if (size < strlen(magic) || memcmp(data, magic, strlen(magic)) != 0)
        return;
    blob input = blob_of(data, size), output = {0};
    metered_heap heap = {0};
    mp_import_report report;
    mp_status status = import(&input, &heap, &output, &report);
    REQUIRE(status != MP_MISUSE && status != MP_IO && status != MP_NOMEM);
    REQUIRE(status == MP_OK ? report.written : status == MP_NOT_CAPTURE || *report.cause);
    if (report.written)
        check_capture(&output, status, &report);
    else
        REQUIRE(output.size == 0);

    heap = (metered_heap){.faults.at = 1 + mp_hash(data, size) % heap.faults.calls};
    mp_status starved = import(&input, &heap, &output, &report);
    REQUIRE(!report.written && (starved == MP_NOMEM || starved == status));
    blob_free(&input);
    blob_free(&output);
}
