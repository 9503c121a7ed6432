/* Function names from an ELF symbol table. */
#ifndef MP_SYMBOLS_SYMTAB_H
#define MP_SYMBOLS_SYMTAB_H

#include "lib/symbols/store.h"

#include <libelf.h>

/* Ascending. */
typedef struct {
    const uint64_t *items;
    size_t count;
} mp_address_list;

typedef struct {
    Elf *elf;
    unsigned type;
    bool is_partial; /* it has only the functions that were wanted */
    size_t strings;
    unsigned scans;
    mp_owned_ranges ranges; /* the caller clears them */
} mp_symtab;

/* False if the file, which may be NULL, has no table of this section type. Unless `wanted` is
 * empty, it keeps only the functions that hold those addresses. */
bool mp_symtab_load(mp_store *store, mp_symtab *table, Elf *elf, unsigned type,
                    mp_address_list wanted);

/* Loads the whole of a table that is partial. */
void mp_symtab_complete(mp_store *store, mp_symtab *table);

/* The mangled name of the function that holds the address, or NULL. The nearest one before it
 * would be a plausible lie in a stripped file. */
const char *mp_symtab_find(mp_symtab *table, uint64_t address);

#endif
