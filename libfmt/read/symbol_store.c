#include "libfmt/read/symbol_store.h"

#include "lib/base/hash.h"
#include "libfmt/decode/symbols.h"
#include "libfmt/read/fetch.h"
#include "libfmt/read/streams.h"

typedef struct {
    const mp_symbol *symbols;
    size_t count;
} location;

/* A name is copied only when a new location uses it: the workers of a run mostly embed the same. */
typedef struct {
    mp_cursor text;
    const char *copy;
} name;

struct mp_symbol_store {
    mp_map location_of_key, payloads_read;
    MP_VECTOR(location) locations;
    MP_VECTOR(name) names; /* of the record at hand */
    mp_arena arena;
};

/* Modules and locations are known by 64-bit hashes, as records are. */
static uint64_t module_key(const void *build_id, size_t id_size, const void *path, size_t path_size)
{
    return id_size ? mp_hash(build_id, id_size) : ~mp_hash(path, path_size);
}

static const char *name_of(const mp_allocator *allocator, struct mp_symbol_store *store,
                           uint32_t number)
{
    if (!number)
        return "";
    name *entry = &store->names.items[number - 1];
    if (!entry->copy)
        entry->copy =
            mp_arena_text(allocator, &store->arena, entry->text.next, mp_left(&entry->text));
    return entry->copy;
}

static bool add_location(const mp_allocator *allocator, struct mp_symbol_store *store, uint64_t key,
                         const mp_symbol_decoder *decoder)
{
    size_t count = decoder->level_count;
    mp_symbol *symbols = mp_arena_take(allocator, &store->arena, count * sizeof *symbols);
    if (!symbols)
        return false;
    for (size_t i = 0; i < count; i++) {
        symbols[i].function = name_of(allocator, store, decoder->levels[i].function);
        symbols[i].file = name_of(allocator, store, decoder->levels[i].file);
        symbols[i].line = decoder->levels[i].line;
        if (!symbols[i].function || !symbols[i].file)
            return false;
    }
    size_t known = mp_map_find(&store->location_of_key, key);
    if (known != MP_NOWHERE) {
        store->locations.items[known] = (location){symbols, count};
        return true;
    }
    return MP_PUSH(allocator, store->locations, ((location){symbols, count})) &&
           mp_map_add(allocator, &store->location_of_key, key, store->locations.count - 1);
}

/* Names with a line replace those without, which came from poorer debug files. */
static bool is_news(const struct mp_symbol_store *store, uint64_t key,
                    const mp_symbol_decoder *decoder)
{
    size_t position = mp_map_find(&store->location_of_key, key);
    if (position == MP_NOWHERE)
        return true;
    const location *known = &store->locations.items[position];
    return decoder->level_count && decoder->levels[0].line &&
           !(known->count && known->symbols->line);
}

static bool add_payload(const mp_allocator *allocator, struct mp_symbol_store *store, mp_cursor raw)
{
    mp_symbol_decoder decoder;
    mp_symbol_decoder_begin(&decoder, raw);
    if (!MP_RESERVE(allocator, store->names, decoder.name_count))
        return false;
    for (uint32_t i = 0; i < decoder.name_count; i++)
        store->names.items[i] = (name){mp_get_blob(&decoder.names), NULL};
    uint64_t module = module_key(decoder.build_id.next, mp_left(&decoder.build_id),
                                 decoder.path.next, mp_left(&decoder.path));
    while (mp_next_location(&decoder)) {
        uint64_t key = mp_digest_next(module, decoder.address);
        if (is_news(store, key, &decoder) && !add_location(allocator, store, key, &decoder))
            return false;
    }
    return true;
}

static mp_status read_input(mp_reader *reader, mp_input *input)
{
    struct mp_symbol_store *store = reader->symbols;
    for (size_t i = 0; i < input->file_records.count; i++) {
        mp_file_record listed = input->file_records.items[i];
        if (listed.type != MP_RECORD_SYMBOLS)
            continue;
        mp_place place;
        mp_status status = mp_fetch_file_record(reader, input, &listed, &place);
        if (status != MP_OK)
            return status;
        if (mp_map_find(&store->payloads_read, place.record.header_hash) != MP_NOWHERE)
            continue;
        mp_payload payload;
        status = mp_fetch_payload(reader, &place, NULL, &payload);
        if (status != MP_OK)
            return status;
        if (!add_payload(reader->allocator, store, payload.raw) ||
            !mp_map_add(reader->allocator, &store->payloads_read, place.record.header_hash, 0))
            return mp_fail_memory(reader);
    }
    return MP_OK;
}

static mp_status read_all(mp_reader *reader)
{
    if (!reader->symbols)
        reader->symbols = mp_zeroed(reader->allocator, sizeof *reader->symbols);
    if (!reader->symbols)
        return mp_fail_memory(reader);
    mp_status status = MP_OK;
    for (size_t i = 0; status == MP_OK && i < reader->inputs.count; i++) {
        do
            status = read_input(reader, reader->inputs.items[i]);
        while (status == MP_AGAIN);
    }
    if (status == MP_OK)
        status = mp_streams_refresh(reader);
    if (status != MP_OK)
        mp_symbol_store_free(reader);
    reader->symbols_are_stale = false;
    return status;
}

void mp_symbol_store_free(mp_reader *reader)
{
    struct mp_symbol_store *store = reader->symbols;
    if (!store)
        return;
    mp_map_clear(reader->allocator, &store->location_of_key);
    mp_map_clear(reader->allocator, &store->payloads_read);
    mp_release(reader->allocator, store->locations.items);
    mp_release(reader->allocator, store->names.items);
    mp_arena_clear(reader->allocator, &store->arena);
    mp_release(reader->allocator, store);
    reader->symbols = NULL;
}

mp_status mp_reader_symbols(mp_reader *reader, const mp_module *module, uint64_t address,
                            const mp_symbol **symbols, size_t *count)
{
    *symbols = NULL;
    *count = 0;
    mp_status status = mp_require_started(reader);
    if (status == MP_OK && module->build_id_size > sizeof module->build_id)
        status = mp_fail_misuse(reader);
    if (status == MP_OK && (!reader->symbols || reader->symbols_are_stale))
        status = read_all(reader);
    const struct mp_symbol_store *store = reader->symbols;
    if (status != MP_OK || !store)
        return status;
    uint64_t key = module_key(module->build_id, module->build_id_size, module->path,
                              module->path ? strlen(module->path) : 0);
    size_t position = mp_map_find(&store->location_of_key, mp_digest_next(key, address));
    if (position == MP_NOWHERE)
        return MP_END;
    *symbols = store->locations.items[position].symbols;
    *count = store->locations.items[position].count;
    return MP_OK;
}
