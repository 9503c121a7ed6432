/* A map from ids to numbers other than 0. Writers mostly count their ids from 1, so most ids index
 * an array, at 4 bytes each. The array stays in proportion to the number of entries whatever ids a
 * file has, and the other ids are hashed. A zeroed map is empty. */
#ifndef MP_BASE_ID_MAP_H
#define MP_BASE_ID_MAP_H

#include "lib/base/map.h"
#include "lib/base/vector.h"

typedef struct {
    MP_VECTOR(uint32_t) low;
    mp_map high;
    uint64_t least_high; /* no id in `high` is lower */
    size_t count;        /* of the calls to mp_id_map_put */
} mp_id_map;

/* 0 if the id is not there. */
static inline uint32_t mp_id_map_get(const mp_id_map *map, uint64_t id)
{
    if (id < map->low.count && map->low.items[id])
        return map->low.items[id];
    size_t value =
        map->high.count && id >= map->least_high ? mp_map_find(&map->high, id) : MP_NOWHERE;
    return value == MP_NOWHERE ? 0 : (uint32_t)value;
}

/* For mp_id_map_put, when it may have to hash or to grow. */
bool mp_id_map_place(const mp_allocator *allocator, mp_id_map *map, uint64_t id, uint32_t value);

/* Adds or replaces an entry. False when out of memory. */
static inline bool mp_id_map_put(const mp_allocator *allocator, mp_id_map *map, uint64_t id,
                                 uint32_t value)
{
    if (id >= map->low.count || (map->high.count && id >= map->least_high))
        return mp_id_map_place(allocator, map, id, value);
    map->count++;
    map->low.items[id] = value;
    return true;
}

void mp_id_map_clear(const mp_allocator *allocator, mp_id_map *map);

#endif
