#include "capture/stacks/native/dwarf_cursor.h"

void mp_dwarf_fail(mp_dwarf_cursor *cursor)
{
    cursor->size = 0;
    cursor->failed = true;
}

mp_dwarf_cursor mp_dwarf_take(mp_dwarf_cursor *cursor, uint64_t size)
{
    if (size > cursor->size)
        mp_dwarf_fail(cursor);
    mp_dwarf_cursor part = *cursor;
    if (cursor->size > 0) {
        part.size = (size_t)size;
        cursor->data += size;
        cursor->size -= part.size;
        cursor->address += size;
    }
    return part;
}

uint64_t mp_dwarf_unsigned(mp_dwarf_cursor *cursor, unsigned size)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < size; i++) {
        unsigned place = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? i : size - 1 - i;
        value |= (uint64_t)mp_dwarf_byte(cursor) << 8 * place;
    }
    return cursor->failed ? 0 : value;
}

static uint64_t extend_sign(uint64_t value, unsigned bits)
{
    return bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

uint64_t mp_dwarf_signed(mp_dwarf_cursor *cursor, unsigned size)
{
    return extend_sign(mp_dwarf_unsigned(cursor, size), 8 * size);
}

static uint64_t read_leb(mp_dwarf_cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = mp_dwarf_byte(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (cursor->failed)
            break;
        if (byte < 0x80)
            return is_signed ? extend_sign(value, shift + 7) : value;
    }
    mp_dwarf_fail(cursor);
    return 0;
}

uint64_t mp_dwarf_uleb(mp_dwarf_cursor *cursor)
{
    return read_leb(cursor, false);
}

uint64_t mp_dwarf_sleb(mp_dwarf_cursor *cursor)
{
    return read_leb(cursor, true);
}

uint64_t mp_dwarf_pointer(mp_dwarf_cursor *cursor, uint8_t encoding)
{
    uint64_t base = encoding & MP_PE_FROM_HERE ? cursor->address : 0;
    switch (encoding & ~MP_PE_FROM_HERE) {
    case MP_PE_WORD:
        return base + mp_dwarf_unsigned(cursor, sizeof(uintptr_t));
    case MP_PE_ULEB:
        return base + mp_dwarf_uleb(cursor);
    case MP_PE_U16:
        return base + mp_dwarf_unsigned(cursor, 2);
    case MP_PE_U32:
        return base + mp_dwarf_unsigned(cursor, 4);
    case MP_PE_SLEB:
        return base + mp_dwarf_sleb(cursor);
    case MP_PE_S16:
        return base + mp_dwarf_signed(cursor, 2);
    case MP_PE_S32:
        return base + mp_dwarf_signed(cursor, 4);
    case MP_PE_U64:
    case MP_PE_S64:
        return base + mp_dwarf_unsigned(cursor, 8);
    default:
        mp_dwarf_fail(cursor);
        return 0;
    }
}
