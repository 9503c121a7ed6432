#include "lib/symbols/store.h"

#include <stdlib.h>

bool mp_store_get(const mp_map *map, uint64_t key, uint32_t *value)
{
    size_t found = mp_map_find(map, key);
    if (found != MP_NOWHERE)
        *value = (uint32_t)found;
    return found != MP_NOWHERE;
}

void mp_store_put(mp_store *store, mp_map *map, uint64_t key, size_t value)
{
    mp_store_note(store, mp_map_add(&store->allocator, map, key, value));
}

void mp_store_add_range(mp_store *store, mp_owned_ranges *ranges, uint64_t start, uint64_t end,
                        uint64_t owner)
{
    /* Linkers move the code that they discard to address 0 or 1. */
    mp_owned_range range = {start, end, 0, owner};
    if (start > 1 && end > start)
        MP_PUSH(store, *ranges, range);
}

static int compare_ranges(const void *left, const void *right)
{
    const mp_owned_range *a = left, *b = right;
    return a->start != b->start ? MP_ORDER(a->start, b->start) : MP_ORDER(b->owner, a->owner);
}

/* A radix sort in place, by the highest eight bits in which the starts differ. On a large symbol
 * table, it takes a fifth of the time of qsort alone. */
static void sort_ranges(mp_owned_range *all, size_t count) /* NOLINT(misc-no-recursion) */
{
    enum { DIGITS = 256, FEW = 16 };
    uint64_t differing = 0;
    for (size_t i = 1; count > FEW && i < count; i++)
        differing |= all[i].start ^ all->start;
    if (!differing) {
        if (count > 1)
            qsort(all, count, sizeof *all, compare_ranges);
        return;
    }
    const int shift = MP_HIGHER(56 - __builtin_clzll(differing), 0);
    size_t next[DIGITS], sizes[DIGITS] = {0}, total = 0;
    for (size_t i = 0; i < count; i++)
        sizes[(all[i].start >> shift) % DIGITS]++;
    for (size_t digit = 0; digit < DIGITS; total += sizes[digit++])
        next[digit] = total;
    for (size_t digit = 0, first = 0; digit < DIGITS; first += sizes[digit++]) {
        while (next[digit] < first + sizes[digit]) {
            mp_owned_range *from = &all[next[digit]], moved = *from;
            mp_owned_range *to = &all[next[(moved.start >> shift) % DIGITS]++];
            *from = *to;
            *to = moved;
        }
        sort_ranges(all + first, sizes[digit]);
    }
}

void mp_store_sort_ranges(mp_owned_ranges *ranges)
{
    mp_owned_range *all = ranges->items;
    sort_ranges(all, ranges->count);
    uint64_t reach = 0;
    for (size_t i = 0; i < ranges->count; i++)
        all[i].reach = reach = MP_HIGHER(all[i].end, reach);
}

const mp_owned_range *mp_store_find_range(const mp_owned_ranges *ranges, uint64_t address)
{
    const mp_owned_range *all = ranges->items;
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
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

const mp_owned_range *mp_store_scan_ranges(const mp_owned_ranges *ranges, uint64_t address)
{
    const mp_owned_range *best = NULL;
    for (size_t i = 0; i < ranges->count; i++) {
        const mp_owned_range *range = &ranges->items[i];
        if (address - range->start < range->end - range->start &&
            (!best || compare_ranges(range, best) > 0))
            best = range;
    }
    return best;
}
