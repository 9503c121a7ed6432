/* A reader's life, and its inputs. */
#include "libfmt/memory_file.h"
#include "libfmt/read/ahead.h"
#include "libfmt/read/audit.h"
#include "libfmt/read/auditor.h"
#include "libfmt/read/healing.h"
#include "libfmt/read/streams.h"
#include "libfmt/read/symbol_store.h"
#include "libfmt/read/tables.h"
#include "libfmt/read/timeline.h"

#include <errno.h>

mp_status mp_reader_new(const mp_reader_options *options, mp_reader **reader)
{
    mp_reader_options chosen = options ? *options : (mp_reader_options){0};
    *reader = NULL;
    if (!mp_is_unused(chosen.reserved))
        return MP_MISUSE;
    mp_reader *fresh = *reader = mp_zeroed(&chosen.allocator, sizeof *fresh);
    if (!fresh)
        return MP_NOMEM;
    fresh->options = chosen;
    fresh->allocator = fresh->files.allocator = &fresh->options.allocator;
    fresh->error_input = SIZE_MAX;
    fresh->check_on_add = chosen.use_index ? MP_CHECK_INDEX : MP_CHECK_HASHES;
    fresh->to = UINT64_MAX;
    fresh->checked_events.only_checks = true;
    return MP_OK;
}

void mp_reader_free(mp_reader *reader)
{
    if (!reader)
        return;
    const mp_allocator allocator = reader->options.allocator;
    mp_ahead_stop(reader);
    mp_timeline_reset(reader);
    mp_symbol_store_free(reader);
    for (size_t i = 0; i < reader->streams.count; i++) {
        mp_catalog_entry *stream = reader->streams.items[i];
        mp_tables_unload(reader, stream);
        mp_release(&allocator, stream->extents.items);
        mp_release(&allocator, stream->claims.items);
    }
    for (size_t i = 0; i < reader->inputs.count; i++) {
        mp_input *input = reader->inputs.items[i];
        mp_release(&allocator, input->streams.items);
        mp_release(&allocator, input->file_records.items);
        mp_release(&allocator, input->stored_losses.items);
        mp_release(&allocator, input->found_losses.items);
        mp_release(&allocator, input->landmarks.items);
        mp_patch_free(input->healing.patch);
    }
    mp_file_pool_close(&reader->files);
    mp_release(&allocator, reader->inputs.items);
    mp_release(&allocator, reader->streams.items);
    mp_release(&allocator, reader->ranked.items);
    mp_release(&allocator, reader->window.bytes.items);
    mp_release(&allocator, reader->scratch.items);
    mp_map_clear(&allocator, &reader->stream_of_id);
    mp_events_clear(&allocator, &reader->checked_events);
    mp_decompressor_clear(&allocator, &reader->decompressor);
    mp_arena_clear(&allocator, &reader->arena);
    mp_release(&allocator, reader);
}

mp_error mp_reader_error(const mp_reader *reader, size_t *input)
{
    if (input)
        *input = reader->error_input;
    return reader->error;
}

/* NULL after a failure. */
static mp_input *append_input(mp_reader *reader, const char *name)
{
    name = name ? name : "";
    mp_input *input = mp_arena_take(reader->allocator, &reader->arena, sizeof *input);
    const char *copy = mp_arena_text(reader->allocator, &reader->arena, name, strlen(name));
    if (reader->exhausted || !input || !copy ||
        !MP_PUSH(reader->allocator, reader->inputs, input)) {
        mp_fail_memory(reader);
        return NULL;
    }
    *input = (mp_input){.report.name = copy,
                        .index = reader->inputs.count - 1,
                        .stops_at_damage = reader->stop_at_damage};
    return input;
}

static mp_input *new_input(mp_reader *reader, const char *name)
{
    if (!reader->started || reader->exhausted)
        return append_input(reader, name);
    mp_fail_misuse(reader);
    return NULL;
}

static mp_status audit_opened(mp_reader *reader, mp_input *input, int open_error)
{
    if (open_error) {
        mp_fail_errno(reader, input, open_error, 0);
        input->file.size = 0;
        input->evidence.wrapper = input->file.wrapper;
        input->report.verdict = input->report.after_healing = reader->error;
        return reader->error.status;
    }
    mp_progress_begin(reader, input->file.size);
    return mp_audit_input(reader, input,
                          input->stops_at_damage ? MP_CHECK_ALL : reader->check_on_add);
}

static mp_status open_by_name(mp_reader *reader, mp_input *input)
{
    return audit_opened(reader, input,
                        mp_file_open_path(&reader->files, &input->file, input->report.name));
}

mp_status mp_reader_add_path(mp_reader *reader, const char *path)
{
    mp_input *input = new_input(reader, path);
    return input ? open_by_name(reader, input) : reader->error.status;
}

mp_status mp_reader_add_fd(mp_reader *reader, int fd, const char *name)
{
    mp_input *input = new_input(reader, name);
    if (!input)
        return reader->error.status;
    return audit_opened(reader, input, mp_file_open_fd(&reader->files, &input->file, fd));
}

mp_status mp_reader_add_source(mp_reader *reader, const mp_source *source, const char *name)
{
    if (!source->read)
        return mp_fail_misuse(reader);
    mp_input *input = new_input(reader, name);
    if (!input)
        return reader->error.status;
    return audit_opened(reader, input, mp_file_open_source(&reader->files, &input->file, source));
}

mp_status mp_reader_add_records(mp_reader *reader, const void *records, size_t size,
                                const char *name)
{
    mp_input *input = new_input(reader, name);
    if (!input)
        return reader->error.status;
    input->bare_records = true;
    input->file = (mp_file){.source = mp_memory_source(records, size), .size = size};
    return audit_opened(reader, input, 0);
}

void mp_reader_check_on_add(mp_reader *reader, mp_check check)
{
    reader->check_on_add = check;
}

void mp_reader_use_threads(mp_reader *reader, unsigned threads)
{
    reader->threads = threads;
}

void mp_reader_never_heal(mp_reader *reader)
{
    reader->never_heals = true;
}

void mp_reader_stop_at_damage(mp_reader *reader, bool stop)
{
    reader->stop_at_damage = stop;
}

size_t mp_reader_input_count(const mp_reader *reader)
{
    return reader->inputs.count;
}

const mp_input_report *mp_reader_input(const mp_reader *reader, size_t index)
{
    return index < reader->inputs.count ? &reader->inputs.items[index]->report : NULL;
}

const mp_evidence *mp_reader_evidence(const mp_reader *reader, size_t input)
{
    return input < reader->inputs.count ? &reader->inputs.items[input]->evidence : NULL;
}

mp_status mp_reader_read_bytes(mp_reader *reader, size_t input, void *buffer, size_t size,
                               uint64_t offset)
{
    if (input >= reader->inputs.count)
        return mp_fail_misuse(reader);
    const mp_input *chosen = reader->inputs.items[input];
    int error = mp_file_read(&reader->files, mp_healing_stored_file(chosen), buffer, size, offset);
    return error ? mp_fail_errno(reader, chosen, error, offset) : MP_OK;
}

/* An input that turns out to be unsupported says so in its report, and is no failure here. */
static mp_status rank(mp_reader *reader, bool anew)
{
    mp_status status;
    do
        status = mp_streams_rank(reader, anew);
    while (status == MP_UNSUPPORTED || status == MP_LIMIT || status == MP_NOT_CAPTURE);
    return status;
}

mp_status mp_reader_start(mp_reader *reader)
{
    if (reader->exhausted)
        return mp_fail_memory(reader);
    if (reader->started)
        return mp_fail_misuse(reader);
    mp_progress_begin(reader, 0);
    mp_status status = mp_audit_heal_copies(reader);
    if (status == MP_OK)
        status = rank(reader, true);
    reader->started = status == MP_OK;
    return status;
}

mp_status mp_reader_check(mp_reader *reader, mp_check check)
{
    mp_status status = mp_require_started(reader);
    if (status != MP_OK)
        return status;
    mp_progress_begin(reader, mp_total_size(reader));
    for (size_t i = 0; status == MP_OK && i < reader->inputs.count; i++) {
        mp_input *input = reader->inputs.items[i];
        /* An input that a header made unsupported may have an earlier reason in its events. */
        mp_status verdict = input->report.verdict.status;
        if (input->check >= check || verdict == MP_NOT_CAPTURE || verdict == MP_IO)
            continue;
        status = mp_audit_input(reader, input, check);
        if (status != MP_IO && status != MP_NOMEM)
            status = MP_OK;
    }
    if (status != MP_OK || !reader->ranks_are_stale)
        return status;
    mp_timeline_reset(reader);
    return rank(reader, true);
}

mp_status mp_reader_verify(mp_reader *reader)
{
    return mp_reader_check(reader, MP_CHECK_ALL);
}

mp_status mp_reader_follow_path(mp_reader *reader, const char *path)
{
    mp_input *input = append_input(reader, path);
    if (!input)
        return reader->error.status;
    input->paused = mp_arena_take(reader->allocator, &reader->arena, sizeof *input->paused);
    if (!input->paused)
        return mp_fail_memory(reader);
    *input->paused = (mp_auditor){0};
    input->following = MP_FOLLOWED;
    return open_by_name(reader, input);
}

mp_status mp_reader_unfollow(mp_reader *reader, size_t input)
{
    if (input >= reader->inputs.count)
        return mp_fail_misuse(reader);
    if (reader->inputs.items[input]->following)
        reader->inputs.items[input]->following = MP_FOLLOWED_LAST_TIME;
    return MP_OK;
}

void mp_reader_close_paths(mp_reader *reader)
{
    mp_pool_close_paths(&reader->files);
}

/* A file that was cut may have grown past its old size again. */
static bool has_its_last_record(mp_reader *reader, const mp_input *input)
{
    uint8_t bytes[MP_HEADER_SIZE];
    mp_record record;
    uint64_t offset = input->paused->last_offset;
    return !offset ||
           (mp_file_read(&reader->files, &input->file, bytes, sizeof bytes, offset) == 0 &&
            mp_record_decode(bytes, &record) && record.header_hash == input->paused->last_hash);
}

/* The outcome is in the input's report. */
static void refresh_input(mp_reader *reader, mp_input *input)
{
    uint64_t size = input->file.size;
    bool gave_records = input->paused->last_offset;
    int error = mp_file_grow(&input->file, input->report.name);
    bool changed = input->file.size != size || input->following == MP_FOLLOWED_LAST_TIME;
    if (!error && !changed && !input->report.growing)
        return;
    /* Opening is what recognises packed data, which the first few bytes may not have shown. */
    if (!error && (gave_records ? has_its_last_record(reader, input) : !changed)) {
        mp_progress_begin(reader, input->file.size - size);
        if (changed && mp_audit_appended(reader, input) != MP_OK)
            input->report.rewrites++;
        return;
    }
    input->report.rewrites += gave_records;
    mp_audit_discard(reader, input, (mp_error){.status = MP_IO, .sys_errno = error});
    mp_file_close(&reader->files, &input->file);
    input->check = MP_CHECK_INDEX;
    input->gave_gap = false;
    if (!error || error == ESTALE)
        open_by_name(reader, input);
}

mp_status mp_reader_refresh(mp_reader *reader)
{
    mp_status status = mp_require_started(reader);
    for (size_t i = 0; status == MP_OK && i < reader->inputs.count; i++) {
        mp_input *input = reader->inputs.items[i];
        if (input->following)
            refresh_input(reader, input);
        if (input->following == MP_FOLLOWED_LAST_TIME)
            input->following = MP_NOT_FOLLOWED;
        status = mp_require_started(reader);
    }
    if (status == MP_OK)
        status = rank(reader, false);
    for (size_t i = 0; status == MP_OK && i < reader->ranked.count; i++)
        status = mp_tables_extend(reader, i);
    return status == MP_OK ? mp_timeline_resume(reader) : status;
}
