#include "libreport/names/resolver.h"

#include "libreport/names/demangle.h"
#include "libreport/names/files.h"
#include "libreport/names/inlines.h"
#include "libreport/names/symtab.h"

#include <elfutils/libdwelf.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* Each part is opened when it is first needed. */
typedef struct {
    Elf *binary, *debug_file, *download, *shared_file;
    Dwarf *dwarf, *shared_dwarf;
    mp_units units;
    mp_symtab symtab;
    int cause; /* why there is no binary */
    bool tried_dwarf, tried_symtab, warned;
    mp_map answers[2]; /* for each mp_detail, from an address to its first symbol */
} open_module;

struct mp_resolver {
    mp_store store;
    mp_resolver_options options;
    mp_texts texts, module_keys;
    MP_VECTOR(open_module) modules; /* in the order of their keys */
    MP_VECTOR(mp_symbol) symbols;   /* each answer ends in one with no function */
};

mp_status mp_resolver_new(const mp_resolver_options *options, mp_resolver **resolver)
{
    mp_resolver_options given = options ? *options : (mp_resolver_options){0};
    mp_store store = {.allocator = given.allocator};
    *resolver = mp_zeroed(&store.allocator, sizeof **resolver);
    if (!*resolver)
        return MP_NOMEM;
    **resolver = (mp_resolver){.store = store, .options = given};
    return MP_OK;
}

mp_allocator mp_resolver_allocator(const mp_resolver *resolver)
{
    return resolver->store.allocator;
}

bool mp_resolver_has_more_debug_files(const mp_resolver *resolver)
{
    return resolver->options.debug_dir_count || resolver->options.sysroot || mp_may_download();
}

static void close_module(mp_store *store, open_module *module)
{
    mp_units_free(store, &module->units);
    MP_CLEAR(&store->allocator, module->symtab.ranges);
    mp_map_clear(&store->allocator, &module->answers[MP_DETAIL_FUNCTION]);
    mp_map_clear(&store->allocator, &module->answers[MP_DETAIL_LINES]);
    dwarf_end(module->dwarf);
    dwarf_end(module->shared_dwarf);
    elf_end(module->shared_file);
    elf_end(module->download);
    elf_end(module->debug_file);
    elf_end(module->binary);
}

void mp_resolver_free(mp_resolver *resolver)
{
    if (!resolver)
        return;
    mp_store store = resolver->store;
    for (size_t i = 0; i < resolver->modules.count; i++)
        close_module(&store, &resolver->modules.items[i]);
    MP_CLEAR(&store.allocator, resolver->modules);
    MP_CLEAR(&store.allocator, resolver->symbols);
    mp_store_free_texts(&store, &resolver->texts);
    mp_store_free_texts(&store, &resolver->module_keys);
    mp_release(&store.allocator, resolver);
}

static open_module *find_module(mp_resolver *resolver, const mp_module *wanted)
{
    char id[MP_BUILD_ID_TEXT_SIZE], key[sizeof id + PATH_MAX + 1];
    mp_build_id_text(wanted, id);
    snprintf(key, sizeof key, "%s:%s", id, wanted->path);
    uint32_t number = mp_store_number(&resolver->store, &resolver->module_keys, key);
    bool is_new = number > resolver->modules.count;
    if (is_new)
        MP_STORE_PUSH(&resolver->store, resolver->modules, (open_module){0});
    if (resolver->store.failed)
        return NULL;
    open_module *module = &resolver->modules.items[number - 1];
    if (is_new) {
        module->binary = mp_find_binary(&resolver->options, wanted, &module->cause);
        if (!mp_has_dwarf(module->binary))
            module->debug_file = mp_find_debug_file(&resolver->options, wanted, module->binary);
    }
    return module;
}

/* dwz moves what several modules have in common to one more file. libdw would look for it too, but
 * not in our directories, and would take one of another build. */
static bool link_shared_dwarf(const mp_resolver_options *options, open_module *module)
{
    mp_module shared = {0};
    const void *id;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(module->dwarf, &shared.path, &id);
    if (size == 0)
        return true;
    if (size < 0 || (size_t)size > sizeof shared.build_id)
        return false;
    shared.build_id_size = (uint8_t)size;
    memcpy(shared.build_id, id, (size_t)size);
    int cause;
    module->shared_file = mp_find_binary(options, &shared, &cause);
    if (!module->shared_file)
        module->shared_file = mp_find_debug_file(options, &shared, NULL);
    if (!module->shared_file)
        module->shared_file = mp_download_debug_file(&shared);
    if (module->shared_file)
        module->shared_dwarf = dwarf_begin_elf(module->shared_file, DWARF_C_READ, NULL);
    if (module->shared_dwarf)
        dwarf_setalt(module->dwarf, module->shared_dwarf);
    return module->shared_dwarf;
}

static void open_dwarf(mp_resolver *resolver, open_module *module, const mp_module *wanted)
{
    module->tried_dwarf = true;
    Elf *elf = module->debug_file ? module->debug_file : module->binary;
    if (!mp_has_dwarf(elf))
        elf = module->download = mp_download_debug_file(wanted);
    module->dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    if (module->dwarf && link_shared_dwarf(&resolver->options, module))
        mp_units_load(&resolver->store, &module->units, module->dwarf);
}

static const char *function_at(mp_resolver *resolver, open_module *module, uint64_t address)
{
    mp_store *store = &resolver->store;
    if (!module->tried_symtab &&
        !mp_symtab_load(store, &module->symtab, module->binary, SHT_SYMTAB) &&
        !mp_symtab_load(store, &module->symtab, module->debug_file, SHT_SYMTAB) &&
        !mp_symtab_load(store, &module->symtab, module->download, SHT_SYMTAB))
        mp_symtab_load(store, &module->symtab, module->binary, SHT_DYNSYM);
    module->tried_symtab = true;
    const char *symbol = mp_symtab_find(&module->symtab, address);
    if (!symbol)
        return "";
    char name[MP_NAME_SIZE];
    mp_demangle(symbol, name);
    return mp_store_keep(store, &resolver->texts, name);
}

static void warn_once(const mp_resolver_options *options, open_module *module, const char *path)
{
    /* The kernel's vDSO has a name but never had a file. */
    if (module->warned || !options->warn || !strchr(path, '/'))
        return;
    module->warned = true;
    const char *cause = module->cause == MP_FILE_OTHER_BUILD ? "its build id differs"
                        : module->cause == MP_FILE_NOT_ELF   ? "not an ELF file"
                                                             : strerror(module->cause);
    char message[2 * PATH_MAX];
    snprintf(message, sizeof message,
             "%.2000s%.4000s: no names (%s), so offsets are shown; --debug-dir or --sysroot can "
             "point to the build that was profiled",
             options->sysroot ? options->sysroot : "", path, cause);
    options->warn(options->warn_context, message);
}

static void add_answer(mp_resolver *resolver, open_module *module, const mp_module *wanted,
                       uint64_t address, mp_detail detail)
{
    mp_store *store = &resolver->store;
    mp_symbol found[MP_MAX_INLINES];
    size_t count = 1;
    found[0] = (mp_symbol){"", "", 0};
    if (detail == MP_DETAIL_LINES) {
        if (!module->tried_dwarf)
            open_dwarf(resolver, module, wanted);
        mp_unit *unit = mp_units_find(store, &module->units, address);
        if (unit)
            count = mp_inlines_at(store, &resolver->texts, unit, address, found);
    }
    if (!*found[count - 1].function)
        found[count - 1].function = function_at(resolver, module, address);
    if (count == 1 && !*found[0].function && !*found[0].file)
        count = 0;
    if (!module->binary && !module->debug_file && !module->download)
        warn_once(&resolver->options, module, wanted->path);
    for (size_t i = 0; i < count; i++)
        MP_STORE_PUSH(store, resolver->symbols, found[i]);
    MP_STORE_PUSH(store, resolver->symbols, (mp_symbol){0});
}

mp_status mp_resolver_look_up(mp_resolver *resolver, const mp_module *module, uint64_t address,
                              mp_detail detail, const mp_symbol **symbols, size_t *count)
{
    open_module *open = find_module(resolver, module);
    uint32_t first = (uint32_t)resolver->symbols.count;
    if (open && !mp_store_get(&open->answers[detail], address, &first)) {
        add_answer(resolver, open, module, address, detail);
        mp_store_put(&resolver->store, &open->answers[detail], address, first);
    }
    if (resolver->store.failed)
        return MP_NOMEM;
    *symbols = &resolver->symbols.items[first];
    for (*count = 0; (*symbols)[*count].function;)
        ++*count;
    return MP_OK;
}
