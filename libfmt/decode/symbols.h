/* Decodes a SYMBOLS payload, one location at a time. */
#ifndef MP_LIBFMT_DECODE_SYMBOLS_H
#define MP_LIBFMT_DECODE_SYMBOLS_H

#include "lib/base/bytes.h"

enum { MP_MAX_INLINE_LEVELS = 255 };

/* `payload` is bad afterwards if it breaks [payload.syntax]. */
typedef struct {
    mp_cursor payload, build_id, path, names;
    uint32_t name_count;
    bool has_location;

    uint64_t address;
    size_t level_count;
    struct {
        uint32_t function, file, line;
    } levels[MP_MAX_INLINE_LEVELS];
} mp_symbol_decoder;

void mp_symbol_decoder_begin(mp_symbol_decoder *decoder, mp_cursor payload);

/* False at the end, or at a bad location. */
bool mp_next_location(mp_symbol_decoder *decoder);

bool mp_symbols_are_well_formed(mp_cursor payload);

#endif
