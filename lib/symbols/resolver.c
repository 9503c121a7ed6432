#include "lib/symbols/resolver.h"

#include "lib/symbols/module.h"
#include "lib/symbols/perf_map.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    mp_module_files files;
    mp_map answers[2]; /* for each mp_lookup_depth, from an address to its kept answer */
} open_module;

typedef struct {
    const char *warning;
    uint32_t first; /* of its symbols, which its details follow */
    uint8_t count;
    bool has_file;
} kept_answer;

struct mp_resolver {
    mp_store store;
    mp_resolver_options options;
    mp_finder finder;
    mp_texts texts, module_keys, warnings;
    MP_VECTOR(open_module) modules; /* in the order of their keys */
    mp_module latest;               /* the one that was last asked for, and its number or 0 */
    uint32_t latest_number;
    MP_VECTOR(kept_answer) answers;
    MP_VECTOR(mp_symbol) symbols;
    mp_perf_maps perf_maps;
};

mp_status mp_resolver_new(const mp_resolver_options *options, mp_resolver **resolver)
{
    mp_resolver_options given = options ? *options : (mp_resolver_options){0};
    mp_store store = {.allocator = given.allocator};
    *resolver = mp_zeroed(&store.allocator, sizeof **resolver);
    if (!*resolver)
        return MP_NOMEM;
    **resolver = (mp_resolver){.store = store, .options = given};
    (*resolver)->finder =
        (mp_finder){.store = &(*resolver)->store, .options = &(*resolver)->options};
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
    mp_module_close(store, &module->files);
    mp_map_clear(&store->allocator, &module->answers[MP_DETAIL_FUNCTION]);
    mp_map_clear(&store->allocator, &module->answers[MP_DETAIL_LINES]);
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
    MP_CLEAR(&store.allocator, resolver->answers);
    mp_perf_maps_free(&store, &resolver->perf_maps);
    mp_finder_free(&resolver->finder);
    mp_texts_clear(&store, &resolver->warnings);
    mp_texts_clear(&store, &resolver->texts);
    mp_texts_clear(&store, &resolver->module_keys);
    mp_release(&store.allocator, resolver);
}

static mp_module_context context_for(mp_resolver *resolver, open_module *open,
                                     const mp_module *module)
{
    return (mp_module_context){&resolver->finder, &resolver->texts, module, &open->files};
}

static bool are_same_module(const mp_module *a, const mp_module *b)
{
    return a->build_id_size == b->build_id_size &&
           memcmp(a->build_id, b->build_id, a->build_id_size) == 0 && strcmp(a->path, b->path) == 0;
}

static open_module *find_module(mp_resolver *resolver, const mp_module *wanted)
{
    if (resolver->latest_number && are_same_module(&resolver->latest, wanted))
        return &resolver->modules.items[resolver->latest_number - 1];
    char id[MP_BUILD_ID_TEXT_SIZE], key[sizeof id + PATH_MAX + 1];
    mp_build_id_text(wanted, id);
    snprintf(key, sizeof key, "%s:%s", id, wanted->path);
    uint32_t number = mp_intern_number(&resolver->store, &resolver->module_keys, key);
    bool is_new = number > resolver->modules.count;
    if (is_new)
        MP_PUSH(&resolver->store, resolver->modules, (open_module){0});
    resolver->latest = *wanted;
    resolver->latest.path = mp_intern(&resolver->store, &resolver->texts, wanted->path);
    resolver->latest_number = resolver->store.failed ? 0 : number;
    if (resolver->store.failed)
        return NULL;
    open_module *module = &resolver->modules.items[number - 1];
    mp_module_context context = context_for(resolver, module, wanted);
    if (is_new)
        mp_module_open(&context);
    return module;
}

static void add_answer(mp_resolver *resolver, open_module *open, const mp_module *module,
                       uint64_t address, mp_lookup_depth detail)
{
    mp_store *store = &resolver->store;
    mp_module_context context = context_for(resolver, open, module);
    mp_address_names names;
    mp_module_name(&context, address, detail, &names);
    kept_answer kept = {names.warning, (uint32_t)resolver->symbols.count, (uint8_t)names.count,
                        names.has_file};
    for (size_t i = 0; i < names.count; i++)
        MP_PUSH(store, resolver->symbols, names.symbols[i]);
    for (size_t i = 0; i < names.count; i++) {
        mp_symbol details = {names.linkage[i], i ? "" : names.warning, names.symbols[i].line};
        MP_PUSH(store, resolver->symbols, details);
    }
    mp_store_put(store, &open->answers[detail], address, resolver->answers.count);
    MP_PUSH(store, resolver->answers, kept);
}

mp_status mp_resolver_ask(mp_resolver *resolver, const mp_module *module, uint64_t address,
                          mp_lookup_depth detail, mp_answer *answer)
{
    *answer = (mp_answer){.warning = ""};
    open_module *open = find_module(resolver, module);
    uint32_t index = (uint32_t)resolver->answers.count;
    if (open && !mp_store_get(&open->answers[detail], address, &index))
        add_answer(resolver, open, module, address, detail);
    if (resolver->store.failed)
        return MP_NOMEM;
    const kept_answer *kept = &resolver->answers.items[index];
    *answer =
        (mp_answer){.count = kept->count, .warning = kept->warning, .has_file = kept->has_file};
    if (kept->count) {
        answer->symbols = &resolver->symbols.items[kept->first];
        answer->details = answer->symbols + kept->count;
    }
    return MP_OK;
}

/* A table that was loaded for earlier addresses is completed when it is next needed. */
void mp_resolver_expect(mp_resolver *resolver, const mp_module *module, const uint64_t *addresses,
                        size_t count)
{
    open_module *open = find_module(resolver, module);
    if (open)
        open->files.expected = (mp_address_list){addresses, open->files.tried_symtab ? 0 : count};
}

mp_status mp_resolver_ask_jit(mp_resolver *resolver, const mp_reader *reader, size_t stream,
                              uint64_t address, mp_answer *answer)
{
    mp_perf_maps_ask(&resolver->store, &resolver->texts, &resolver->perf_maps, reader, stream,
                     address, answer);
    return resolver->store.failed ? MP_NOMEM : MP_OK;
}

mp_status mp_resolver_warn(mp_resolver *resolver, const char *warning)
{
    size_t given = resolver->warnings.copies.count;
    if (resolver->options.warn &&
        mp_intern_number(&resolver->store, &resolver->warnings, warning) > given)
        resolver->options.warn(resolver->options.warn_context, warning);
    return resolver->store.failed ? MP_NOMEM : MP_OK;
}

mp_status mp_resolver_look_up(mp_resolver *resolver, const mp_module *module, uint64_t address,
                              mp_lookup_depth detail, const mp_symbol **symbols, size_t *count)
{
    mp_answer answer;
    mp_status status = mp_resolver_ask(resolver, module, address, detail, &answer);
    *symbols = answer.symbols;
    *count = answer.count;
    return status == MP_OK ? mp_resolver_warn(resolver, answer.warning) : status;
}
