#include "libfmt/read/payload.h"

#include "libfmt/decode/definitions.h"
#include "libfmt/decode/index.h"
#include "libfmt/decode/symbols.h"

mp_check mp_check_that_decodes(uint8_t type)
{
    bool bulky = type == MP_RECORD_DEFINITIONS || type == MP_RECORD_EVENTS ||
                 type == MP_RECORD_SYMBOLS || type == MP_RECORD_INDEX;
    return bulky ? MP_CHECK_ALL : MP_CHECK_HASHES;
}

static bool digest_index(mp_payload *payload)
{
    mp_index_decoder index = mp_index_decoder_over(payload->raw);
    while (mp_next_index_entry(&index))
        payload->index_digest = mp_index_digest_next(payload->index_digest, &index.entry);
    payload->previous_index = index.previous_index;
    payload->index_out_of_range = index.out_of_range;
    return !index.payload.bad;
}

static bool is_well_formed(uint8_t type, mp_payload *payload)
{
    mp_stream_header header;
    switch (type) {
    case MP_RECORD_FILE:
        return mp_decode_file(payload->raw, &payload->file);
    case MP_RECORD_STREAM:
        return mp_decode_stream_header(payload->raw, NULL, NULL, &header) == MP_OK;
    case MP_RECORD_DEFINITIONS:
        return mp_definitions_are_well_formed(payload->raw);
    case MP_RECORD_END:
        return mp_decode_ending(payload->raw, &payload->ending);
    case MP_RECORD_SEAL:
        return mp_decode_seal(payload->raw, &payload->seal);
    case MP_RECORD_MISSING:
        return mp_decode_missing(payload->raw, &payload->missing);
    case MP_RECORD_INDEX:
        return digest_index(payload);
    case MP_RECORD_SYMBOLS:
        return mp_symbols_are_well_formed(payload->raw);
    default:
        return true;
    }
}

mp_status mp_check_payload(mp_reader *reader, const mp_record *record, const uint8_t *stored,
                           mp_events *events, mp_payload *payload)
{
    *payload = (mp_payload){0};
    if (mp_type_is_unknown(record->type))
        return MP_OK;
    mp_status status =
        mp_decompress(reader->allocator, &reader->decompressor, record, stored, &payload->raw);
    if (status == MP_CORRUPT)
        payload->broken = MP_RULE_PAYLOAD_CODEC;
    else if (status == MP_OK && record->type == MP_RECORD_EVENTS)
        status = mp_events_decode(reader->allocator, &reader->scratch, record, payload->raw, events,
                                  &payload->broken);
    else if (status == MP_OK && !is_well_formed(record->type, payload))
        payload->broken = MP_RULE_PAYLOAD_SYNTAX;
    return status == MP_NOMEM ? mp_fail_memory(reader) : MP_OK;
}
