/* The files of one module, and what they say of an address. Each is opened when first needed. */
#ifndef MP_SYMBOLS_MODULE_H
#define MP_SYMBOLS_MODULE_H

#include "lib/symbols/files.h"
#include "lib/symbols/inlines.h"
#include "lib/symbols/libc_names.h"

typedef struct {
    mp_found_file binary, debug_file, download, shared_file;
    mp_dwarf_file dwarf, shared_dwarf;
    mp_elf_image mini_debug_info;
    mp_units units;
    mp_symtab symtab, mini_symtab;
    mp_address_list expected; /* all that will be asked for, for now; or empty */
    mp_libc_names libc_names;
    bool tried_dwarf, tried_symtab;
    /* Each is NULL, or why addresses lack a line, inlined calls or a function. */
    const char *lines_warning, *split_warning, *symtab_warning;
} mp_module_files;

/* The texts of warnings and names are kept in `texts`. */
typedef struct {
    mp_finder *finder;
    mp_texts *texts;
    const mp_module *module;
    mp_module_files *files;
} mp_module_context;

typedef struct {
    mp_symbol symbols[MP_MAX_INLINES];
    const char *linkage[MP_MAX_INLINES]; /* "" if it is the function's name, or is not known */
    size_t count;
    const char *warning;
    bool has_file;
} mp_address_names;

/* `files` starts zeroed. */
void mp_module_open(const mp_module_context *context);
void mp_module_close(mp_store *store, mp_module_files *files);

void mp_module_name(const mp_module_context *context, uint64_t address, mp_lookup_depth detail,
                    mp_address_names *names);

#endif
