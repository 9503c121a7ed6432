#include "lib/heap/replay/territory.h"

mp_address_range mp_territory_first(const mp_territory *territory, mp_address_range within)
{
    const mp_address_range *ranges = territory->ranges.items;
    size_t low = 0;
    for (size_t high = territory->joined; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ranges[middle].end <= within.start)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == territory->joined || ranges[low].start >= within.end)
        return (mp_address_range){within.end, within.end};
    return (mp_address_range){MP_HIGHER(ranges[low].start, within.start),
                              MP_LOWER(ranges[low].end, within.end)};
}

bool mp_territory_add(mp_territory *territory, mp_address_range range)
{
    mp_address_range known = mp_territory_first(territory, range);
    if (known.start == range.start && known.end == range.end)
        return true;
    const mp_map_slot *slot = mp_map_get(&territory->by_start, range.start);
    if (slot) {
        uint64_t *end = &territory->ranges.items[slot->value - 1].end;
        territory->bytes += range.end - MP_LOWER(*end, range.end);
        *end = MP_HIGHER(*end, range.end);
        return true;
    }
    territory->bytes += range.end - range.start - (known.end - known.start);
    return MP_PUSH(NULL, territory->ranges, range) &&
           mp_map_put(&territory->by_start,
                      (mp_map_slot){range.start, (uint32_t)territory->ranges.count, 0});
}

static int by_address(const void *left, const void *right)
{
    return MP_ORDER(((const mp_address_range *)left)->start,
                    ((const mp_address_range *)right)->start);
}

void mp_territory_join(mp_territory *territory)
{
    if (territory->joined == territory->ranges.count)
        return;
    MP_SORT(territory->ranges, by_address);
    mp_address_range *ranges = territory->ranges.items;
    size_t count = 0;
    for (size_t i = 0; i < territory->ranges.count; i++) {
        if (count && ranges[i].start <= ranges[count - 1].end)
            ranges[count - 1].end = MP_HIGHER(ranges[count - 1].end, ranges[i].end);
        else
            ranges[count++] = ranges[i];
    }
    territory->joined = territory->ranges.count = count;
    territory->bytes = 0;
    for (size_t i = 0; i < count; i++)
        territory->bytes += ranges[i].end - ranges[i].start;
    mp_map_clear(NULL, &territory->by_start);
}

void mp_territory_free(mp_territory *territory)
{
    MP_CLEAR(NULL, territory->ranges);
    mp_map_clear(NULL, &territory->by_start);
    *territory = (mp_territory){0};
}
