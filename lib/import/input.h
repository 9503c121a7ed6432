/* Reads an input from start to end, a byte at a time.
 *
 * Once a read has run short, `ended` sticks and every read gives zeros. So a parser reads a whole
 * record, and tests `ended` before it acts. */
#ifndef MP_IMPORT_INPUT_H
#define MP_IMPORT_INPUT_H

#include "lib/import/options.h"
#include "libfmt/record.h"

typedef struct {
    const mp_source *source;
    const mp_import_options *options;
    uint64_t size; /* less the zeros at the end, which a killed writer never filled */
    uint64_t fetched, digest;
    size_t at, filled;
    bool ended;
    int sys_errno;
    uint8_t block[64 << 10];
} mp_import_input;

/* For a zeroed input. Fetches the first block. */
void mp_input_open(mp_import_input *input, const mp_source *source,
                   const mp_import_options *options);

/* False at the end, or if the source fails. */
bool mp_input_fetch(mp_import_input *input);

static inline bool mp_input_has_more(mp_import_input *input)
{
    return input->at < input->filled || mp_input_fetch(input);
}

static inline uint8_t mp_input_byte(mp_import_input *input)
{
    if (mp_input_has_more(input))
        return input->block[input->at++];
    input->ended = true;
    return 0;
}

static inline uint8_t mp_input_peek(mp_import_input *input)
{
    return mp_input_has_more(input) ? input->block[input->at] : 0;
}

static inline uint64_t mp_input_offset(const mp_import_input *input)
{
    return input->fetched - (input->filled - input->at);
}

/* A little-endian number of up to eight bytes. */
uint64_t mp_input_fixed(mp_import_input *input, unsigned size);

/* These keep as much of a text as a capture can hold. The first also takes the terminator. */
typedef char mp_input_text[MP_MAX_TEXT + 1];
void mp_input_until(mp_import_input *input, uint8_t terminator, mp_input_text text);
void mp_input_sized(mp_import_input *input, uint64_t size, mp_input_text text);

#endif
