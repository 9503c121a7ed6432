/* The parts of the EVENTS payload on which encoder and decoder must agree. */
#ifndef MP_LIBFMT_COLUMNS_H
#define MP_LIBFMT_COLUMNS_H

#include <stdbool.h>
#include <stdint.h>

enum {
    MP_COLUMN_TIMES,
    MP_COLUMN_THREADS,
    MP_COLUMN_HEADS,
    MP_COLUMN_STACKS,
    MP_COLUMN_NUMBERS,
    MP_COLUMN_CODES,
    MP_COLUMN_DELTAS,
    MP_COLUMN_REFERENCES,
    MP_COLUMNS
};

enum {
    MP_HAS_ADDRESS = 0x01,
    MP_HAS_STACK = 0x02,
    MP_HAS_SIZE = 0x04,
    MP_HAS_WEIGHT = 0x08,
    MP_HAS_VALUE = 0x10,
    MP_HAS_TEXT = 0x20,
    MP_HAS_EVEN_BINS = 0x40
};

enum { MP_MODE_BIN_STEP, MP_MODE_STEP, MP_MODE_EARLIER, MP_MODE_PREDICTED };
enum { MP_BINS = 256, MP_STEP_UNIT = 16 };

static inline uint8_t mp_alloc_bin(uint64_t size, bool even_bins)
{
    if (even_bins)
        return (uint8_t)(size > 127 * 16 ? 255 : 128 + (size + 15) / 16);
    return (uint8_t)(size > 126 * 16 ? 127 : 1 + (size + 7) / 16);
}

#endif
