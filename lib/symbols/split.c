#include "lib/symbols/split.h"

#include "lib/symbols/binary.h"

#include <dwarf.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* DWARF 4 has the same attributes as extensions, under other numbers. */
static Dwarf_Attribute *either(Dwarf_Die *entry, unsigned name, unsigned old_name,
                               Dwarf_Attribute *attribute)
{
    return dwarf_attr(entry, name, attribute) ? attribute : dwarf_attr(entry, old_name, attribute);
}

const char *mp_split_name(Dwarf_Die *skeleton)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(either(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
    return name ? name : "";
}

typedef struct {
    mp_split_unit *split;
    uint64_t id;
    const char *cause;
} dwo_search;

static bool find_root(mp_split_unit *split, uint64_t wanted)
{
    uint8_t type;
    uint64_t id;
    for (Dwarf_CU *cu = NULL;
         dwarf_get_units(split->file.dwarf, cu, &cu, NULL, &type, &split->root, NULL) == 0;)
        if (type == DW_UT_split_compile &&
            dwarf_cu_info(cu, &split->version, NULL, NULL, NULL, &id, &split->address_size,
                          &split->offset_size) == 0 &&
            id == wanted)
            return true;
    return false;
}

static void try_dwo(dwo_search *s, const char *dir, const char *name)
{
    mp_dwarf_file *file = &s->split->file;
    char path[PATH_MAX];
    if (file->dwarf || snprintf(path, sizeof path, "%s/%s", dir, name) >= PATH_MAX)
        return;
    int error;
    Elf *elf = mp_open_elf(path, &error);
    const char *cause = elf ? mp_dwarf_file_open(file, elf, true) : mp_file_cause_text(error);
    elf_end(elf);
    if (!cause && find_root(s->split, s->id))
        return;
    mp_dwarf_file_close(file);
    if (!s->cause && (elf || (error != ENOENT && error != ENOTDIR)))
        s->cause = cause ? cause : "it is of another build";
}

/* Nothing tells how much of the path the build replaced, so it is tried with ever less of its
 * start. Only the unit's id proves a file right. */
static void try_path_ends(dwo_search *s, const char *dir, const char *path)
{
    for (; path; path = strchr(path + 1, '/'))
        try_dwo(s, dir, path);
}

static void find_dwo(dwo_search *s, Dwarf_Die *skeleton, const char *near,
                     const mp_resolver_options *options)
{
    Dwarf_Attribute attribute;
    const char *name = mp_split_name(skeleton);
    const char *dir = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    char path[PATH_MAX], above[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", *name == '/' || !dir ? "" : dir, name);
    if (options->sysroot)
        try_dwo(s, options->sysroot, path);
    if (*path == '/')
        try_dwo(s, "", path);
    for (size_t i = 0; i < options->debug_dir_count; i++)
        try_path_ends(s, options->debug_dirs[i], path);
    if (!s->split->file.dwarf && realpath(near, above))
        for (char *slash; (slash = strrchr(above, '/'));) {
            *slash = '\0';
            try_path_ends(s, above, path);
        }
    try_path_ends(s, ".", path);
}

static mp_cursor from_offset(mp_cursor bytes, uint64_t offset)
{
    mp_get_bytes(&bytes, offset);
    return bytes;
}

/* The part of one of the skeleton's sections that belongs to this unit. */
static mp_cursor own_part(Dwarf_Die *skeleton, const char *section, unsigned base,
                          unsigned old_base)
{
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    dwarf_formudata(either(skeleton, base, old_base, &attribute), &offset);
    return from_offset(mp_section_bytes(dwarf_getelf(dwarf_cu_getdwarf(skeleton->cu)), section),
                       offset);
}

const char *mp_split_open(mp_split_unit *split, Dwarf_Die *skeleton, const char *near,
                          const mp_resolver_options *options)
{
    dwo_search s = {.split = split};
    dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &s.id, NULL, NULL);
    find_dwo(&s, skeleton, near, options);
    if (!split->file.dwarf)
        return s.cause ? s.cause : strerror(ENOENT);
    Dwarf_Addr low;
    split->base_address = dwarf_lowpc(skeleton, &low) == 0 ? low : 0;
    split->big_endian = split->file.image.bytes[EI_DATA] == ELFDATA2MSB;
    split->addresses = own_part(skeleton, ".debug_addr", DW_AT_addr_base, DW_AT_GNU_addr_base);
    split->range_lists =
        split->version < 5
            ? own_part(skeleton, ".debug_ranges", DW_AT_rnglists_base, DW_AT_GNU_ranges_base)
            : mp_section_bytes(split->file.image.elf, ".debug_rnglists.dwo");
    return NULL;
}

static uint64_t get_fixed(const mp_split_unit *split, mp_cursor *bytes, unsigned size)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < size; i++) {
        uint64_t byte = mp_get_u8(bytes);
        value = split->big_endian ? value << 8 | byte : value | byte << 8 * (i % sizeof value);
    }
    return value;
}

/* 0, where no code lies, if there is no such address. */
static uint64_t address_at(const mp_split_unit *split, uint64_t index)
{
    mp_cursor bytes = from_offset(split->addresses, index * split->address_size);
    uint64_t address = get_fixed(split, &bytes, split->address_size);
    return bytes.bad ? 0 : address;
}

/* An index or an offset as it is stored, since libdw would check it against the skeleton. */
static uint64_t stored_number(const mp_split_unit *split, const Dwarf_Attribute *attribute)
{
    const mp_elf_image *image = &split->file.image;
    mp_cursor bytes = from_offset(mp_cursor_over(image->bytes, image->size),
                                  (uint64_t)(attribute->valp - image->bytes));
    if (attribute->form == DW_FORM_sec_offset)
        return get_fixed(split, &bytes, split->offset_size);
    if (attribute->form >= DW_FORM_addrx1 && attribute->form <= DW_FORM_addrx4)
        return get_fixed(split, &bytes, attribute->form - DW_FORM_addrx1 + 1);
    return mp_get_uvar(&bytes);
}

static mp_cursor find_list(const mp_split_unit *split, const Dwarf_Attribute *attribute)
{
    uint64_t number = stored_number(split, attribute);
    if (attribute->form != DW_FORM_rnglistx)
        return from_offset(split->range_lists, number);
    enum { HEADER_32 = 12, HEADER_64 = 20 };
    mp_cursor table = from_offset(split->range_lists,
                                  split->offset_size == sizeof(uint32_t) ? HEADER_32 : HEADER_64);
    mp_cursor slot = from_offset(table, number * split->offset_size);
    uint64_t offset = get_fixed(split, &slot, split->offset_size);
    return slot.bad ? slot : from_offset(table, offset);
}

mp_split_ranges mp_split_ranges_of(const mp_split_unit *split, Dwarf_Die *entry)
{
    mp_split_ranges ranges = {.split = split, .base = split->base_address};
    Dwarf_Attribute first, length;
    Dwarf_Word size;
    if (dwarf_attr(entry, DW_AT_ranges, &first)) {
        ranges.list = find_list(split, &first);
    } else if (dwarf_attr(entry, DW_AT_low_pc, &first) &&
               dwarf_formudata(dwarf_attr(entry, DW_AT_high_pc, &length), &size) == 0) {
        ranges.is_single = true;
        ranges.start = address_at(split, stored_number(split, &first));
        ranges.end = ranges.start + size;
    }
    return ranges;
}

static bool next_dwarf4_range(mp_split_ranges *ranges)
{
    const mp_split_unit *split = ranges->split;
    uint64_t new_base = split->address_size == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
    for (;;) {
        uint64_t start = get_fixed(split, &ranges->list, split->address_size);
        uint64_t end = get_fixed(split, &ranges->list, split->address_size);
        if (ranges->list.bad || (!start && !end))
            return false;
        if (start != new_base) {
            ranges->start = ranges->base + start;
            ranges->end = ranges->base + end;
            return true;
        }
        ranges->base = end;
    }
}

/* A .dwo file is never relocated, so its lists have no entry with a whole address. */
static bool next_dwarf5_range(mp_split_ranges *ranges)
{
    mp_cursor *list = &ranges->list;
    uint8_t kind;
    while ((kind = mp_get_u8(list)) == DW_RLE_base_addressx)
        ranges->base = address_at(ranges->split, mp_get_uvar(list));
    uint64_t first = mp_get_uvar(list), second = mp_get_uvar(list);
    if (kind == DW_RLE_offset_pair) {
        ranges->start = ranges->base + first;
        ranges->end = ranges->base + second;
    } else if (kind == DW_RLE_startx_length || kind == DW_RLE_startx_endx) {
        ranges->start = address_at(ranges->split, first);
        ranges->end =
            kind == DW_RLE_startx_endx ? address_at(ranges->split, second) : ranges->start + second;
    } else {
        return false;
    }
    return !list->bad;
}

bool mp_split_next_range(mp_split_ranges *ranges)
{
    if (ranges->is_single) {
        ranges->is_single = false;
        return true;
    }
    return ranges->split->version < 5 ? next_dwarf4_range(ranges) : next_dwarf5_range(ranges);
}
