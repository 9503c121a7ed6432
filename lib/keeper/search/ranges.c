#include "lib/keeper/search/ranges.h"

bool mp_ranges_add(mp_search_ranges *ranges, uint64_t start, uint64_t end)
{
    mp_search_range range = {start, end};
    return start >= end || MP_PUSH(NULL, *ranges, range);
}

bool mp_ranges_remove(mp_search_ranges *ranges, uint64_t start, uint64_t end)
{
    for (size_t i = ranges->count; i--;) {
        mp_search_range old = ranges->items[i];
        if (old.end <= start || old.start >= end)
            continue;
        ranges->items[i] = ranges->items[--ranges->count];
        if (!mp_ranges_add(ranges, old.start, start) || !mp_ranges_add(ranges, end, old.end))
            return false;
    }
    return true;
}

static int compare_starts(const void *left, const void *right)
{
    const mp_search_range *a = left, *b = right;
    return MP_ORDER(a->start, b->start);
}

void mp_ranges_sort(mp_search_ranges *ranges)
{
    MP_SORT(*ranges, compare_starts);
    size_t kept = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        mp_search_range next = ranges->items[i];
        if (kept && next.start <= ranges->items[kept - 1].end)
            ranges->items[kept - 1].end = MP_HIGHER(ranges->items[kept - 1].end, next.end);
        else
            ranges->items[kept++] = next;
    }
    ranges->count = kept;
}

size_t mp_ranges_after(const mp_search_ranges *ranges, uint64_t address)
{
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool mp_ranges_hold(const mp_search_ranges *ranges, uint64_t address)
{
    size_t index = mp_ranges_after(ranges, address);
    return index < ranges->count && ranges->items[index].start <= address;
}
