#include "lib/edit/copier.h"

#include "lib/symbols/embed.h"
#include "libfmt/missing.h"

#include <stdlib.h>
#include <string.h>

static void check(mp_copier *copier, mp_status status)
{
    if (copier->status == MP_OK)
        copier->status = copier->aliases && copier->aliases->store.failed ? MP_NOMEM : status;
}

/* One string has an alias for each kind of use. */
static uint64_t key_of(size_t stream, unsigned use, uint32_t id)
{
    return mp_map_key(stream * MP_ALIAS_KIND_COUNT + use, id);
}

/* Replaces an id by its new one. True if that is its first use, so that it needs its definition. */
static bool renumber_use(mp_copier *copier, mp_map *table, size_t stream, unsigned use,
                         uint32_t *id)
{
    if (!*id)
        return false;
    uint64_t key = key_of(stream, use, *id);
    const mp_map_slot *known = mp_map_get(table, key);
    *id = known ? known->value : (uint32_t)table->count + 1;
    if (known)
        return false;
    check(copier, mp_map_put(table, (mp_map_slot){key, *id, 0}) ? MP_OK : MP_NOMEM);
    check(copier, mp_reader_load_definitions(copier->reader, stream));
    return copier->status == MP_OK;
}

static bool renumber(mp_copier *copier, mp_map *table, size_t stream, uint32_t *id)
{
    return renumber_use(copier, table, stream, 0, id);
}

static mp_module as_written(const mp_copier *copier, const mp_module *module)
{
    return copier->aliases ? mp_alias_module(copier->aliases, module) : *module;
}

static uint32_t copy_string(mp_copier *copier, size_t stream, mp_alias_kind kind, uint32_t old)
{
    uint32_t id = old;
    if (renumber_use(copier, &copier->strings, stream, copier->aliases ? kind : 0, &id)) {
        const char *text = mp_reader_string(copier->reader, stream, old);
        if (text && copier->aliases)
            text = mp_alias(copier->aliases, kind, text);
        if (text)
            check(copier, mp_writer_string(copier->writer, id, text));
    }
    return id;
}

static uint32_t copy_module(mp_copier *copier, size_t stream, uint32_t old)
{
    uint32_t id = old;
    if (renumber(copier, &copier->modules, stream, &id)) {
        const mp_module *module = mp_reader_module(copier->reader, stream, old);
        if (module) {
            mp_module written = as_written(copier, module);
            check(copier, mp_writer_module(copier->writer, id, &written));
        }
    }
    return id;
}

static uint32_t copy_frame(mp_copier *copier, size_t stream, uint32_t old)
{
    uint32_t id = old;
    mp_frame frame;
    if (!renumber(copier, &copier->frames, stream, &id) ||
        !mp_reader_frame(copier->reader, stream, old, &frame) || frame.kind == MP_FRAME_UNKNOWN ||
        frame.kind > MP_FRAME_CUT)
        return id;
    const mp_module *module = mp_reader_module(copier->reader, stream, frame.module);
    if (module || mp_is_jit_frame(&frame)) {
        mp_used_address *used = MP_APPEND(copier->addresses);
        if (used)
            *used = (mp_used_address){module, frame.address, stream,
                                      mp_writer_open_stream(copier->writer)};
        else
            check(copier, MP_NOMEM);
    }
    frame.module = copy_module(copier, stream, frame.module);
    frame.function = copy_string(copier, stream, MP_ALIAS_FUNCTION, frame.function);
    frame.file =
        copy_string(copier, stream, frame.kind == MP_FRAME_PYTHON ? MP_ALIAS_SCRIPT : MP_ALIAS_FILE,
                    frame.file);
    check(copier, mp_writer_frame(copier->writer, id, &frame));
    return id;
}

static uint32_t copy_stack(mp_copier *copier, size_t stream, uint32_t stack)
{
    uint32_t parent, frame, id = 0;
    copier->path.count = 0;
    while (stack && copier->status == MP_OK) {
        const mp_map_slot *known = mp_map_get(&copier->stacks, key_of(stream, 0, stack));
        if (known) {
            id = known->value;
            break;
        }
        uint32_t *step = MP_APPEND(copier->path);
        check(copier, step ? mp_reader_load_definitions(copier->reader, stream) : MP_NOMEM);
        if (step)
            *step = stack;
        if (!mp_reader_stack(copier->reader, stream, stack, &stack, &frame))
            break;
    }
    /* Outermost first, since a parent needs the lower id. */
    for (size_t i = copier->path.count; i--;) {
        uint32_t old = copier->path.items[i], new_parent = id;
        id = old;
        if (renumber(copier, &copier->stacks, stream, &id) &&
            mp_reader_stack(copier->reader, stream, old, &parent, &frame))
            check(copier, mp_writer_stack(copier->writer, id, new_parent,
                                          copy_frame(copier, stream, frame)));
    }
    return id;
}

void mp_copier_fit_times(mp_stream_header *header, uint64_t first_time)
{
    if (!header->tick || header->origin > header->start || header->origin > first_time) {
        header->tick = 1;
        header->origin = MP_LOWER(header->origin, first_time);
    }
    if (header->start < header->origin ||
        header->start - (header->start - header->origin) % header->tick > first_time)
        header->start = first_time;
}

void mp_copier_event(mp_copier *copier, size_t stream, mp_event event)
{
    event.stack = copy_stack(copier, stream, event.stack);
    event.text = copy_string(copier, stream, mp_alias_kind_of(&event), event.text);
    if (event.type == MP_EVENT_MODULE && event.value <= UINT32_MAX)
        event.value = copy_module(copier, stream, (uint32_t)event.value);
    if (copier->status == MP_OK)
        copier->status = mp_writer_events(copier->writer, &event, 1);
}

void mp_copier_end_stream(mp_copier *copier, mp_ending ending)
{
    if (copier->status == MP_OK)
        copier->status = mp_writer_end_stream(copier->writer, &ending);
    mp_map_clear(NULL, &copier->strings);
    mp_map_clear(NULL, &copier->modules);
    mp_map_clear(NULL, &copier->frames);
    mp_map_clear(NULL, &copier->stacks);
}

static int compare_modules(const mp_used_address *left, const mp_used_address *right)
{
    const mp_module *a = left->module, *b = right->module;
    if (!a || !b)
        return a || b ? MP_ORDER(!a, !b) : MP_ORDER(left->written_stream, right->written_stream);
    if (a->build_id_size != b->build_id_size)
        return MP_ORDER(a->build_id_size, b->build_id_size);
    return a->build_id_size ? memcmp(a->build_id, b->build_id, a->build_id_size)
                            : strcmp(a->path, b->path);
}

static int compare_addresses(const mp_used_address *a, const mp_used_address *b)
{
    int order = compare_modules(a, b);
    return order ? order : MP_ORDER(a->address, b->address);
}

/* Of the uses of one address the last counts, since a later stream knows more of a perf map. */
static int compare_uses(const void *left, const void *right)
{
    const mp_used_address *a = left, *b = right;
    int order = compare_addresses(a, b);
    return order ? order : MP_ORDER(a->stream, b->stream);
}

static mp_status find_names(const mp_copier *copier, const mp_used_address *used,
                            const mp_symbol **symbols, size_t *count)
{
    mp_reader *reader = copier->reader;
    if (copier->names && used->module)
        return mp_names_symbols(copier->names, reader, used->module, used->address, symbols, count);
    if (copier->names)
        return mp_names_jit_symbols(copier->names, reader, used->stream, used->address, symbols,
                                    count);
    return used->module
               ? mp_reader_symbols(reader, used->module, used->address, symbols, count)
               : mp_embedded_jit_symbols(reader, used->stream, used->address, symbols, count);
}

/* MP_END if there is nothing to store. */
static mp_status find_location(const mp_copier *copier, const mp_used_address *used, bool details,
                               mp_location *found)
{
    *found = (mp_location){.address = used->address};
    mp_status status = find_names(copier, used, &found->symbols, &found->count);
    if (status == MP_OK && details) {
        status = mp_embedded_details(copier->reader, used->module, used->address, found->count,
                                     &found->symbols);
        return status == MP_OK && !found->symbols ? MP_END : status;
    }
    if (status != MP_OK || !copier->aliases)
        return status;
    if (!found->count)
        return MP_END;
    found->symbols = mp_alias_symbols(copier->aliases, found->symbols, found->count);
    return found->symbols ? MP_OK : MP_NOMEM;
}

static mp_module module_for_names(const mp_copier *copier, const mp_used_address *used,
                                  bool details, char path[MP_EXTRA_PATH_SIZE])
{
    if (!used->module)
        return mp_jit_module(used->written_stream, path);
    return details ? mp_details_module(used->module, path) : as_written(copier, used->module);
}

static void copy_symbols(mp_copier *copier, bool details)
{
    MP_VECTOR(mp_location) locations = {0};
    for (size_t i = 0; i < copier->addresses.count && copier->status == MP_OK; i++) {
        const mp_used_address *used = &copier->addresses.items[i];
        bool last = i + 1 == copier->addresses.count;
        if ((details && !used->module) || (!last && !compare_addresses(used, used + 1)))
            continue;
        mp_location location;
        mp_status status = find_location(copier, used, details, &location);
        if (status == MP_OK && MP_APPEND(locations))
            locations.items[locations.count - 1] = location;
        else if (status != MP_END)
            check(copier, status == MP_OK ? MP_NOMEM : status);
        if (locations.count && (last || compare_modules(used, used + 1))) {
            char path[MP_EXTRA_PATH_SIZE];
            mp_module written = module_for_names(copier, used, details, path);
            check(copier,
                  mp_writer_symbols(copier->writer, &written, locations.items, locations.count));
            locations.count = 0;
        }
    }
    free(locations.items);
}

mp_status mp_copier_finish(mp_copier *copier)
{
    MP_SORT(copier->addresses, compare_uses);
    copy_symbols(copier, false);
    /* Details hold names and paths that no alias could stand for. */
    if (!copier->aliases)
        copy_symbols(copier, true);
    free(copier->path.items);
    free(copier->addresses.items);
    return copier->status;
}
