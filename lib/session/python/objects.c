#include "lib/session/python/objects.h"

#include "lib/base/memory.h"

enum { INSTRUCTION_SIZE = 2 };

mp_python_text mp_python_text_of(const mp_python_layout *layout, uintptr_t string,
                                 uintptr_t address)
{
    uint32_t state = (uint32_t)mp_int_at(string, layout->text_state);
    uintptr_t data = address + layout->text_compact_data;
    if (!(state >> layout->text_compact_bit & 1))
        data = mp_word_at(string, layout->text_pointer);
    else if (state >> layout->text_ascii_bit & 1)
        data = address + layout->text_ascii_data;
    size_t length = data ? mp_word_at(string, layout->text_length) : 0;
    return (mp_python_text){(const uint8_t *)data, MP_LOWER(length, MP_LONGEST_PYTHON_NAME),
                            state >> layout->text_width_bit & 7};
}

static uint8_t *put_character(uint8_t *out, uint32_t character)
{
    /* Python keeps a path's undecodable bytes as these surrogates. */
    if ((character > 0 && character < 0x80) || (character >= 0xdc80 && character <= 0xdcff)) {
        *out = (uint8_t)character;
        return out + 1;
    }
    if (!character || (character >= 0xd800 && character <= 0xdfff))
        character = 0xfffd;
    unsigned more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *out++ = (uint8_t)(0xff80u >> more | character >> 6 * more);
    while (more--)
        *out++ = (uint8_t)(0x80 | (character >> 6 * more & 63));
    return out;
}

uint8_t *mp_put_python_text(uint8_t *out, mp_python_text text)
{
    for (size_t i = 0; i < text.length; i++) {
        uint32_t character = 0; /* the layouts are all little-endian */
        for (size_t byte = text.width; byte--;)
            character = character << 8 | text.data[i * text.width + byte];
        out = put_character(out, character);
    }
    return out;
}

int64_t mp_python_offset(const mp_python_layout *layout, uintptr_t frame, uintptr_t start)
{
    if (layout->minor <= 10)
        return (int64_t)mp_int_at(frame, layout->frame_position) *
               (layout->minor == 10 ? INSTRUCTION_SIZE : 1);
    return (intptr_t)(mp_word_at(frame, layout->frame_position) - start);
}

bool mp_python_is_half_built(const mp_python_layout *layout, uintptr_t frame, uintptr_t code,
                             int64_t offset)
{
    return layout->minor >= 11 &&
           mp_byte_at(frame, layout->frame_owner) != layout->generator_owner &&
           offset < (int64_t)mp_int_at(code, layout->code_first_traceable) * INSTRUCTION_SIZE;
}
