#include "libfmt/write/writer_state.h"

#include "libfmt/rules.h"

#include <errno.h>
#include <string.h>

mp_status mp_writer_status(const mp_writer *writer)
{
    return writer->output.error.status;
}

mp_status mp_writer_refuse(mp_writer *writer, mp_status status)
{
    writer->error = (mp_error){.status = status};
    return status;
}

mp_status mp_writer_require(mp_writer *writer, bool open_stream)
{
    if (mp_writer_status(writer) != MP_OK)
        return mp_writer_status(writer);
    bool fits = !writer->finished && open_stream == (writer->next.stream != 0);
    return fits ? MP_OK : mp_writer_refuse(writer, MP_MISUSE);
}

uint8_t *mp_writer_room(mp_writer *writer, mp_buffer *buffer, size_t size)
{
    if (!MP_RESERVE(writer->allocator, *buffer, buffer->count + size + 1))
        mp_output_fail(&writer->output, MP_NOMEM, ENOMEM);
    return mp_writer_status(writer) == MP_OK ? buffer->items + buffer->count : NULL;
}

bool mp_text_fits(const char *text)
{
    return !text || strnlen(text, MP_MAX_TEXT + 1) <= MP_MAX_TEXT;
}

void mp_writer_put_next(mp_writer *writer, mp_record record, const uint8_t *payload, size_t size)
{
    if (!mp_header_fits_type(&record))
        mp_output_fail(&writer->output, MP_LIMIT, 0);
    mp_output_put(&writer->output, record, payload, size);
    writer->next.number++;
    writer->next.first_event += record.event_count;
    writer->next.first_time = writer->next.last_time = record.last_time;
}

void mp_writer_put(mp_writer *writer, uint8_t type, const uint8_t *payload, size_t size)
{
    mp_record record = writer->next;
    record.type = type;
    mp_writer_put_next(writer, record, payload, size);
}
