/* Any capture replays into the views and formats, and its excerpts are valid. */
#include "lib/edit/excerpt.h"
#include "lib/heap/heap_check.h"
#include "lib/report/formats/formats.h"
#include "lib/report/views/views.h"
#include "tests/support/forge.h"
#include "tests/support/reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const views[] = {"summary",       "peak",     "leaks",    "live", "allocations",
                                    "temporary",     "timeline", "growth",   "tree", "resident",
                                    "fragmentation", "diff",     "lifetimes"};
static const char *const formats[] = {"text", "json", "csv", "folded"};
enum { VIEW_STRIDE = 3 }; /* an input gets only some views, so that more inputs are tried */

/* A later version's event is the one thing in a capture that may stop a replay. */
static bool succeeded(mp_status status)
{
    REQUIRE(status == MP_OK || status == MP_UNSUPPORTED);
    return status == MP_OK;
}

static void report_on(mp_subject subject, unsigned choice)
{
    FILE *out = fopen("/dev/null", "w");
    mp_query query = {.subjects = {subject},
                      .subject_count = 1,
                      .memory = choice % 5 % MP_MEMORY_KINDS,
                      .by = choice % 7 % MP_GROUPINGS,
                      .inverted = choice & 1,
                      .top = choice % 3,
                      .threshold = choice & 2 ? 0.1 : 0};
    /* No file of this machine is opened for a module that the input names. */
    REQUIRE(out && mp_names_new(&(mp_names_options){.resolver.sysroot = "/dev/null"},
                                &query.names) == MP_OK);
    for (size_t i = choice % VIEW_STRIDE; i < LENGTH(views); i += VIEW_STRIDE) {
        const mp_view *view = mp_view_named(views[i]);
        query.measure = i + 1 == LENGTH(views) ? MP_MEASURE_LIVE : view->measure;
        bool may_add = query.memory == MP_MEMORY_HEAP && query.measure != MP_MEASURE_TEMPORARY;
        query.unseen = may_add ? MP_UNSEEN_ADDED - choice % 4 / 3 : MP_UNSEEN_IGNORED;
        mp_report report;
        mp_style style = {.width = 20 + choice % 80, .unicode = true, .whole_stacks = choice & 4};
        if (succeeded(mp_view_report(view, &query, &report)))
            for (size_t format = 0; format < LENGTH(formats); format++)
                REQUIRE(mp_format_named(formats[format])->write(out, &report, &style));
        mp_report_free(&report);
    }
    mp_names_free(query.names);
    fclose(out);
}

static void cut(mp_reader *reader, uint64_t from, uint64_t to)
{
    blob file = {0};
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    size_t streams;
    MUST(mp_writer_new(NULL, &sink, &writer));
    if (succeeded(
            mp_excerpt(reader, &(mp_excerpt_range){.from = from, .to = to}, writer, &streams))) {
        MUST(mp_writer_finish(writer));
        MUST(verdict_of(&file).status);
    }
    mp_writer_free(writer);
    blob_free(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    blob file = blob_of(data, size);
    forge_rehash(&file);
    mp_reader *reader = read_blobs(&file, 1, READ_LAZILY);
    size_t streams = mp_reader_stream_count(reader);
    const mp_stream *last = streams ? mp_reader_stream(reader, streams - 1) : &(mp_stream){0};
    uint64_t middle = last->first_time / 2 + last->ending.time / 2, end = last->ending.time + 1;
    bool ranged = size % 11 < 5;
    mp_heap_findings findings;
    if (succeeded(mp_heap_check(reader, &findings))) {
        const mp_subject subject = {.reader = reader,
                                    .from = ranged ? middle : 0,
                                    .to = ranged ? end : UINT64_MAX,
                                    .at = {middle, end - 1},
                                    .at_count = 2};
        report_on(subject, (unsigned)size);
        cut(reader, middle, ranged ? end - 1 : UINT64_MAX);
    }
    mp_reader_free(reader);
    blob_free(&file);
    return 0;
}
