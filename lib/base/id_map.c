#include "lib/base/id_map.h"

#include <string.h>

enum { IDS_AT_FIRST = 256, IDS_PER_ENTRY = 16, IDS_AT_ONCE = 64 };

bool mp_id_map_place(const mp_allocator *allocator, mp_id_map *map, uint64_t id, uint32_t value)
{
    mp_map_slot *hashed = mp_map_get(&map->high, id);
    if (hashed)
        mp_map_remove(&map->high, hashed);
    uint64_t limit = IDS_AT_FIRST + (uint64_t)IDS_PER_ENTRY * map->count++;
    if (id >= map->low.count && id >= limit) {
        map->least_high = map->high.count ? MP_LOWER(map->least_high, id) : id;
        return mp_map_add(allocator, &map->high, id, value);
    }
    if (id >= map->low.count) {
        size_t count = (size_t)id + IDS_AT_ONCE;
        if (!MP_RESERVE(allocator, map->low, count))
            return false;
        memset(map->low.items + map->low.count, 0, (count - map->low.count) * sizeof value);
        map->low.count = count;
    }
    map->low.items[id] = value;
    return true;
}

void mp_id_map_clear(const mp_allocator *allocator, mp_id_map *map)
{
    mp_release(allocator, map->low.items);
    mp_map_clear(allocator, &map->high);
    *map = (mp_id_map){0};
}
