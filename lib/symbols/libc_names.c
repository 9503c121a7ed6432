#include "lib/symbols/libc_names.h"

#include "lib/symbols/sections.h"

#include <dwarf.h>
#include <gelf.h>
#include <string.h>

static const struct {
    const char *exported, *inner;
} jumps[MP_LIBC_NAMES] = {{"localtime", "__tz_convert"},
                          {"setenv", "__add_to_environ"},
                          {"dcgettext", "__dcigettext"},
                          {"fopen", "__fopen_internal"}};

/* The file's bytes from an address to the end of the segment of this type that holds it. Address 0
 * takes the first such segment whole, and is set to its start. */
static mp_cursor segment_bytes(Elf *elf, unsigned type, uint64_t *address)
{
    size_t size = 0;
    const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &size);
    GElf_Phdr segment;
    for (int i = 0; file && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t offset = *address ? *address - segment.p_vaddr : 0;
        if (segment.p_type != type || offset >= segment.p_filesz || segment.p_offset > size ||
            segment.p_filesz > size - segment.p_offset)
            continue;
        *address = segment.p_vaddr + offset;
        return mp_cursor_over(file + segment.p_offset + offset,
                              (size_t)(segment.p_filesz - offset));
    }
    return (mp_cursor){0};
}

/* The start of the next function, or 0 unless one starts at the address. */
static uint64_t function_end(Elf *elf, uint64_t address)
{
    enum { HEADER = 12, ENTRY = 8 };
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    uint64_t base = 0;
    const mp_cursor table = segment_bytes(elf, PT_GNU_EH_FRAME, &base);
    if (mp_left(&table) < HEADER || memcmp(table.next, usual, sizeof usual) != 0)
        return 0;
    for (size_t at = HEADER; at + 2 * ENTRY <= mp_left(&table); at += ENTRY)
        if (base + (uint64_t)(int32_t)mp_load32(table.next + at) == address)
            return base + (uint64_t)(int32_t)mp_load32(table.next + at + ENTRY);
    return 0;
}

/* Where the code would jump if it began with an instruction, or 0. */
static uint64_t jump_target(unsigned machine, const uint8_t *code, size_t size, uint64_t address)
{
    if (machine == EM_X86_64 && size >= 5 && *code == 0xe9)
        return address + 5 + (uint64_t)(int32_t)mp_load32(code + 1);
    if (machine == EM_X86_64 && size >= 2 && *code == 0xeb)
        return address + 2 + (uint64_t)(int8_t)code[1];
    if (machine == EM_AARCH64 && size >= 4 && address % 4 == 0 && mp_load32(code) >> 26 == 5)
        return address + (uint64_t)((int32_t)(mp_load32(code) << 6) / 16);
    return 0;
}

/* The one function without a name that this one jumps to, or 0. */
static uint64_t sole_target(mp_symtab *exported, unsigned machine, const mp_owned_range *function)
{
    uint64_t start = function->start, found = 0;
    const mp_cursor code = segment_bytes(exported->elf, PT_LOAD, &start);
    const size_t size = (size_t)MP_LOWER(function->end - function->start, mp_left(&code));
    for (size_t at = 0; at < size; at++) {
        uint64_t target = jump_target(machine, code.next + at, size - at, start + at);
        if (!target || target == found || mp_store_scan_ranges(&exported->ranges, target) ||
            !function_end(exported->elf, target))
            continue;
        if (found)
            return 0;
        found = target;
    }
    return found;
}

void mp_libc_names_load(mp_libc_names *names, mp_symtab *exported)
{
    enum { LONGEST_WRAPPER = 1024 };
    GElf_Ehdr file;
    if (!exported->elf || !gelf_getehdr(exported->elf, &file))
        return;
    bool tried[MP_LIBC_NAMES] = {0};
    for (size_t i = 0; i < exported->ranges.count; i++) {
        const mp_owned_range *range = &exported->ranges.items[i];
        const char *name = elf_strptr(exported->elf, exported->strings, (uint32_t)range->owner);
        for (size_t j = 0; name && j < MP_LIBC_NAMES; j++) {
            if (tried[j] || strcmp(name, jumps[j].exported) != 0 ||
                range->end - range->start > LONGEST_WRAPPER)
                continue;
            tried[j] = true;
            uint64_t start = sole_target(exported, file.e_machine, range);
            names->functions[j].start = start;
            names->functions[j].end = start ? function_end(exported->elf, start) : 0;
        }
    }
}

const char *mp_libc_names_find(const mp_libc_names *names, uint64_t address)
{
    for (size_t i = 0; i < MP_LIBC_NAMES; i++)
        if (address >= names->functions[i].start && address < names->functions[i].end)
            return jumps[i].inner;
    return NULL;
}
