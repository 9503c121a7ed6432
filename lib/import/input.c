#include "lib/import/input.h"

#include "lib/base/hash.h"
#include "lib/base/memory.h"

static bool read_block(mp_import_input *input, size_t size, uint64_t offset)
{
    if (size && !input->sys_errno)
        input->sys_errno = input->source->read(input->source->context, input->block, size, offset);
    return size && !input->sys_errno;
}

static void drop_final_zeros(mp_import_input *input)
{
    size_t left = 0;
    while (!left) {
        left = (size_t)MP_LOWER(input->size, sizeof input->block);
        if (!read_block(input, left, input->size - left))
            return;
        for (; left && !input->block[left - 1]; left--)
            input->size--;
    }
}

void mp_input_open(mp_import_input *input, const mp_source *source,
                   const mp_import_options *options)
{
    input->source = source;
    input->options = options;
    input->size = source->size;
    drop_final_zeros(input);
    mp_input_fetch(input);
}

bool mp_input_fetch(mp_import_input *input)
{
    size_t size = (size_t)MP_LOWER(input->size - input->fetched, sizeof input->block);
    if (!read_block(input, size, input->fetched))
        return false;
    input->at = 0;
    input->filled = size;
    input->fetched += size;
    input->digest = mp_digest_next(input->digest, mp_hash(input->block, size));
    if (input->options->progress)
        input->options->progress(input->options->context, input->fetched, input->size);
    return true;
}

uint64_t mp_input_fixed(mp_import_input *input, unsigned size)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < size; i++)
        value |= (uint64_t)mp_input_byte(input) << 8 * i;
    return value;
}

void mp_input_until(mp_import_input *input, uint8_t terminator, mp_input_text text)
{
    size_t length = 0;
    for (uint8_t byte; (byte = mp_input_byte(input)) != terminator && !input->ended;)
        if (length < MP_MAX_TEXT)
            text[length++] = (char)byte;
    text[length] = '\0';
}

void mp_input_sized(mp_import_input *input, uint64_t size, mp_input_text text)
{
    size_t length = 0;
    for (; size && !input->ended; size--) {
        uint8_t byte = mp_input_byte(input);
        if (length < MP_MAX_TEXT)
            text[length++] = (char)byte;
    }
    text[length] = '\0';
}
