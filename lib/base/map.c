#include "lib/base/map.h"

#include "lib/base/memory.h"

enum { FIRST_CAPACITY = 8 };

struct mp_map_slot {
    uint64_t key;
    size_t position_plus_one;
};

/* The table's address salts the hash, so that a file cannot choose keys that collide. */
static struct mp_map_slot *slot_for(const mp_map *map, uint64_t key)
{
    uint64_t hash = (key ^ (uintptr_t)map->slots) * 0x9e3779b97f4a7c15u;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93u;
    for (size_t i = (size_t)(hash >> 32);; i++) {
        struct mp_map_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->position_plus_one || slot->key == key)
            return slot;
    }
}

size_t mp_map_find(const mp_map *map, uint64_t key)
{
    return map->count ? slot_for(map, key)->position_plus_one - 1 : MP_NOWHERE;
}

static bool grow(const mp_allocator *allocator, mp_map *map)
{
    mp_map grown = {NULL, map->count, map->capacity ? 2 * map->capacity : FIRST_CAPACITY};
    if (grown.capacity <= SIZE_MAX / sizeof *grown.slots)
        grown.slots = mp_zeroed(allocator, grown.capacity * sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].position_plus_one)
            *slot_for(&grown, map->slots[i].key) = map->slots[i];
    mp_release(allocator, map->slots);
    *map = grown;
    return true;
}

bool mp_map_add(const mp_allocator *allocator, mp_map *map, uint64_t key, size_t position)
{
    if (map->count >= map->capacity / 4 * 3 && !grow(allocator, map))
        return false;
    *slot_for(map, key) = (struct mp_map_slot){key, position + 1};
    map->count++;
    return true;
}

void mp_map_clear(const mp_allocator *allocator, mp_map *map)
{
    mp_release(allocator, map->slots);
    *map = (mp_map){0};
}
