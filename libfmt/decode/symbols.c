#include "libfmt/decode/symbols.h"

#include "libfmt/decode/text.h"

void mp_symbol_decoder_begin(mp_symbol_decoder *decoder, mp_cursor payload)
{
    decoder->build_id = mp_get_build_id(&payload);
    decoder->path = mp_get_text(&payload);
    decoder->name_count = mp_get_uvar32(&payload);
    decoder->names = payload;
    for (uint32_t i = 0; i < decoder->name_count && !payload.bad; i++)
        mp_get_text(&payload);
    decoder->payload = payload;
    decoder->has_location = false;
    decoder->address = 0;
}

static uint32_t get_at_most(mp_cursor *payload, uint32_t limit)
{
    uint32_t value = mp_get_uvar32(payload);
    return value <= limit ? value : (uint32_t)mp_spoil(payload);
}

bool mp_next_location(mp_symbol_decoder *decoder)
{
    mp_cursor *payload = &decoder->payload;
    if (!mp_left(payload))
        return false;
    uint64_t step = mp_get_uvar(payload);
    if (decoder->has_location && decoder->address + step <= decoder->address)
        mp_spoil(payload);
    decoder->has_location = true;
    decoder->address += step;
    decoder->level_count = get_at_most(payload, MP_MAX_INLINE_LEVELS);
    for (size_t i = 0; i < decoder->level_count; i++) {
        decoder->levels[i].function = get_at_most(payload, decoder->name_count);
        decoder->levels[i].file = get_at_most(payload, decoder->name_count);
        decoder->levels[i].line = mp_get_uvar32(payload);
    }
    return !payload->bad;
}

bool mp_symbols_are_well_formed(mp_cursor payload)
{
    mp_symbol_decoder decoder;
    mp_symbol_decoder_begin(&decoder, payload);
    while (mp_next_location(&decoder))
        continue;
    return !decoder.payload.bad;
}
