#include "lib/symbols/symtab.h"

#include "lib/symbols/sections.h"

#include <gelf.h>
#include <limits.h>

enum { SCANS_BEFORE_SORTING = 30 };

/* Among aliases the lowest wins: the exported name with the fewest underscores, so "strdup"
 * before "__strdup" before "__GI___strdup". The low half is where the name is. */
static uint64_t preference(const GElf_Sym *symbol, const Elf_Data *strings)
{
    const char *text = strings->d_buf;
    uint64_t underscores = 0;
    for (size_t i = symbol->st_name; i < strings->d_size && text[i] == '_' && underscores < 3; i++)
        underscores++;
    uint64_t local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
    return local << 34 | underscores << 32 | symbol->st_name;
}

static bool holds_any(uint64_t start, uint64_t size, mp_address_list wanted)
{
    const uint64_t *at = wanted.items;
    for (size_t left = wanted.count; left > 1; left -= left / 2)
        at += at[left / 2 - 1] < start ? left / 2 : 0;
    return *at - start < size;
}

bool mp_symtab_load(mp_store *store, mp_symtab *table, Elf *elf, unsigned type,
                    mp_address_list wanted)
{
    GElf_Ehdr file;
    GElf_Shdr header;
    Elf_Scn *section = mp_next_section(elf, NULL, type);
    if (!section || !gelf_getshdr(section, &header) || !gelf_getehdr(elf, &file))
        return false;
    Elf_Data *symbols = elf_getdata(section, NULL);
    Elf_Data *strings = elf_getdata(elf_getscn(elf, header.sh_link), NULL);
    if (!symbols || !strings || !strings->d_buf)
        return false;
    table->elf = elf;
    table->type = type;
    table->is_partial = wanted.count;
    table->strings = header.sh_link;
    uint64_t thumb_bit = file.e_machine == EM_ARM;
    GElf_Sym symbol;
    for (int i = 1; i < INT_MAX && !store->failed && gelf_getsym(symbols, i, &symbol); i++) {
        int kind = GELF_ST_TYPE(symbol.st_info);
        uint64_t start = symbol.st_value & ~thumb_bit;
        if ((kind == STT_FUNC || kind == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF &&
            (!wanted.count || holds_any(start, symbol.st_size, wanted)))
            mp_store_add_range(store, &table->ranges, start, start + symbol.st_size,
                               preference(&symbol, strings));
    }
    return true;
}

void mp_symtab_complete(mp_store *store, mp_symtab *table)
{
    if (!table->is_partial)
        return;
    table->ranges.count = table->scans = 0;
    mp_symtab_load(store, table, table->elf, table->type, (mp_address_list){0});
}

/* A short run has a handful of frames in the C library, and sorting costs as much as many scans. */
static const mp_owned_range *find_range(mp_symtab *table, uint64_t address)
{
    if (table->scans == SCANS_BEFORE_SORTING)
        return mp_store_find_range(&table->ranges, address);
    if (++table->scans == SCANS_BEFORE_SORTING)
        mp_store_sort_ranges(&table->ranges);
    return mp_store_scan_ranges(&table->ranges, address);
}

const char *mp_symtab_find(mp_symtab *table, uint64_t address)
{
    const mp_owned_range *range = find_range(table, address);
    return range ? elf_strptr(table->elf, table->strings, (uint32_t)range->owner) : NULL;
}
