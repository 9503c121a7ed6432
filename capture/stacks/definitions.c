#include "capture/stacks/definitions.h"

#include "capture/base/output.h"
#include "lib/base/bytes.h"
#include "lib/base/hash.h"
#include "libfmt/payloads.h"

enum { LONGEST_ID = 5 }; /* in bytes */

mp_id_table mp_stack_table;
static mp_id_table strings, modules, frames; /* nothing in these has a parent */
static mp_id_table *const tables[] = {[MP_TABLE_STRING] = &strings,
                                      [MP_TABLE_MODULE] = &modules,
                                      [MP_TABLE_FRAME] = &frames,
                                      [MP_TABLE_STACK] = &mp_stack_table};

_Atomic uint32_t mp_definitions_serial;
static _Atomic uint32_t last_ids[MP_TABLE_STACK + 1];
static uint8_t body[MP_MAX_DEFINITION];

void mp_definitions_reset(void)
{
    mp_definitions_serial++;
    for (size_t table = MP_TABLE_STRING; table <= MP_TABLE_STACK; table++) {
        mp_table_clear(tables[table]);
        last_ids[table] = 0;
    }
}

uint32_t mp_definitions_count(uint8_t table)
{
    return atomic_load_explicit(&last_ids[table], memory_order_relaxed);
}

/* Modules are few, and events tell them apart by their ids. */
void mp_definitions_forget(void)
{
    mp_table_forget(&strings);
    mp_table_forget(&frames);
    mp_table_forget(&mp_stack_table);
}

/* Others may find an id only once it is in the log, so that no event gets ahead of its definitions.
 */
static uint32_t define(uint8_t table, uint64_t key, const uint8_t *end)
{
    uint32_t id = mp_definitions_count(table) + 1;
    if (id > MP_HIGHEST_ID || !mp_output_define(table, id, body, (size_t)(end - body)))
        return 0;
    atomic_store_explicit(&last_ids[table], id, memory_order_relaxed);
    mp_table_insert(tables[table], 0, key, id);
    return id;
}

uint32_t mp_define_string(const char *text, size_t size)
{
    if (!size)
        return 0;
    size = size < sizeof body - MP_MAX_UVAR ? size : sizeof body - MP_MAX_UVAR;
    uint64_t key = mp_hash(text, size) | 1;
    uint32_t id = mp_table_find(&strings, 0, key);
    if (id)
        return id;
    return define(MP_TABLE_STRING, key, mp_put_blob(body, text, size));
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
    uint32_t id = mp_table_find(&modules, 0, loaded->serial);
    if (id || strlen(loaded->path) > sizeof body - MP_PAYLOAD_OVERHEAD)
        return id;
    mp_module module = {
        .path = loaded->path, .bias = loaded->object.bias, .build_id_size = loaded->build_id_size};
    memcpy(module.build_id, loaded->build_id, loaded->build_id_size);
    return define(MP_TABLE_MODULE, loaded->serial, mp_put_module(body, &module));
}

uint32_t mp_known_frame(uint64_t key)
{
    return mp_table_find(&frames, 0, key);
}

uint32_t mp_define_frame(uint64_t key, const mp_frame *frame)
{
    return define(MP_TABLE_FRAME, key, mp_put_frame(body, frame));
}

/* It takes its ids first, since a signal handler may interrupt it. */
static uint32_t log_chain(uint32_t parent, const mp_keyed_frame *chain, uint32_t count,
                          uint8_t *stacks)
{
    uint32_t first = atomic_fetch_add(&last_ids[MP_TABLE_STACK], count) + 1;
    uint32_t last = first + count - 1;
    uint8_t *end = stacks;
    for (uint32_t i = 0; i < count; i++)
        end = mp_put_stack(end, first + i, i ? first + i - 1 : parent, chain[i].frame);
    if (last <= MP_HIGHEST_ID &&
        mp_output_define(MP_TABLE_STACK, first, stacks, (size_t)(end - stacks)))
        return first;
    atomic_compare_exchange_strong(&last_ids[MP_TABLE_STACK], &last, first - 1);
    return 0;
}

uint32_t mp_define_chain(uint32_t parent, const mp_keyed_frame *chain, uint32_t count)
{
    uint32_t first = log_chain(parent, chain, count, body);
    for (uint32_t i = 0; first && i < count; i++)
        mp_table_insert(&mp_stack_table, i ? first + i - 1 : parent, chain[i].key, first + i);
    return first;
}

uint32_t mp_define_chain_alone(uint32_t parent, const mp_keyed_frame *chain, uint32_t count)
{
    uint32_t last = mp_definitions_count(MP_TABLE_STACK) + count;
    if (!mp_table_has_room(&mp_stack_table, parent, chain->key, last))
        return 0;
    uint8_t stacks[MP_LONGEST_CHAIN * 2 * LONGEST_ID];
    uint32_t first = log_chain(parent, chain, count, stacks);
    for (uint32_t i = 0; first && i < count; i++)
        mp_table_put(&mp_stack_table, i ? first + i - 1 : parent, chain[i].key, first + i);
    return first;
}

uint32_t mp_define_stack(uint32_t parent, uint64_t key, uint32_t frame)
{
    uint32_t id = mp_known_stack(parent, key);
    return id || !frame ? id : mp_define_chain(parent, &(mp_keyed_frame){key, frame}, 1);
}
