#include "lib/import/job.h"

#include "lib/base/bytes.h"
#include "lib/base/hash.h"
#include "lib/base/secrets/mask.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static const char copy_again[] = "if this is a copy, copy it again";

void mp_job_fail(mp_import_job *job, mp_status status, const char *advice, const char *format, ...)
{
    if (job->status != MP_OK)
        return;
    job->status = status;
    job->report->advice = advice;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(job->report->cause, sizeof job->report->cause, format, arguments);
    va_end(arguments);
}

void mp_job_damaged(mp_import_job *job, const char *what)
{
    if (!job->input.ended)
        mp_job_fail(job, MP_CORRUPT, copy_again,
                    "it is damaged: %s at offset %" PRIu64 " makes its last %" PRIu64
                    " bytes unreadable",
                    what, job->record, job->input.size - job->record);
}

bool mp_job_allocated(mp_import_job *job, bool success)
{
    if (!success)
        job->status = MP_NOMEM;
    return success;
}

static void check_writer(mp_import_job *job, mp_status status)
{
    if (status == MP_OK || job->status != MP_OK)
        return;
    job->status = status;
    job->report->sys_errno = mp_writer_error(job->writer).sys_errno;
}

void mp_job_begin(mp_import_job *job, mp_stream_header header, char *command)
{
    MP_VECTOR(const char *) words = {0};
    /* A space may have parted arguments or the words of a script, so both readings are masked. */
    mp_mask_secrets_in_line(command);
    mp_secret_masker masker = {0};
    for (char *rest, *word = strtok_r(command, " ", &rest); word;
         word = strtok_r(NULL, " ", &rest)) {
        mp_mask_secrets(&masker, word);
        mp_job_allocated(job, MP_PUSH(job->allocator, words, word));
    }
    header.id = job->id;
    header.origin = job->start = job->time = header.start;
    header.tick = MP_JOB_MILLISECOND;
    header.flags |= MP_STREAM_COARSE_TIME;
    header.source = job->report->source;
    header.arguments = words.items;
    header.argument_count = words.count;
    if (job->status == MP_OK)
        check_writer(job, mp_writer_begin_stream(job->writer, &header));
    job->begun = job->status == MP_OK;
    MP_CLEAR(job->allocator, words);
}

/* Gives the key its id. True if that is new, and so needs a definition. */
static bool is_new(mp_import_job *job, mp_map *ids, uint64_t key, uint32_t *id)
{
    *id = 0;
    if (job->status != MP_OK)
        return false;
    size_t known = mp_map_find(ids, key);
    if (known != MP_NOWHERE) {
        *id = (uint32_t)known;
        return false;
    }
    if (ids->count >= UINT32_MAX - 1)
        mp_job_fail(job, MP_LIMIT, NULL, "it has over four billion names or stacks");
    else if (mp_job_allocated(job, mp_map_add(job->allocator, ids, key, ids->count + 1)))
        *id = (uint32_t)ids->count;
    return *id != 0;
}

/* Names and frames are known by their hashes alone. A collision would cost a name, not a total. */
uint32_t mp_job_string(mp_import_job *job, const char *text)
{
    uint32_t id = 0;
    if (*text && is_new(job, &job->strings, mp_hash(text, strlen(text)), &id))
        check_writer(job, mp_writer_string(job->writer, id, text));
    return id;
}

uint32_t mp_job_module(mp_import_job *job, const mp_module *module)
{
    uint32_t id;
    uint64_t key = mp_digest_next(mp_hash(module->path, strlen(module->path)), module->bias);
    key = mp_digest_next(key, mp_hash(module->build_id, module->build_id_size));
    if (is_new(job, &job->modules, key, &id))
        check_writer(job, mp_writer_module(job->writer, id, module));
    return id;
}

uint32_t mp_job_frame(mp_import_job *job, mp_frame frame)
{
    const uint64_t parts[] = {frame.kind,     frame.module, frame.address,
                              frame.function, frame.file,   frame.line};
    uint32_t id;
    if (is_new(job, &job->frames, mp_hash(parts, sizeof parts), &id))
        check_writer(job, mp_writer_frame(job->writer, id, &frame));
    return id;
}

uint32_t mp_job_stack(mp_import_job *job, uint32_t parent, uint32_t frame)
{
    uint32_t id;
    if (is_new(job, &job->stacks, (uint64_t)parent << 32 | frame, &id))
        check_writer(job, mp_writer_stack(job->writer, id, parent, frame));
    return id;
}

void mp_job_advance(mp_import_job *job, uint64_t milliseconds)
{
    if (milliseconds > (MP_MAX_TIME - job->start) / MP_JOB_MILLISECOND)
        mp_job_damaged(job, "an impossible time");
    else if (mp_job_sound(job))
        job->time = MP_HIGHER(job->time, job->start + milliseconds * MP_JOB_MILLISECOND);
}

static void write_events(mp_import_job *job)
{
    check_writer(job, mp_writer_events(job->writer, job->events, job->waiting));
    job->waiting = 0;
}

void mp_job_event(mp_import_job *job, mp_event event)
{
    if (job->status != MP_OK)
        return;
    event.time = job->time;
    job->events[job->waiting++] = event;
    job->report->events++;
    if (job->waiting == sizeof job->events / sizeof *job->events)
        write_events(job);
}

void mp_job_note(mp_import_job *job, const char *text)
{
    mp_job_event(job, (mp_event){.type = MP_EVENT_NOTE,
                                 .kind = MP_NOTE_REMARK,
                                 .text = mp_job_string(job, text)});
}

static void explain_cut(mp_import_job *job)
{
    uint64_t torn = job->input.size - job->record;
    if (!job->begun)
        mp_job_fail(job, MP_TRUNCATED, copy_again, "it ends inside its header");
    else if (torn)
        mp_job_fail(job, MP_TRUNCATED, copy_again,
                    "it is cut at offset %" PRIu64 ", %" PRIu64 " byte%s into a record",
                    job->input.size, torn, torn == 1 ? "" : "s");
    else
        mp_job_fail(job, MP_TRUNCATED, copy_again, "it is cut at offset %" PRIu64, job->input.size);
}

void mp_job_end(mp_import_job *job, bool whole, const char *loss)
{
    mp_import_report *report = job->report;
    if (job->input.sys_errno) {
        job->status = MP_IO;
        report->sys_errno = job->input.sys_errno;
    } else if (job->options->damaged_wrapper) {
        mp_job_fail(job, MP_CORRUPT, copy_again,
                    "its compression is damaged, so events before offset %" PRIu64
                    " may be wrong, and any later ones are lost",
                    job->record);
    } else if (!whole) {
        explain_cut(job);
    }
    mp_status verdict = job->status;
    if (!job->begun || (verdict != MP_OK && verdict != MP_TRUNCATED && verdict != MP_CORRUPT))
        return;

    job->status = MP_OK;
    if (verdict != MP_OK) {
        size_t length = strlen(report->cause);
        if (loss)
            snprintf(report->cause + length, sizeof report->cause - length, ", and %s", loss);
        snprintf(job->text, sizeof job->text, "The imported file is incomplete: %s.",
                 report->cause);
        mp_job_note(job, job->text);
    }
    write_events(job);
    mp_ending ending = {.reason = verdict == MP_OK ? MP_END_STOP : MP_END_CUT, .time = job->time};
    check_writer(job, mp_writer_end_stream(job->writer, &ending));
    check_writer(job, mp_writer_finish(job->writer));
    report->duration = job->time - job->start;
    report->written = job->status == MP_OK;
    if (report->written)
        job->status = verdict;
}
