/* memray's header, and the course of a conversion. */
#include "lib/import/memray/memray.h"

#include "lib/import/memray/state.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAGIC_SIZE = 7, OLDEST_VERSION = 11, NEWEST_VERSION = 13 };
enum { EVERY_CALL, AGGREGATED };

static void read_version(mp_memray *in)
{
    mp_input_fixed(in->input, MAGIC_SIZE);
    /* The version's own zeros may be the last bytes of the file. */
    in->version = (uint32_t)mp_input_fixed(in->input, 4);
    snprintf(in->job->report->source, sizeof in->job->report->source,
             "memray (format version %" PRIu32 ")", in->version);
    if (in->version && (in->version < OLDEST_VERSION || in->version > NEWEST_VERSION))
        mp_job_fail(in->job, MP_UNSUPPORTED, "read it with the memray that wrote it",
                    "it is in memray's format version %" PRIu32
                    ", and only %d to %d (memray 1.12 to 1.20) can be imported",
                    in->version, OLDEST_VERSION, NEWEST_VERSION);
    else if (!in->version)
        mp_job_damaged(in->job, "a header without a version");
}

static void read_layout(mp_memray *in)
{
    uint8_t layout = mp_input_byte(in->input);
    if (layout == AGGREGATED)
        mp_job_fail(in->job, MP_UNSUPPORTED, "capture again without --aggregate, or with mprun",
                    "it is an aggregated memray file, which holds totals but no events");
    else if (layout != EVERY_CALL)
        mp_job_damaged(in->job, "a header of an unknown layout");
}

/* memray writes the header again when it stops. Until then it promises no calls. */
static uint64_t read_totals(mp_memray *in)
{
    in->calls_promised = mp_input_fixed(in->input, 8);
    mp_input_fixed(in->input, 8); /* frames */
    uint64_t start = mp_input_fixed(in->input, 8), end = mp_input_fixed(in->input, 8);
    if (mp_job_sound(in->job) && MP_HIGHER(start, end) > MP_MAX_TIME / MP_JOB_MILLISECOND)
        mp_job_fail(in->job, MP_UNSUPPORTED, "read it with memray where it was made",
                    "its header is damaged, or memray wrote it in a 32-bit process");
    in->duration = end > start ? end - start : 0;
    return start * MP_JOB_MILLISECOND;
}

/* The standard library's path, then two lists of paths that each end in an empty one. */
static void skip_search_paths(mp_memray *in)
{
    mp_input_until(in->input, 0, in->job->text);
    for (int lists = 0; lists < 2; lists += !in->job->text[0])
        mp_input_until(in->input, 0, in->job->text);
}

static void read_header(mp_memray *in, mp_input_text command)
{
    mp_stream_header header = {.flags = MP_STREAM_PYTHON_STACKS | MP_STREAM_LATE_START};
    read_version(in);
    if (in->version >= 12)
        in->python_minor = mp_input_fixed(in->input, 4) >> 16 & 0xff;
    in->has_native_stacks = mp_input_byte(in->input);
    header.flags |= in->has_native_stacks ? MP_STREAM_NATIVE_STACKS : 0;
    read_layout(in);
    header.start = read_totals(in);
    mp_input_until(in->input, 0, command);
    header.pid = (uint32_t)mp_input_fixed(in->input, 4);
    uint64_t main_thread = mp_input_fixed(in->input, 8);
    in->launcher.start_depth = mp_input_fixed(in->input, 8);
    mp_input_byte(in->input); /* which allocator Python used */
    header.flags |= mp_input_byte(in->input) ? MP_STREAM_PYTHON_OBJECTS : 0;
    if (in->version >= 12)
        mp_input_byte(in->input); /* whether objects' lives are recorded */
    if (in->version >= 13)
        skip_search_paths(in);
    if (!mp_job_sound(in->job))
        return;
    in->job->report->has_own_start = true;
    mp_job_begin(in->job, header, command);
    mp_memray_switch_thread(in, main_thread);
}

/* Workers leave by os._exit, so memray never closes their files. It writes through a mapping, so
 * nothing is lost, and the zeros that it had reserved show that no copy was cut short. The launched
 * process does close its file, unless it was killed or still runs. */
static bool was_left_open(const mp_memray *in)
{
    enum { MOST_ZEROS_IN_A_RECORD = 8 };
    return !in->whole && !in->calls_promised && !in->launcher.began_capture &&
           in->input->source->size - in->input->size > MOST_ZEROS_IN_A_RECORD;
}

static void finish(mp_memray *in)
{
    char loss[MP_IMPORT_TEXT_SIZE] = "";
    if (in->whole)
        mp_job_advance(in->job, in->duration);
    else if (in->calls_promised > in->calls_read)
        snprintf(loss, sizeof loss, "%" PRIu64 " of its %" PRIu64 " allocations and frees are lost",
                 in->calls_promised - in->calls_read, in->calls_promised);
    bool left_open = in->job->begun && was_left_open(in);
    mp_job_end(in->job, in->whole || left_open, *loss ? loss : NULL);
    in->job->report->left_open = left_open && in->job->status == MP_OK;
}

static void release(mp_memray *in)
{
    const mp_allocator *allocator = in->job->allocator;
    for (size_t i = 0; i < in->threads.count; i++)
        MP_CLEAR(allocator, in->threads.items[i].calls);
    MP_CLEAR(allocator, in->threads);
    mp_map_clear(allocator, &in->thread_places);
    mp_map_clear(allocator, &in->frames);
    MP_CLEAR(allocator, in->codes);
    mp_map_clear(allocator, &in->code_places);
    MP_CLEAR(allocator, in->line_tables);
    mp_memray_forget_modules(in);
    MP_CLEAR(allocator, in->native.nodes);
}

void mp_import_memray(mp_import_job *job)
{
    mp_memray in = {.job = job, .input = &job->input};
    char *command = mp_zeroed(job->allocator, sizeof(mp_input_text));
    if (mp_job_allocated(job, command))
        read_header(&in, command);
    mp_release(job->allocator, command);
    while (mp_job_next_record(job)) {
        if (in.whole)
            mp_job_damaged(job, "an early end mark");
        else if (in.version == 11)
            mp_memray_read_version_11(&in);
        else
            mp_memray_read_version_12(&in);
    }
    finish(&in);
    release(&in);
}
