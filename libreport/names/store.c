#include "libreport/names/store.h"

#include "libfmt/record.h"

#include <stdlib.h>
#include <string.h>

struct mp_store_slot {
    uint32_t key_high, key_low, value_plus_one;
};

static void *resize(mp_store *store, void *block, size_t count, size_t size)
{
    void *resized = NULL;
    if (count <= INT32_MAX && count <= SIZE_MAX / size)
        resized = store->allocator.resize
                      ? store->allocator.resize(store->allocator.context, block, count * size)
                      : realloc(block, count * size);
    store->failed |= !resized;
    return resized;
}

void *mp_store_take(mp_store *store, size_t size)
{
    void *block = resize(store, NULL, 1, size);
    return block ? memset(block, 0, size) : NULL;
}

void mp_store_give_back(mp_store *store, void *block)
{
    if (!store->allocator.resize)
        free(block);
    else if (block)
        store->allocator.resize(store->allocator.context, block, 0);
}

bool mp_store_append(mp_store *store, mp_store_list *list, const void *item, size_t size)
{
    if (list->count == list->capacity) {
        uint32_t capacity = list->capacity ? list->capacity * 2 : 8;
        void *items = resize(store, list->items, capacity, size);
        if (!items)
            return false;
        list->items = items;
        list->capacity = capacity;
    }
    memcpy((char *)list->items + list->count++ * size, item, size);
    return true;
}

static uint64_t key_of(const struct mp_store_slot *slot)
{
    return (uint64_t)slot->key_high << 32 | slot->key_low;
}

static struct mp_store_slot *slot_for(const mp_store_map *map, uint64_t key)
{
    uint32_t at = (uint32_t)((key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    for (;; at++) {
        struct mp_store_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->value_plus_one || key_of(slot) == key)
            return slot;
    }
}

bool mp_store_get(const mp_store_map *map, uint64_t key, uint32_t *value)
{
    uint32_t found = map->count ? slot_for(map, key)->value_plus_one : 0;
    if (found)
        *value = found - 1;
    return found;
}

static bool grow(mp_store *store, mp_store_map *map)
{
    mp_store_map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    larger.slots = resize(store, NULL, larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    memset(larger.slots, 0, larger.capacity * sizeof *larger.slots);
    for (uint32_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value_plus_one)
            *slot_for(&larger, key_of(&map->slots[i])) = map->slots[i];
    mp_store_give_back(store, map->slots);
    *map = larger;
    return true;
}

void mp_store_put(mp_store *store, mp_store_map *map, uint64_t key, uint32_t value)
{
    if (map->count >= map->capacity / 4 * 3 && !grow(store, map))
        return;
    struct mp_store_slot *slot = slot_for(map, key);
    map->count += !slot->value_plus_one;
    *slot = (struct mp_store_slot){(uint32_t)(key >> 32), (uint32_t)key, value + 1};
}

const char *mp_store_text(const mp_store_texts *texts, uint32_t number)
{
    return number ? ((char **)texts->copies.items)[number - 1] : "";
}

uint32_t mp_store_number(mp_store *store, mp_store_texts *texts, const char *text)
{
    size_t length = strlen(text);
    if (!length)
        return 0;
    uint64_t key = mp_hash(text, length);
    for (uint32_t number; mp_store_get(&texts->by_hash, key, &number); key++)
        if (strcmp(mp_store_text(texts, number), text) == 0)
            return number;
    char *copy = mp_store_take(store, length + 1);
    if (!copy || !mp_store_append(store, &texts->copies, &copy, sizeof copy)) {
        mp_store_give_back(store, copy);
        return 0;
    }
    memcpy(copy, text, length + 1);
    mp_store_put(store, &texts->by_hash, key, texts->copies.count);
    return texts->copies.count;
}

const char *mp_store_keep(mp_store *store, mp_store_texts *texts, const char *text)
{
    return mp_store_text(texts, mp_store_number(store, texts, text));
}

void mp_store_free_texts(mp_store *store, mp_store_texts *texts)
{
    char **copies = texts->copies.items;
    for (uint32_t i = 0; i < texts->copies.count; i++)
        mp_store_give_back(store, copies[i]);
    mp_store_give_back(store, copies);
    mp_store_give_back(store, texts->by_hash.slots);
}

void mp_store_add_range(mp_store *store, mp_store_list *ranges, uint64_t start, uint64_t end,
                        uint64_t owner)
{
    /* Linkers move the code that they discard to address 0 or 1. */
    if (start > 1 && end > start)
        mp_store_append(store, ranges, &(mp_store_range){start, end, 0, owner},
                        sizeof(mp_store_range));
}

static int compare_ranges(const void *left, const void *right)
{
    const mp_store_range *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->owner < b->owner) - (a->owner > b->owner);
}

void mp_store_sort_ranges(mp_store_list *ranges)
{
    mp_store_range *all = ranges->items;
    if (ranges->count)
        qsort(all, ranges->count, sizeof *all, compare_ranges);
    uint64_t reach = 0;
    for (uint32_t i = 0; i < ranges->count; i++)
        all[i].reach = reach = all[i].end > reach ? all[i].end : reach;
}

const mp_store_range *mp_store_find_range(const mp_store_list *ranges, uint64_t address)
{
    const mp_store_range *all = ranges->items;
    uint32_t low = 0, high = ranges->count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (all[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low > 0 && all[low - 1].reach > address; low--)
        if (all[low - 1].end > address)
            return &all[low - 1];
    return NULL;
}
