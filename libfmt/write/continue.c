/* Takes up a sealed capture where it ends. */
#include "libfmt/continue.h"

#include "lib/base/hash.h"
#include "libfmt/metadata.h"
#include "libfmt/rules.h"
#include "libfmt/write/writer_state.h"

#include <errno.h>

static mp_status read_bytes(const mp_source *file, void *buffer, size_t size, uint64_t offset)
{
    int error = file->read(file->context, buffer, size, offset);
    if (error)
        errno = error;
    return error ? MP_IO : MP_OK;
}

static mp_status read_seal(mp_writer *writer, const mp_source *file)
{
    uint8_t bytes[MP_SEAL_RECORD_SIZE];
    if (file->size < MP_SIGNATURE_SIZE + sizeof bytes)
        return MP_TRUNCATED;
    uint64_t offset = file->size - sizeof bytes;
    if (read_bytes(file, bytes, sizeof bytes, offset) != MP_OK)
        return MP_IO;
    mp_record seal;
    mp_segment_totals *totals = &writer->output.segment.totals;
    const uint8_t *payload = bytes + MP_HEADER_SIZE;
    if (!mp_record_decode(bytes, &seal) || mp_header_refusal(&seal) ||
        seal.type != MP_RECORD_SEAL || seal.stored_size != MP_SEAL_SIZE ||
        seal.payload_hash != mp_hash(payload, MP_SEAL_SIZE) ||
        !mp_decode_seal(mp_cursor_over(payload, MP_SEAL_SIZE), totals) || totals->length != offset)
        return MP_TRUNCATED;
    mp_totals_count(totals, &seal);
    return MP_OK;
}

static mp_status read_file_record(mp_writer *writer, const mp_source *file, const mp_record *record,
                                  uint64_t offset)
{
    uint8_t *payload = mp_writer_room(writer, &writer->payload, record->stored_size);
    if (!payload)
        return MP_NOMEM;
    if (record->stored_size && read_bytes(file, payload, record->stored_size, offset) != MP_OK)
        return MP_IO;
    mp_file_fields fields;
    writer->streams_are_counted =
        mp_decode_file(mp_cursor_over(payload, record->stored_size), &fields) && fields.streams;
    return MP_OK;
}

/* Learns which streams may not be added. Damage only ends the search: appending makes it no worse.
 */
static mp_status read_headers(mp_writer *writer, const mp_source *file)
{
    uint64_t last = file->size - MP_SEAL_RECORD_SIZE, offset = MP_SIGNATURE_SIZE;
    mp_status status = MP_OK;
    while (status == MP_OK && offset < last &&
           writer->stream_ids.count < writer->output.segment.totals.streams) {
        uint8_t bytes[MP_HEADER_SIZE];
        mp_record record;
        status = read_bytes(file, bytes, sizeof bytes, offset);
        if (status != MP_OK || !mp_record_decode(bytes, &record) || mp_header_refusal(&record) ||
            mp_record_size(&record) > last - offset)
            break;
        if (record.type == MP_RECORD_FILE)
            status = read_file_record(writer, file, &record, offset + MP_HEADER_SIZE);
        else if (record.stream && mp_map_find(&writer->stream_ids, record.stream) == MP_NOWHERE &&
                 !mp_map_add(writer->allocator, &writer->stream_ids, record.stream, 0))
            status = MP_NOMEM;
        offset += mp_record_size(&record);
    }
    return status;
}

mp_status mp_writer_continue(const mp_writer_options *options, const mp_source *file,
                             const mp_sink *sink, mp_writer **writer)
{
    const mp_writer_options chosen = options ? *options : (mp_writer_options){0};
    mp_status status = mp_writer_create(&chosen, sink, writer);
    if (status == MP_OK)
        status = file->read ? read_seal(*writer, file) : MP_MISUSE;
    if (status == MP_OK)
        status = read_headers(*writer, file);
    if (status == MP_OK) {
        mp_output_resume_parity(&(*writer)->output, file);
        status = mp_writer_status(*writer);
    }
    if (status != MP_OK) {
        mp_writer_free(*writer);
        *writer = NULL;
    }
    return status;
}
