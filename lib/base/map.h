/* A hash table from a 64-bit key to a position in some array. Starts zeroed. */
#ifndef MP_BASE_MAP_H
#define MP_BASE_MAP_H

#include <mp/format.h>

#define MP_NOWHERE SIZE_MAX

typedef struct {
    struct mp_map_slot *slots;
    size_t count, capacity;
} mp_map;

size_t mp_map_find(const mp_map *map, uint64_t key);

/* The key must be new. False when out of memory. */
bool mp_map_add(const mp_allocator *allocator, mp_map *map, uint64_t key, size_t position);
void mp_map_clear(const mp_allocator *allocator, mp_map *map);

#endif
