/* Finds the files that belong to a module, and no others. */
#ifndef MP_SYMBOLS_FILES_H
#define MP_SYMBOLS_FILES_H

#include "lib/symbols/binary.h"
#include "lib/symbols/lookup.h"
#include "lib/symbols/store.h"

typedef struct {
    uint64_t id_hash;
    const char *path;
} mp_listed_file;

/* Set the first two members, and zero the rest. */
typedef struct {
    mp_store *store;
    const mp_resolver_options *options;
    mp_texts paths;
    MP_VECTOR(mp_listed_file) listed; /* the ELF files under the debug directories */
    bool has_listed;
} mp_finder;

void mp_finder_free(mp_finder *finder);

/* The path lives as long as the finder. With no `elf`, it and the cause are those of a file that
 * was turned down, or NULL and 0. */
typedef struct {
    Elf *elf; /* as from mp_open_elf */
    const char *path;
    int cause;
} mp_found_file;

mp_found_file mp_find_binary(mp_finder *finder, const mp_module *module);

/* A separate file with DWARF, or else one with a symbol table. `binary` may be NULL. */
mp_found_file mp_find_debug_file(mp_finder *finder, const mp_module *module, Elf *binary);

/* The file to which dwz moved a part of this one's DWARF. All is 0 if it refers to none. */
mp_found_file mp_find_shared_file(mp_finder *finder, const mp_found_file *user);

/* Nothing, at once, unless the user has set DEBUGINFOD_URLS. */
mp_found_file mp_download_debug_file(mp_finder *finder, const mp_module *module);
bool mp_may_download(void);

#endif
