#include "libfmt/decode/index.h"
#include "lib/base/hash.h"

mp_index_decoder mp_index_decoder_over(mp_cursor payload)
{
    mp_index_decoder decoder = {.payload = payload, .entry.version = MP_FORMAT_VERSION};
    decoder.previous_index = mp_get_uvar(&decoder.payload);
    return decoder;
}

static uint32_t narrow(mp_index_decoder *decoder, uint64_t value)
{
    decoder->out_of_range |= value > UINT32_MAX;
    return (uint32_t)value;
}

bool mp_next_index_entry(mp_index_decoder *decoder)
{
    mp_cursor *payload = &decoder->payload;
    mp_record *entry = &decoder->entry;
    if (!mp_left(payload))
        return false;
    entry->type = mp_get_u8(payload);
    entry->flags = mp_get_u8(payload);
    entry->stream += mp_unzigzag(mp_get_uvar(payload));
    entry->number = narrow(decoder, entry->number + mp_unzigzag(mp_get_uvar(payload)));
    entry->first_event += entry->event_count + mp_unzigzag(mp_get_uvar(payload));
    entry->first_time = entry->last_time + mp_unzigzag(mp_get_uvar(payload));
    entry->last_time = entry->first_time + mp_get_uvar(payload);
    entry->event_count = narrow(decoder, mp_get_uvar(payload));
    entry->raw_size = entry->stored_size = narrow(decoder, mp_get_uvar(payload));
    return !payload->bad;
}

uint64_t mp_index_digest_next(uint64_t digest, const mp_record *record)
{
    const uint64_t values[] = {
        digest,
        (uint64_t)record->number << 32 | (uint64_t)record->type << 8 | record->flags,
        (uint64_t)record->event_count << 32 | record->stored_size,
        record->stream,
        record->first_event,
        record->first_time,
        record->last_time,
    };
    return mp_hash(values, sizeof values);
}
