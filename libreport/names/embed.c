#include "libreport/names/embed.h"

#include "libfmt/evidence.h"
#include "libreport/names/files.h"
#include "libreport/names/roles.h"
#include "libreport/names/store.h"

#include <stdlib.h>

typedef struct {
    uint64_t address;
    mp_detail detail;
    bool is_named; /* by the inputs, but with no line */
} wanted_address;

/* The modules of all streams that one SYMBOLS record would apply to. */
typedef struct {
    mp_module module;
    bool is_runtime;
    MP_VECTOR(wanted_address) addresses;
    mp_map seen;
} wanted_module;

typedef struct {
    mp_store store;
    bool may_find_lines;
    mp_texts keys, paths;
    MP_VECTOR(wanted_module) modules; /* in the order of their keys */
    MP_VECTOR(mp_location) locations;
    MP_VECTOR(mp_symbol) symbols;
} embedding;

static wanted_module *find_module(embedding *e, const mp_module *module)
{
    char id[MP_BUILD_ID_TEXT_SIZE + 1] = "#";
    mp_build_id_text(module, id + 1);
    const char *key = module->build_id_size || !*module->path ? id : module->path;
    uint32_t number = mp_store_number(&e->store, &e->keys, key);
    if (number > e->modules.count) {
        wanted_module fresh = {.module = *module, .is_runtime = mp_is_runtime_module(module->path)};
        fresh.module.path = mp_store_keep(&e->store, &e->paths, module->path);
        MP_STORE_PUSH(&e->store, e->modules, fresh);
    }
    return e->store.failed ? NULL : &e->modules.items[number - 1];
}

static mp_status want_frame(embedding *e, mp_reader *reader, size_t stream, const mp_frame *frame)
{
    const mp_module *module = mp_reader_module(reader, stream, frame->module);
    if (!module)
        return MP_OK;
    wanted_module *wanted = find_module(e, module);
    uint32_t unused;
    if (!wanted)
        return MP_NOMEM;
    if (mp_store_get(&wanted->seen, frame->address, &unused))
        return MP_OK;
    mp_store_put(&e->store, &wanted->seen, frame->address, 0);
    const mp_symbol *symbols;
    size_t count;
    mp_status status = mp_reader_symbols(reader, module, frame->address, &symbols, &count);
    if (status != MP_OK && status != MP_END)
        return status;
    /* Nobody is sent to a line of the runtime or the interpreter, and their debug files are large
     * and compressed: unpacking the C library's would cost more than all else in a short run. */
    bool brief = wanted->is_runtime || frame->kind == MP_FRAME_INTERPRETER;
    if (status == MP_OK && (brief || !e->may_find_lines || (count && symbols->line)))
        return MP_OK;
    wanted_address address = {frame->address, brief ? MP_DETAIL_FUNCTION : MP_DETAIL_LINES,
                              count != 0};
    MP_STORE_PUSH(&e->store, wanted->addresses, address);
    return MP_OK;
}

static mp_status want_stream(embedding *e, mp_reader *reader, size_t stream)
{
    mp_status status = mp_reader_load_definitions(reader, stream);
    mp_frame frame;
    for (uint32_t id = 0; status == MP_OK && (id = mp_reader_next_frame(reader, stream, id));)
        if (mp_reader_frame(reader, stream, id, &frame) &&
            (frame.kind == MP_FRAME_NATIVE || frame.kind == MP_FRAME_INTERPRETER))
            status = want_frame(e, reader, stream, &frame);
    mp_reader_unload_definitions(reader, stream);
    return e->store.failed ? MP_NOMEM : status;
}

static int compare_addresses(const void *left, const void *right)
{
    const wanted_address *a = left, *b = right;
    return MP_ORDER(a->address, b->address);
}

static mp_status write_module(embedding *e, wanted_module *wanted, mp_resolver *resolver,
                              mp_writer *writer)
{
    wanted_address *addresses = wanted->addresses.items;
    MP_SORT(wanted->addresses, compare_addresses);
    e->locations.count = e->symbols.count = 0;
    for (size_t i = 0; i < wanted->addresses.count; i++) {
        mp_location found = {.address = addresses[i].address};
        mp_status status = mp_resolver_look_up(resolver, &wanted->module, found.address,
                                               addresses[i].detail, &found.symbols, &found.count);
        if (status != MP_OK)
            return status;
        if (found.count && addresses[i].is_named && !found.symbols->line)
            continue;
        for (size_t level = 0; level < found.count; level++)
            MP_STORE_PUSH(&e->store, e->symbols, found.symbols[level]);
        if (found.count)
            MP_STORE_PUSH(&e->store, e->locations, found);
    }
    if (e->store.failed)
        return MP_NOMEM;
    mp_location *locations = e->locations.items;
    const mp_symbol *next = e->symbols.items;
    for (size_t i = 0; i < e->locations.count; next += locations[i++].count)
        locations[i].symbols = next;
    return e->locations.count
               ? mp_writer_symbols(writer, &wanted->module, locations, e->locations.count)
               : MP_OK;
}

mp_status mp_embed_symbols(mp_resolver *resolver, mp_reader *reader, mp_writer *writer)
{
    embedding e = {.store.allocator = mp_resolver_allocator(resolver),
                   .may_find_lines = mp_resolver_has_more_debug_files(resolver)};
    mp_status status = MP_OK;
    for (size_t i = 0; status == MP_OK && i < mp_reader_stream_count(reader); i++)
        status = want_stream(&e, reader, i);
    wanted_module *modules = e.modules.items;
    for (size_t i = 0; i < e.modules.count; i++) {
        if (status == MP_OK)
            status = write_module(&e, &modules[i], resolver, writer);
        MP_CLEAR(&e.store.allocator, modules[i].addresses);
        mp_map_clear(&e.store.allocator, &modules[i].seen);
    }
    MP_CLEAR(&e.store.allocator, e.modules);
    MP_CLEAR(&e.store.allocator, e.locations);
    MP_CLEAR(&e.store.allocator, e.symbols);
    mp_store_free_texts(&e.store, &e.keys);
    mp_store_free_texts(&e.store, &e.paths);
    return status;
}
