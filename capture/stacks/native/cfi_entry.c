/* Finds and decodes the entry that covers an address. */
#include "capture/stacks/native/cfi.h"

#include <string.h>

typedef struct {
    int32_t function, entry; /* both from the start of the header */
} index_row;

uint64_t mp_cfi_frames_address(mp_dwarf_cursor header)
{
    uint8_t version = mp_dwarf_byte(&header), encoding = mp_dwarf_byte(&header);
    mp_dwarf_take(&header, 2);
    uint64_t address = mp_dwarf_pointer(&header, encoding);
    return version == 1 && !header.failed ? address : 0;
}

/* The address of the last entry that starts at or before pc, or 0. */
static uint64_t search_index(mp_dwarf_cursor header, uint64_t pc)
{
    uint64_t base = header.address, found = 0;
    uint8_t version = mp_dwarf_byte(&header), frames_encoding = mp_dwarf_byte(&header);
    uint8_t count_encoding = mp_dwarf_byte(&header), row_encoding = mp_dwarf_byte(&header);
    mp_dwarf_pointer(&header, frames_encoding);
    uint64_t low = 0, high = mp_dwarf_pointer(&header, count_encoding);
    if (version != 1 || row_encoding != (MP_PE_FROM_HEADER | MP_PE_S32) ||
        high > header.size / sizeof(index_row))
        return 0;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        index_row row;
        memcpy(&row, header.data + middle * sizeof row, sizeof row);
        if (base + (uint64_t)row.function <= pc) {
            found = base + (uint64_t)row.entry;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

static mp_dwarf_cursor record_at(mp_dwarf_cursor frames, uint64_t address)
{
    mp_dwarf_take(&frames, address - frames.address);
    uint64_t size = mp_dwarf_unsigned(&frames, 4);
    if (size == UINT32_MAX)
        size = mp_dwarf_unsigned(&frames, 8);
    return mp_dwarf_take(&frames, size);
}

static bool read_augmentation(mp_dwarf_cursor letters, mp_dwarf_cursor data, mp_cfi_entry *entry)
{
    for (;;) {
        switch (mp_dwarf_byte(&letters)) {
        case 'R':
            entry->pointer_encoding = mp_dwarf_byte(&data);
            break;
        case 'P': /* the personality routine */
            mp_dwarf_pointer(&data, mp_dwarf_byte(&data) & MP_PE_FORMAT);
            break;
        case 'L': /* the encoding of exception tables */
            mp_dwarf_byte(&data);
            break;
        case 'S':
            entry->signal_frame = true;
            break;
        case 'B': /* aarch64's second signing key */
        case 'G': /* and its tagged stacks */
            break;
        case 0:
            return !data.failed;
        default:
            return false;
        }
    }
}

static bool read_common_entry(mp_dwarf_cursor record, mp_cfi_entry *entry, bool *augmented)
{
    uint64_t id = mp_dwarf_unsigned(&record, 4);
    uint8_t version = mp_dwarf_byte(&record);
    if (id != 0 || (version != 1 && version != 3))
        return false;
    mp_dwarf_cursor letters = record;
    while (mp_dwarf_byte(&record) != 0)
        continue;
    entry->code_unit = mp_dwarf_uleb(&record);
    entry->data_unit = mp_dwarf_sleb(&record);
    entry->return_column = version == 1 ? mp_dwarf_byte(&record) : mp_dwarf_uleb(&record);
    entry->pointer_encoding = MP_PE_WORD;
    entry->signal_frame = false;

    uint8_t first = mp_dwarf_byte(&letters);
    *augmented = first == 'z';
    if (*augmented &&
        !read_augmentation(letters, mp_dwarf_take(&record, mp_dwarf_uleb(&record)), entry))
        return false;
    entry->prologue = record;
    return !record.failed && (*augmented || first == 0);
}

bool mp_cfi_find_entry(const mp_cfi_tables *tables, uint64_t pc, mp_cfi_entry *entry)
{
    uint64_t address = search_index(tables->header, pc);
    if (address == 0)
        return false;
    mp_dwarf_cursor record = record_at(tables->frames, address);
    uint64_t here = record.address, back = mp_dwarf_unsigned(&record, 4);
    bool augmented;
    if (back == 0 || !read_common_entry(record_at(tables->frames, here - back), entry, &augmented))
        return false;
    entry->start = mp_dwarf_pointer(&record, entry->pointer_encoding);
    uint64_t size = mp_dwarf_pointer(&record, entry->pointer_encoding & MP_PE_FORMAT);
    if (augmented)
        mp_dwarf_take(&record, mp_dwarf_uleb(&record));
    entry->program = record;
    return !record.failed && pc - entry->start < size;
}
