#include "lib/symbols/embed.h"

#include "lib/symbols/binary.h"
#include "lib/symbols/extras.h"
#include "lib/symbols/roles.h"
#include "lib/symbols/store.h"
#include "libfmt/evidence.h"

#include <stdlib.h>

typedef struct {
    uint64_t address;
    mp_lookup_depth detail;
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
    mp_resolver *resolver;
    mp_reader *reader;
    mp_writer *writer;
    bool may_find_lines;
    mp_texts keys, paths;
    MP_VECTOR(wanted_module) modules;  /* in the order of their keys */
    mp_map module_of_id;               /* for the stream at hand, positions among those */
    MP_VECTOR(uint64_t) jit_addresses; /* of the stream at hand */
    MP_VECTOR(mp_location) locations;  /* of the record at hand, with their levels in `symbols` */
    MP_VECTOR(mp_symbol) symbols;
} embedding;

static wanted_module *find_module(embedding *e, uint32_t module_id, const mp_module *module)
{
    uint32_t known;
    if (mp_store_get(&e->module_of_id, module_id, &known))
        return &e->modules.items[known];
    char id[MP_BUILD_ID_TEXT_SIZE + 1] = "#";
    mp_build_id_text(module, id + 1);
    const char *key = module->build_id_size || !*module->path ? id : module->path;
    uint32_t number = mp_intern_number(&e->store, &e->keys, key);
    if (number > e->modules.count) {
        wanted_module fresh = {.module = *module, .is_runtime = mp_is_runtime_module(module->path)};
        fresh.module.path = mp_intern(&e->store, &e->paths, module->path);
        MP_PUSH(&e->store, e->modules, fresh);
    }
    if (!e->store.failed)
        mp_store_put(&e->store, &e->module_of_id, module_id, number - 1);
    return e->store.failed ? NULL : &e->modules.items[number - 1];
}

static mp_status want_frame(embedding *e, size_t stream, const mp_frame *frame)
{
    const mp_module *module = mp_reader_module(e->reader, stream, frame->module);
    if (!module)
        return MP_OK;
    wanted_module *wanted = find_module(e, frame->module, module);
    uint32_t unused;
    if (!wanted)
        return MP_NOMEM;
    if (mp_store_get(&wanted->seen, frame->address, &unused))
        return MP_OK;
    mp_store_put(&e->store, &wanted->seen, frame->address, 0);
    const mp_symbol *symbols;
    size_t count;
    mp_status status = mp_reader_symbols(e->reader, module, frame->address, &symbols, &count);
    if (status != MP_OK && status != MP_END)
        return status;
    /* Nobody is sent to a line of the runtime or the interpreter, and their debug files are large
     * and compressed: unpacking the C library's would cost more than all else in a short run. */
    bool brief = wanted->is_runtime || frame->kind == MP_FRAME_INTERPRETER;
    if (status == MP_OK && (brief || !e->may_find_lines || (count && symbols->line)))
        return MP_OK;
    wanted_address address = {frame->address, brief ? MP_DETAIL_FUNCTION : MP_DETAIL_LINES,
                              count != 0};
    MP_PUSH(&e->store, wanted->addresses, address);
    return MP_OK;
}

static void add_location(embedding *e, uint64_t address, const mp_symbol *symbols, size_t count)
{
    for (size_t level = 0; level < count; level++)
        MP_PUSH(&e->store, e->symbols, symbols[level]);
    MP_PUSH(&e->store, e->locations, ((mp_location){address, NULL, count}));
}

static mp_status write_locations(embedding *e, const mp_module *module)
{
    if (e->store.failed)
        return MP_NOMEM;
    mp_location *locations = e->locations.items;
    size_t count = e->locations.count;
    for (size_t i = 0, level = 0; i < count; level += locations[i++].count)
        locations[i].symbols = locations[i].count ? &e->symbols.items[level] : NULL;
    e->locations.count = e->symbols.count = 0;
    return count ? mp_writer_symbols(e->writer, module, locations, count) : MP_OK;
}

static int compare_numbers(const void *left, const void *right)
{
    return MP_ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Once a map has been read, an address that it does not name is stored too, so that no reader tries
 * the map again when its pid is another process's. */
static mp_status write_jit_names(embedding *e, size_t stream)
{
    MP_SORT(e->jit_addresses, compare_numbers);
    const uint64_t *addresses = e->jit_addresses.items;
    mp_status status = MP_OK;
    for (size_t i = 0; status == MP_OK && i < e->jit_addresses.count; i++) {
        mp_answer answer;
        if (i && addresses[i] == addresses[i - 1])
            continue;
        status = mp_embedded_jit_symbols(e->reader, stream, addresses[i], &answer.symbols,
                                         &answer.count);
        if (status != MP_END)
            continue;
        status = mp_resolver_ask_jit(e->resolver, e->reader, stream, addresses[i], &answer);
        if (status == MP_OK)
            status = mp_resolver_warn(e->resolver, answer.warning);
        if (answer.has_file)
            add_location(e, addresses[i], answer.symbols, answer.count);
    }
    e->jit_addresses.count = 0;
    char path[MP_EXTRA_PATH_SIZE];
    mp_module jit = mp_jit_module(mp_reader_stream(e->reader, stream)->header.id, path);
    return status == MP_OK ? write_locations(e, &jit) : status;
}

static mp_status visit_stream(embedding *e, size_t stream)
{
    mp_status status = mp_reader_load_definitions(e->reader, stream);
    mp_frame frame;
    for (uint32_t id = 0; status == MP_OK && (id = mp_reader_next_frame(e->reader, stream, id));) {
        if (!mp_reader_frame(e->reader, stream, id, &frame))
            continue;
        if (mp_is_jit_frame(&frame))
            MP_PUSH(&e->store, e->jit_addresses, frame.address);
        else if (frame.kind == MP_FRAME_NATIVE || frame.kind == MP_FRAME_INTERPRETER)
            status = want_frame(e, stream, &frame);
    }
    if (status == MP_OK)
        status = write_jit_names(e, stream);
    mp_reader_unload_definitions(e->reader, stream);
    mp_map_clear(&e->store.allocator, &e->module_of_id);
    return e->store.failed ? MP_NOMEM : status;
}

static int compare_addresses(const void *left, const void *right)
{
    const wanted_address *a = left, *b = right;
    return MP_ORDER(a->address, b->address);
}

/* The second time round, for the details, the resolver has its answers ready. */
static mp_status write_module(embedding *e, const wanted_module *wanted, bool details)
{
    for (size_t i = 0; i < wanted->addresses.count; i++) {
        const wanted_address *at = &wanted->addresses.items[i];
        mp_answer answer;
        mp_status status =
            mp_resolver_ask(e->resolver, &wanted->module, at->address, at->detail, &answer);
        if (status == MP_OK)
            status = mp_resolver_warn(e->resolver, answer.warning);
        if (status != MP_OK)
            return status;
        if (answer.count && (!at->is_named || answer.symbols->line))
            add_location(e, at->address, details ? answer.details : answer.symbols, answer.count);
        else if (details && answer.count && !*answer.warning) /* withdraws an earlier warning */
            add_location(e, at->address, &(mp_symbol){answer.details->function, "", 1}, 1);
    }
    char path[MP_EXTRA_PATH_SIZE];
    mp_module module = details ? mp_details_module(&wanted->module, path) : wanted->module;
    return write_locations(e, &module);
}

static mp_status write_names_and_details(embedding *e, wanted_module *wanted)
{
    MP_VECTOR(uint64_t) addresses = {0};
    if (!wanted->addresses.count)
        return MP_OK;
    MP_SORT(wanted->addresses, compare_addresses);
    for (size_t i = 0; i < wanted->addresses.count; i++)
        MP_PUSH(&e->store, addresses, wanted->addresses.items[i].address);
    mp_resolver_expect(e->resolver, &wanted->module, addresses.items, addresses.count);
    mp_status status = e->store.failed ? MP_NOMEM : write_module(e, wanted, false);
    if (status == MP_OK)
        status = write_module(e, wanted, true);
    mp_resolver_expect(e->resolver, &wanted->module, NULL, 0);
    MP_CLEAR(&e->store.allocator, addresses);
    return status;
}

mp_status mp_embed_symbols(mp_resolver *resolver, mp_reader *reader, mp_writer *writer)
{
    embedding e = {.store.allocator = mp_resolver_allocator(resolver),
                   .resolver = resolver,
                   .reader = reader,
                   .writer = writer,
                   .may_find_lines = mp_resolver_has_more_debug_files(resolver)};
    mp_status status = MP_OK;
    for (size_t i = 0; status == MP_OK && i < mp_reader_stream_count(reader); i++)
        status = visit_stream(&e, i);
    wanted_module *modules = e.modules.items;
    for (size_t i = 0; i < e.modules.count; i++) {
        if (status == MP_OK)
            status = write_names_and_details(&e, &modules[i]);
        MP_CLEAR(&e.store.allocator, modules[i].addresses);
        mp_map_clear(&e.store.allocator, &modules[i].seen);
    }
    MP_CLEAR(&e.store.allocator, e.modules);
    MP_CLEAR(&e.store.allocator, e.jit_addresses);
    MP_CLEAR(&e.store.allocator, e.locations);
    MP_CLEAR(&e.store.allocator, e.symbols);
    mp_texts_clear(&e.store, &e.keys);
    mp_texts_clear(&e.store, &e.paths);
    return status;
}
