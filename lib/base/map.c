#include "lib/base/map.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SMALLEST_BITS = 3, CACHED_SLOTS = 1 << 18, HUGE_PAGE = 2 << 20, POSITION_BITS = 31 };

/* While a map fits the cache, a mispredicted probe is the main cost, so sparse is fast. */
static size_t limit_of(size_t size, bool sparse)
{
    if (!sparse || size > 32 * CACHED_SLOTS)
        return size / 4 * 3;
    return size <= CACHED_SLOTS ? size / 4 : size / 2;
}

/* With small pages, nearly every probe of a large map would miss the TLB too. */
static mp_map_slot *empty_slots(const mp_allocator *allocator, size_t size)
{
    size_t bytes = size * sizeof(mp_map_slot);
    if (bytes < HUGE_PAGE || !mp_is_libc(allocator))
        return mp_zeroed(allocator, bytes);
    mp_map_slot *slots = aligned_alloc(HUGE_PAGE, bytes);
    if (!slots)
        return NULL;
    madvise(slots, bytes, MADV_HUGEPAGE);
    return memset(slots, 0, bytes);
}

static bool grow(const mp_allocator *allocator, mp_map *map, size_t total, bool sparse)
{
    if (total > SIZE_MAX / 4 / sizeof(mp_map_slot))
        return false;
    unsigned bits = SMALLEST_BITS + sparse;
    while (limit_of((size_t)1 << bits, sparse) < total)
        bits++;
    size_t size = (size_t)1 << bits;
    mp_map larger = {empty_slots(allocator, size), size,      map->count,
                     limit_of(size, sparse),       64 - bits, map->salt};
    if (!larger.slots)
        return false;
    /* Addresses are random. Keeping the first one lets later growth copy the slots in order. */
    if (!sparse && !map->slots)
        larger.salt = (uint32_t)((uintptr_t)larger.slots / sizeof(mp_map_slot));
    for (size_t i = 0; map->slots && i < map->size; i++)
        if (map->slots[i].value)
            *mp_map_probe(&larger, map->slots[i].key) = map->slots[i];
    mp_release(allocator, map->slots);
    *map = larger;
    return true;
}

bool mp_map_reserve(mp_map *map, size_t total)
{
    return total <= map->limit || grow(NULL, map, total, true);
}

bool mp_map_add(const mp_allocator *allocator, mp_map *map, uint64_t key, size_t position)
{
    if (map->count >= map->limit && !grow(allocator, map, map->count + 1, false))
        return false;
    return mp_map_put(map, (mp_map_slot){key, (uint32_t)(position & INT32_MAX) + 1,
                                         (uint32_t)(position >> POSITION_BITS)});
}

size_t mp_map_find(const mp_map *map, uint64_t key)
{
    const mp_map_slot *slot = mp_map_get(map, key);
    return slot ? (size_t)slot->extra << POSITION_BITS | (slot->value - 1) : MP_NOWHERE;
}

void mp_map_clear(const mp_allocator *allocator, mp_map *map)
{
    mp_release(allocator, map->slots);
    *map = (mp_map){0};
}
