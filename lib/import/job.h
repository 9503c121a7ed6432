/* One pass over an input: what the parsers read from, and the stream that they build.
 *
 * The first failure sticks, unless memory then runs out. After it the calls here do nothing, and
 * give the id 0. */
#ifndef MP_IMPORT_JOB_H
#define MP_IMPORT_JOB_H

#include "lib/base/map.h"
#include "lib/base/vector.h"
#include "lib/import/input.h"
#include "libfmt/rules.h"

#include <mp/writer.h>

enum { MP_JOB_MILLISECOND = 1000000 };

typedef struct {
    const mp_import_options *options;
    const mp_allocator *allocator;
    mp_import_report *report;
    mp_status status;
    uint64_t record; /* the offset of the record being read */
    mp_import_input input;
    mp_input_text text; /* for the parser's use */

    mp_writer *writer;
    uint64_t id, start, time;
    bool begun;
    mp_map strings, modules, frames, stacks;
    size_t waiting;
    mp_event events[256];
} mp_import_job;

void mp_job_fail(mp_import_job *job, mp_status status, const char *advice, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Blames the record being read, unless the input ended in it. `what` is a noun phrase. */
void mp_job_damaged(mp_import_job *job, const char *what);

/* Passes on whether an allocation succeeded, and fails the job if not. */
bool mp_job_allocated(mp_import_job *job, bool success);

/* Whether all that was read so far may be acted on. */
static inline bool mp_job_sound(const mp_import_job *job)
{
    return job->status == MP_OK && !job->input.ended;
}

/* Notes where the next record starts. False if there is none, or the job has stopped. */
static inline bool mp_job_next_record(mp_import_job *job)
{
    if (!mp_job_sound(job))
        return false;
    job->record = mp_input_offset(&job->input);
    return mp_input_has_more(&job->input);
}

/* Begins the stream. Both tools join the command's words with spaces; this takes them apart. */
void mp_job_begin(mp_import_job *job, mp_stream_header header, char *command);

/* Each gives the same id for the same definition. */
uint32_t mp_job_string(mp_import_job *job, const char *text);
uint32_t mp_job_module(mp_import_job *job, const mp_module *module);
uint32_t mp_job_frame(mp_import_job *job, mp_frame frame);
uint32_t mp_job_stack(mp_import_job *job, uint32_t parent, uint32_t frame);

/* Sets the time of later events, in milliseconds since the start. It never steps back. */
void mp_job_advance(mp_import_job *job, uint64_t milliseconds);
void mp_job_event(mp_import_job *job, mp_event event);
void mp_job_note(mp_import_job *job, const char *text);

/* Ends the stream and the capture. `whole`: the input's own end was read. `loss` is a phrase on
 * how much is missing if it was not, or NULL if the input does not tell. */
void mp_job_end(mp_import_job *job, bool whole, const char *loss);

#endif
