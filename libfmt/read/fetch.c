#include "libfmt/read/fetch.h"

#include "libfmt/input/bulk.h"
#include "libfmt/read/ahead.h"
#include "libfmt/read/audit.h"

#include <errno.h>

mp_status mp_doubt(mp_reader *reader, mp_input *input, uint64_t offset, mp_check check)
{
    if (input->check >= check)
        return mp_fail_errno(reader, input, ESTALE, offset);
    uint64_t done = reader->progress_done, total = reader->progress_total;
    mp_progress_begin(reader, input->file.size);
    mp_status status = mp_audit_input(reader, input, check);
    mp_progress_begin(reader, total);
    mp_progress_add(reader, done);
    return status == MP_OK ? MP_AGAIN : status;
}

mp_status mp_fetch_header(mp_reader *reader, mp_place *place, size_t ahead)
{
    const uint8_t *bytes;
    mp_record *record = &place->record;
    uint64_t left = place->input->file.size - place->offset;
    if (left >= MP_HEADER_SIZE) {
        mp_status status =
            mp_view(reader, place->input, place->offset, MP_HEADER_SIZE, ahead, &bytes);
        if (status != MP_OK)
            return status;
        if (mp_record_decode(bytes, record) && !mp_header_refusal(record) &&
            mp_header_fits_type(record) && mp_record_size(record) <= left)
            return MP_OK;
    }
    return mp_doubt(reader, place->input, place->offset, MP_CHECK_HASHES);
}

mp_status mp_fetch_file_record(mp_reader *reader, mp_input *input, const mp_file_record *listed,
                               mp_place *place)
{
    *place = (mp_place){.input = input, .offset = listed->offset};
    mp_status status = mp_fetch_header(reader, place, 0);
    if (status != MP_OK)
        return status;
    bool same =
        place->record.type == listed->type && !place->record.stream &&
        (input->check == MP_CHECK_INDEX || place->record.payload_hash == listed->payload_hash);
    return same ? MP_OK : mp_doubt(reader, input, place->offset, MP_CHECK_HASHES);
}

mp_status mp_fetch_stored(mp_reader *reader, const mp_place *place, size_t ahead,
                          const uint8_t **bytes)
{
    const mp_record *record = &place->record;
    mp_status status =
        mp_view(reader, place->input, place->offset, (size_t)mp_record_size(record), ahead, bytes);
    if (status != MP_OK)
        return status;
    mp_progress_add(reader, mp_record_size(record));
    mp_record again;
    const uint8_t *payload = *bytes + MP_HEADER_SIZE;
    bool intact = mp_record_decode(*bytes, &again) && again.header_hash == record->header_hash &&
                  mp_bulk_hash(payload, record->stored_size) == record->payload_hash;
    if (intact && place->input->check == MP_CHECK_INDEX)
        intact = !mp_find_header(payload, record->stored_size);
    return intact ? MP_OK : mp_doubt(reader, place->input, place->offset, MP_CHECK_HASHES);
}

mp_status mp_fetch_payload(mp_reader *reader, const mp_place *place, mp_events *events,
                           mp_payload *payload)
{
    const uint8_t *bytes;
    mp_status status = mp_fetch_stored(reader, place, MP_HEADER_SIZE, &bytes);
    *payload = (mp_payload){0};
    if (status == MP_OK && !mp_ahead_take(reader, place->input, place->offset, &place->record,
                                          bytes + MP_HEADER_SIZE, events))
        status = mp_check_payload(reader, &place->record, bytes + MP_HEADER_SIZE, events, payload);
    if (status != MP_OK || !payload->broken)
        return status;
    return mp_doubt(reader, place->input, place->offset, mp_check_that_decodes(place->record.type));
}
