/* Looks names up in one module's dynamic symbols. dlsym would take the loader's lock. */
#include "capture/stacks/native/unwind.h"

#include <link.h>
#include <string.h>

typedef struct {
    const ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *gnu_hash;
    const Elf_Symndx *hash;
} symbol_table;

/* The loader adds the bias to these addresses only where it can write to them. */
static const void *locate(const mp_loaded_module *module, uintptr_t address)
{
    uintptr_t size = module->end - module->start;
    if (address - module->start >= size)
        address += module->bias;
    return address - module->start < size ? (const void *)address : NULL;
}

static symbol_table table_of(const mp_loaded_module *module)
{
    symbol_table table = {0};
    for (const ElfW(Dyn) *tag = module->dynamic; tag && tag->d_tag != DT_NULL; tag++) {
        if (tag->d_tag == DT_SYMTAB)
            table.symbols = locate(module, tag->d_un.d_ptr);
        else if (tag->d_tag == DT_STRTAB)
            table.names = locate(module, tag->d_un.d_ptr);
        else if (tag->d_tag == DT_GNU_HASH)
            table.gnu_hash = locate(module, tag->d_un.d_ptr);
        else if (tag->d_tag == DT_HASH)
            table.hash = locate(module, tag->d_un.d_ptr);
    }
    return table;
}

static bool defines(const symbol_table *table, size_t index, const char *name)
{
    const ElfW(Sym) *symbol = &table->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && strcmp(table->names + symbol->st_name, name) == 0;
}

static size_t find_by_gnu_hash(const symbol_table *table, const char *name)
{
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    const uint32_t *header = table->gnu_hash;
    uint32_t bucket_count = header[0], first_symbol = header[1], filter_words = header[2];
    const uint32_t *buckets = header + 4 + filter_words * (sizeof(ElfW(Addr)) / sizeof *header);
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        if (defines(table, index, name))
            return index;
        if (buckets[bucket_count + index - first_symbol] & 1)
            break;
    }
    return 0;
}

/* The older table is rare, so only its count of symbols is used. */
static size_t find_by_scan(const symbol_table *table, const char *name)
{
    for (size_t index = 1; index < table->hash[1]; index++)
        if (defines(table, index, name))
            return index;
    return 0;
}

uintptr_t mp_module_export(const mp_loaded_module *module, const char *name, uintptr_t *size)
{
    symbol_table table = table_of(module);
    if (!table.symbols || !table.names || (!table.gnu_hash && !table.hash))
        return 0;
    size_t index = table.gnu_hash ? find_by_gnu_hash(&table, name) : find_by_scan(&table, name);
    if (size)
        *size = table.symbols[index].st_size;
    return index ? module->bias + table.symbols[index].st_value : 0;
}
