/* Bounded reads of DWARF data in this machine's byte order. */
#ifndef MP_UNWIND_DWARF_CURSOR_H
#define MP_UNWIND_DWARF_CURSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Once a read fails, the cursor is empty and every read gives 0. */
typedef struct {
    const uint8_t *data;
    size_t size;
    uint64_t address; /* of data, in the program */
    bool failed;
} mp_dwarf_cursor;

enum {
    MP_PE_WORD = 0x00,
    MP_PE_ULEB = 0x01,
    MP_PE_U16 = 0x02,
    MP_PE_U32 = 0x03,
    MP_PE_U64 = 0x04,
    MP_PE_SLEB = 0x09,
    MP_PE_S16 = 0x0a,
    MP_PE_S32 = 0x0b,
    MP_PE_S64 = 0x0c,
    MP_PE_FORMAT = 0x0f,
    MP_PE_FROM_HERE = 0x10,
    MP_PE_FROM_HEADER = 0x30,
};

void mp_dwarf_fail(mp_dwarf_cursor *cursor);

/* Splits off the next bytes. */
mp_dwarf_cursor mp_dwarf_take(mp_dwarf_cursor *cursor, uint64_t size);

/* Signed values come back in two's complement, so that arithmetic on them wraps. */
uint64_t mp_dwarf_unsigned(mp_dwarf_cursor *cursor, unsigned size);
uint64_t mp_dwarf_signed(mp_dwarf_cursor *cursor, unsigned size);
uint64_t mp_dwarf_uleb(mp_dwarf_cursor *cursor);
uint64_t mp_dwarf_sleb(mp_dwarf_cursor *cursor);

/* A pointer that is absolute, or relative to its own place. */
uint64_t mp_dwarf_pointer(mp_dwarf_cursor *cursor, uint8_t encoding);

static inline uint8_t mp_dwarf_byte(mp_dwarf_cursor *cursor)
{
    if (cursor->size == 0) {
        cursor->failed = true;
        return 0;
    }
    cursor->size--;
    cursor->address++;
    return *cursor->data++;
}

#endif
