#include "lib/base/intern.h"

#include "lib/base/hash.h"

#include <string.h>

const char *mp_interned_text(const mp_texts *texts, uint32_t number)
{
    return number ? texts->copies.items[number - 1] : "";
}

uint32_t mp_intern_number(mp_store *store, mp_texts *texts, const char *text)
{
    size_t length = strlen(text);
    if (!length)
        return 0;
    uint64_t key = mp_hash(text, length);
    for (size_t at; (at = mp_map_find(&texts->by_hash, key)) != MP_NOWHERE; key++)
        if (strcmp(texts->copies.items[at], text) == 0)
            return (uint32_t)at + 1;
    const char *copy = mp_arena_text(&store->allocator, &texts->arena, text, length);
    if (!mp_store_note(store, copy) || !MP_PUSH(store, texts->copies, copy))
        return 0;
    mp_store_note(store,
                  mp_map_add(&store->allocator, &texts->by_hash, key, texts->copies.count - 1));
    return (uint32_t)texts->copies.count;
}

const char *mp_intern(mp_store *store, mp_texts *texts, const char *text)
{
    return mp_interned_text(texts, mp_intern_number(store, texts, text));
}

void mp_texts_clear(mp_store *store, mp_texts *texts)
{
    mp_arena_clear(&store->allocator, &texts->arena);
    MP_CLEAR(&store->allocator, texts->copies);
    mp_map_clear(&store->allocator, &texts->by_hash);
}
