/* Chooses the parser, and runs it twice: first for the stream's id, then for the output. */
#include "lib/import/import.h"

#include "lib/base/hash.h"
#include "lib/import/heaptrack.h"
#include "lib/import/memray/memray.h"
#include "libfmt/recognise.h"

#include <errno.h>

enum { MAGIC_MAX = 32 };

static void parse(mp_import_job *job)
{
    mp_import_input *input = &job->input;
    /* Further on, a name in the file could pass for another format's mark. */
    mp_foreign format = mp_recognise_foreign(input->block, MP_LOWER(input->filled, MAGIC_MAX));
    if (input->sys_errno)
        mp_job_end(job, false, NULL);
    else if (format == MP_FOREIGN_MEMRAY)
        mp_import_memray(job);
    else if (format == MP_FOREIGN_HEAPTRACK)
        mp_import_heaptrack(job);
    else
        job->status = MP_NOT_CAPTURE;
}

/* Takes the stream's id, and gives a hash of the input in its place. */
static mp_status convert(const mp_source *input, const mp_import_options *options,
                         const mp_writer_options *writing, const mp_sink *sink, uint64_t *id,
                         mp_import_report *report)
{
    *report = (mp_import_report){0};
    const mp_allocator *allocator = &options->allocator;
    mp_import_job *job = mp_zeroed(allocator, sizeof *job);
    if (!job)
        return MP_NOMEM;
    job->options = options;
    job->allocator = allocator;
    job->report = report;
    job->id = *id;
    mp_input_open(&job->input, input, options);
    job->status = mp_writer_new(writing, sink, &job->writer);
    if (job->status == MP_OK)
        parse(job);

    mp_status status = job->status;
    *id = job->input.digest;
    mp_writer_free(job->writer);
    mp_map_clear(allocator, &job->strings);
    mp_map_clear(allocator, &job->modules);
    mp_map_clear(allocator, &job->frames);
    mp_map_clear(allocator, &job->stacks);
    mp_release(allocator, job);
    return status;
}

static int add_to_digest(void *context, const void *data, size_t size)
{
    uint64_t *digest = context;
    *digest = mp_digest_next(*digest, mp_hash(data, size));
    return 0;
}

/* A merge takes streams with one id for copies. So the id covers the result as well as the input:
 * another start, other symbols or another release may make other records of the same bytes. */
mp_status mp_import(const mp_source *input, const mp_import_options *options, const mp_sink *sink,
                    mp_import_report *report)
{
    mp_writer_options writing = {
        .allocator = options->allocator, .codec = MP_CODEC_NONE, .writer = "import"};
    uint64_t result = 0, content = 1;
    mp_status status =
        convert(input, options, &writing, &(mp_sink){add_to_digest, &result}, &content, report);
    if (!report->written)
        return status;

    uint64_t id = mp_digest_next(result, content) | 1;
    writing = (mp_writer_options){
        .allocator = options->allocator, .writer = options->writer, .parity = options->parity};
    status = convert(input, options, &writing, sink, &id, report);
    if (!report->written || id == content)
        return status;
    *report = (mp_import_report){.sys_errno = ESTALE};
    return MP_IO;
}
