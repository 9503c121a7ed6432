/* The hash map, from 64-bit keys to two 32-bit numbers, in 16 bytes a slot.
 *
 * Probing is linear and removal closes the hole, so a long run of events leaves no debris. A zeroed
 * map is empty. Pointers to slots last until the next change. Fill a map in one of two ways:
 *
 * - mp_map_add, for an index into an array. The map stays compact, and salts its hash so that a
 *   file cannot choose keys that collide. The order of its slots differs from run to run.
 * - mp_map_put, for hot paths. The map is sparse and takes memory from the C library. The same
 *   changes always leave its slots in the same order, so output may depend on that order. */
#ifndef MP_BASE_MAP_H
#define MP_BASE_MAP_H

#include "lib/base/memory.h"

#define MP_NOWHERE SIZE_MAX

typedef struct {
    uint64_t key;
    uint32_t value; /* 0 in an empty slot, and only there */
    uint32_t extra;
} mp_map_slot;

typedef struct {
    mp_map_slot *slots;
    size_t size; /* a power of two, or 0 */
    size_t count, limit;
    unsigned shift;
    uint32_t salt;
} mp_map;

/* The key must be new. False when out of memory. */
bool mp_map_add(const mp_allocator *allocator, mp_map *map, uint64_t key, size_t position);

/* The position that was added with the key, or MP_NOWHERE. */
size_t mp_map_find(const mp_map *map, uint64_t key);

/* Makes room for mp_map_put to reach `total` entries. False when out of memory. */
bool mp_map_reserve(mp_map *map, size_t total);
void mp_map_clear(const mp_allocator *allocator, mp_map *map);

static inline size_t mp_map_home(const mp_map *map, uint64_t key)
{
    /* Mixing in the high half keeps addresses with a regular stride from falling into runs. */
    uint64_t mixed = (key ^ map->salt) * UINT64_C(0x9e3779b97f4a7c15);
    return (size_t)((mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93) >> map->shift);
}

static inline mp_map_slot *mp_map_probe_from(const mp_map *map, size_t home, uint64_t key)
{
    size_t at = home;
    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->size - 1);
    return &map->slots[at];
}

/* The key's slot, or the empty one where it belongs. The map has slots. */
static inline mp_map_slot *mp_map_probe(const mp_map *map, uint64_t key)
{
    return mp_map_probe_from(map, mp_map_home(map, key), key);
}

static inline mp_map_slot *mp_map_get(const mp_map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    mp_map_slot *slot = mp_map_probe(map, key);
    return slot->value ? slot : NULL;
}

/* Adds or replaces an entry. False if there is no memory. */
static inline bool mp_map_put(mp_map *map, mp_map_slot entry)
{
    if (map->count >= map->limit && !mp_map_reserve(map, map->count + 1))
        return false;
    mp_map_slot *slot = mp_map_probe(map, entry.key);
    map->count += !slot->value;
    *slot = entry;
    return true;
}

static inline void mp_map_remove(mp_map *map, mp_map_slot *slot)
{
    size_t mask = map->size - 1, hole = (size_t)(slot - map->slots);
    for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        size_t home = mp_map_home(map, map->slots[at].key);
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].value = 0;
    map->count--;
}

static inline uint64_t mp_map_key(size_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

#endif
