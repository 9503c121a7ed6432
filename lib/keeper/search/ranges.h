/* Sets of addresses, as lists of ranges. */
#ifndef MP_KEEPER_SEARCH_RANGES_H
#define MP_KEEPER_SEARCH_RANGES_H

#include "lib/base/vector.h"

typedef struct {
    uint64_t start, end;
} mp_search_range;

typedef MP_VECTOR(mp_search_range) mp_search_ranges;

/* These two give false if there is no memory. */
bool mp_ranges_add(mp_search_ranges *ranges, uint64_t start, uint64_t end);
bool mp_ranges_remove(mp_search_ranges *ranges, uint64_t start, uint64_t end);

/* Sorts them, and joins those that touch. The functions below need that. */
void mp_ranges_sort(mp_search_ranges *ranges);

/* The index of the first that ends after the address, or their count. */
size_t mp_ranges_after(const mp_search_ranges *ranges, uint64_t address);

bool mp_ranges_hold(const mp_search_ranges *ranges, uint64_t address);

#endif
