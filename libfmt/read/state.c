#include "libfmt/read/state.h"

#include <errno.h>

mp_status mp_fail(mp_reader *reader, const mp_input *input, mp_error error)
{
    reader->error = error;
    reader->error_input = input ? input->index : SIZE_MAX;
    reader->exhausted |= error.status == MP_NOMEM;
    return error.status;
}

mp_status mp_fail_errno(mp_reader *reader, const mp_input *input, int error, uint64_t offset)
{
    mp_status status = error == ENOMEM ? MP_NOMEM : MP_IO;
    mp_fail(reader, input, (mp_error){.status = status, .sys_errno = error, .offset = offset});
    return status;
}

mp_status mp_fail_memory(mp_reader *reader)
{
    return mp_fail_errno(reader, NULL, ENOMEM, 0);
}

mp_status mp_fail_misuse(mp_reader *reader)
{
    return mp_fail(reader, NULL, (mp_error){.status = MP_MISUSE});
}

mp_status mp_require_started(mp_reader *reader)
{
    if (reader->exhausted)
        return mp_fail_memory(reader);
    return reader->started ? MP_OK : mp_fail_misuse(reader);
}

mp_status mp_view(mp_reader *reader, const mp_input *input, uint64_t offset, size_t size,
                  size_t ahead, const uint8_t **view)
{
    int error =
        mp_window_view(&reader->files, &reader->window, &input->file, offset, size, ahead, view);
    return error ? mp_fail_errno(reader, input, error, offset) : MP_OK;
}

uint64_t mp_total_size(const mp_reader *reader)
{
    uint64_t size = 0;
    for (size_t i = 0; i < reader->inputs.count; i++)
        size += reader->inputs.items[i]->file.size;
    return size;
}

void mp_progress_begin(mp_reader *reader, uint64_t total)
{
    reader->progress_done = 0;
    reader->progress_total = total;
}

void mp_progress_add(mp_reader *reader, uint64_t bytes)
{
    reader->progress_done = MP_LOWER(reader->progress_done + bytes, reader->progress_total);
    /* For each record, since a few kilobytes may hold millions of events. */
    if (reader->options.progress)
        reader->options.progress(reader->options.progress_context, reader->progress_done,
                                 reader->progress_total);
}
