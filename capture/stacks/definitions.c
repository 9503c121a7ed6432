#include "capture/stacks/definitions.h"

#include "capture/base/output.h"
#include "lib/base/bytes.h"
#include "lib/base/hash.h"
#include "libfmt/payloads.h"

/* A stack's scope is its parent's id. The other tables use scopes that no id reaches. */
#define SCOPE(table) (UINT32_MAX - (table))
#define HIGHEST_ID (UINT32_MAX >> 2)

mp_id_table mp_definitions;
_Atomic uint32_t mp_definitions_serial;
static uint32_t last_ids[MP_TABLE_STACK + 1];
static uint8_t body[MP_MAX_DEFINITION];

void mp_definitions_reset(void)
{
    mp_definitions_serial++;
    mp_table_clear(&mp_definitions);
    memset(last_ids, 0, sizeof last_ids);
}

/* Others can find the id only once it is in the log, so no event gets ahead of its definitions. */
static uint32_t define(uint8_t table, uint32_t scope, uint64_t key, const uint8_t *end)
{
    uint32_t id = last_ids[table] + 1;
    if (id > HIGHEST_ID || !mp_output_define(table, id, body, (size_t)(end - body)))
        return 0;
    last_ids[table] = id;
    mp_table_insert(&mp_definitions, scope, key, id);
    return id;
}

uint32_t mp_define_string(const char *text, size_t size)
{
    if (!size)
        return 0;
    size = size < sizeof body - MP_MAX_UVAR ? size : sizeof body - MP_MAX_UVAR;
    uint64_t key = mp_hash(text, size) | 1;
    uint32_t id = mp_table_find(&mp_definitions, SCOPE(MP_TABLE_STRING), key);
    if (id)
        return id;
    return define(MP_TABLE_STRING, SCOPE(MP_TABLE_STRING), key, mp_put_blob(body, text, size));
}

uint32_t mp_string_id(const char *text)
{
    if (!mp_lock_take(&mp_host.definitions_lock))
        return 0;
    uint32_t id = mp_define_string(text, strlen(text));
    mp_lock_release(&mp_host.definitions_lock);
    return id;
}

uint32_t mp_define_module(const mp_loaded_module *loaded)
{
    uint32_t id = mp_table_find(&mp_definitions, SCOPE(MP_TABLE_MODULE), loaded->serial);
    if (id || strlen(loaded->path) > sizeof body - MP_PAYLOAD_OVERHEAD)
        return id;
    mp_module module = {
        .path = loaded->path, .bias = loaded->object.bias, .build_id_size = loaded->build_id_size};
    memcpy(module.build_id, loaded->build_id, loaded->build_id_size);
    return define(MP_TABLE_MODULE, SCOPE(MP_TABLE_MODULE), loaded->serial,
                  mp_put_module(body, &module));
}

uint32_t mp_known_frame(uint64_t key)
{
    return mp_table_find(&mp_definitions, SCOPE(MP_TABLE_FRAME), key);
}

uint32_t mp_define_frame(uint64_t key, const mp_frame *frame)
{
    return define(MP_TABLE_FRAME, SCOPE(MP_TABLE_FRAME), key, mp_put_frame(body, frame));
}

uint32_t mp_define_stack(uint32_t parent, uint64_t key, uint32_t frame)
{
    uint32_t id = mp_known_stack(parent, key);
    if (id || !frame)
        return id;
    id = last_ids[MP_TABLE_STACK] + 1;
    return define(MP_TABLE_STACK, parent, key, mp_put_stack(body, id, parent, frame));
}
