/* Writes a module's names as SYMBOLS records. */
#include "lib/base/hash.h"
#include "libfmt/decode/symbols.h"
#include "libfmt/payloads.h"
#include "libfmt/write/writer_state.h"

#include <errno.h>

/* A record is closed at FULL_SIZE, so any one location of up to LOCATION_SIZE still fits. */
enum { FULL_SIZE = 256 << 10, LOCATION_SIZE = 640 << 10, LEVEL_BOUND = 24 };

typedef struct {
    mp_writer *writer;
    const mp_module *module;
    mp_map number_of_name; /* by its hash */
    mp_buffer names, locations;
    uint64_t address;
} embedder;

static size_t length_of(const char *text)
{
    return text ? strlen(text) : 0;
}

static mp_status check_location(const mp_location *location)
{
    if (location->count > MP_MAX_INLINE_LEVELS)
        return MP_LIMIT;
    size_t size = 0;
    for (size_t i = 0; i < location->count; i++) {
        const mp_symbol *symbol = &location->symbols[i];
        if (!mp_text_fits(symbol->function) || !mp_text_fits(symbol->file))
            return MP_LIMIT;
        size += LEVEL_BOUND + length_of(symbol->function) + length_of(symbol->file);
    }
    return size <= LOCATION_SIZE ? MP_OK : MP_LIMIT;
}

static size_t number_of(embedder *embed, const char *name)
{
    size_t size = length_of(name);
    uint64_t hash = mp_hash(name, size);
    size_t number = size ? mp_map_find(&embed->number_of_name, hash) : 0;
    if (number != MP_NOWHERE)
        return number;
    number = embed->number_of_name.count + 1;
    uint8_t *out = mp_writer_room(embed->writer, &embed->names, MP_MAX_UVAR + size);
    if (out && mp_map_add(embed->writer->allocator, &embed->number_of_name, hash, number))
        mp_fill_to(&embed->names, mp_put_blob(out, name, size));
    else
        mp_output_fail(&embed->writer->output, MP_NOMEM, ENOMEM);
    return number;
}

static void add_location(embedder *embed, const mp_location *location)
{
    uint8_t *out =
        mp_writer_room(embed->writer, &embed->locations, (location->count + 1) * LEVEL_BOUND);
    if (!out)
        return;
    out = mp_put_uvar(mp_put_uvar(out, location->address - embed->address), location->count);
    embed->address = location->address;
    for (size_t i = 0; i < location->count; i++) {
        out = mp_put_uvar(out, number_of(embed, location->symbols[i].function));
        out = mp_put_uvar(out, number_of(embed, location->symbols[i].file));
        out = mp_put_uvar(out, location->symbols[i].line);
    }
    mp_fill_to(&embed->locations, out);
}

static void put_record(embedder *embed)
{
    mp_writer *writer = embed->writer;
    const mp_module *module = embed->module;
    size_t path_size = length_of(module->path), names = embed->names.count;
    writer->payload.count = 0;
    uint8_t *out = mp_writer_room(writer, &writer->payload,
                                  MP_PAYLOAD_OVERHEAD + path_size + names + embed->locations.count);
    if (!out)
        return;
    out = mp_put_blob(out, module->build_id, module->build_id_size);
    out = mp_put_uvar(mp_put_blob(out, module->path, path_size), embed->number_of_name.count);
    if (names)
        memcpy(out, embed->names.items, names);
    memcpy(out + names, embed->locations.items, embed->locations.count);
    mp_fill_to(&writer->payload, out + names + embed->locations.count);
    mp_output_put(&writer->output, (mp_record){.type = MP_RECORD_SYMBOLS}, writer->payload.items,
                  writer->payload.count);
    mp_map_clear(writer->allocator, &embed->number_of_name);
    embed->names.count = embed->locations.count = 0;
    embed->address = 0;
}

mp_status mp_writer_symbols(mp_writer *writer, const mp_module *module,
                            const mp_location *locations, size_t count)
{
    mp_status status = mp_writer_require(writer, false);
    if (status != MP_OK)
        return status;
    status = mp_check_module(module);
    for (size_t i = 0; status == MP_OK && i < count; i++)
        status = i && locations[i].address <= locations[i - 1].address
                     ? MP_MISUSE
                     : check_location(&locations[i]);
    if (status != MP_OK)
        return mp_writer_refuse(writer, status);

    embedder embed = {.writer = writer, .module = module};
    for (size_t i = 0; i < count && mp_writer_status(writer) == MP_OK; i++) {
        add_location(&embed, &locations[i]);
        if (embed.locations.count &&
            (i + 1 == count || embed.names.count + embed.locations.count >= FULL_SIZE))
            put_record(&embed);
    }
    mp_map_clear(writer->allocator, &embed.number_of_name);
    mp_release(writer->allocator, embed.names.items);
    mp_release(writer->allocator, embed.locations.items);
    return mp_writer_status(writer);
}
