#include "lib/keeper/running/definer.h"

#include "lib/base/bytes.h"
#include "lib/base/hash.h"
#include "lib/tail/layout.h"
#include "libfmt/payloads.h"

#include <string.h>

#define FIRST_ID UINT32_C(0x80000000)

/* This bounds the keeper's memory, whatever a process does. */
enum { MOST_IN_A_TABLE = 1 << 20 };

static uint32_t known_id(const mp_definer *d, uint8_t table, uint64_t key)
{
    size_t number = mp_map_find(&d->numbers[table], key);
    return number == MP_NOWHERE ? 0 : FIRST_ID + (uint32_t)number;
}

static uint32_t next_id(const mp_definer *d, uint8_t table)
{
    return FIRST_ID + (uint32_t)d->numbers[table].count;
}

/* The key goes in first, so that an id is never logged twice with different meanings. */
static uint32_t define(mp_definer *d, uint8_t table, uint64_t key, const uint8_t *body,
                       const uint8_t *end)
{
    mp_map *numbers = &d->numbers[table];
    uint32_t id = next_id(d, table);
    if (numbers->count == MOST_IN_A_TABLE || !mp_map_add(NULL, numbers, key, numbers->count))
        return 0;
    if (d->log(d->context, table, id, body, (size_t)(end - body)))
        return id;
    mp_map_remove(numbers, mp_map_get(numbers, key));
    return 0;
}

static uint32_t intern(mp_definer *d, uint8_t table, const uint8_t *body, const uint8_t *end)
{
    uint64_t key = mp_hash(body, (size_t)(end - body));
    uint32_t id = known_id(d, table, key);
    return id ? id : define(d, table, key, body, end);
}

uint32_t mp_definer_string(mp_definer *d, const char *text, size_t size)
{
    uint8_t body[MP_MAX_DEFINITION];
    size = MP_LOWER(size, sizeof body - MP_MAX_UVAR);
    return size ? intern(d, MP_TABLE_STRING, body, mp_put_blob(body, text, size)) : 0;
}

uint32_t mp_definer_module(mp_definer *d, const mp_module *module)
{
    uint8_t body[MP_MAX_DEFINITION];
    if (strlen(module->path) > sizeof body - MP_PAYLOAD_OVERHEAD)
        return 0;
    return intern(d, MP_TABLE_MODULE, body, mp_put_module(body, module));
}

uint32_t mp_definer_frame(mp_definer *d, const mp_frame *frame)
{
    uint8_t body[MP_PAYLOAD_OVERHEAD];
    return intern(d, MP_TABLE_FRAME, body, mp_put_frame(body, frame));
}

static uint32_t add_frame(mp_definer *d, uint32_t parent, uint32_t frame)
{
    uint8_t body[MP_PAYLOAD_OVERHEAD];
    uint64_t key = mp_map_key(parent, frame);
    uint32_t id = known_id(d, MP_TABLE_STACK, key);
    if (id || !frame)
        return id;
    return define(d, MP_TABLE_STACK, key, body,
                  mp_put_stack(body, next_id(d, MP_TABLE_STACK), parent, frame));
}

uint32_t mp_definer_stack(mp_definer *d, const uint32_t *frames, size_t count, bool cut)
{
    uint32_t id = cut ? add_frame(d, 0, mp_definer_frame(d, &(mp_frame){.kind = MP_FRAME_CUT})) : 0;
    for (bool ok = id || !cut; ok && count--; ok = id)
        id = add_frame(d, id, frames[count]);
    return id;
}

void mp_definer_free(mp_definer *d)
{
    for (size_t table = 0; table <= MP_TABLE_STACK; table++)
        mp_map_clear(NULL, &d->numbers[table]);
}
