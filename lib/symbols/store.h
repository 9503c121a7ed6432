/* The maps and address ranges of symbol look-up. A store notes when they run out of memory. */
#ifndef MP_SYMBOLS_STORE_H
#define MP_SYMBOLS_STORE_H

#include "lib/base/intern.h"

bool mp_store_get(const mp_map *map, uint64_t key, uint32_t *value);

/* The key must be new. */
void mp_store_put(mp_store *store, mp_map *map, uint64_t key, size_t value);

/* Addresses from `start` up to `end`, and what lies there. */
typedef struct {
    uint64_t start, end;
    uint64_t reach; /* set by sorting: the highest end so far */
    uint64_t owner;
} mp_owned_range;

typedef MP_VECTOR(mp_owned_range) mp_owned_ranges;

void mp_store_add_range(mp_store *store, mp_owned_ranges *ranges, uint64_t start, uint64_t end,
                        uint64_t owner);
void mp_store_sort_ranges(mp_owned_ranges *ranges);

/* Of the ranges that hold the address, the one that starts last, then has the lowest owner. */
const mp_owned_range *mp_store_find_range(const mp_owned_ranges *ranges, uint64_t address);

/* The same, for ranges that need not be sorted. */
const mp_owned_range *mp_store_scan_ranges(const mp_owned_ranges *ranges, uint64_t address);

#endif
