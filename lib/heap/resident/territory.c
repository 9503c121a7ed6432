#include "lib/heap/resident/territory.h"

#include "lib/base/map.h"

/* A unit that is full of blocks should hold so many samples that it is all but sure to get one. */
enum { LEAST_SHIFT = 20, MOST_SHIFT = 40, SAMPLES_IN_UNIT = 8 };

static unsigned unit_shift(const mp_stream_header *header)
{
    unsigned shift = LEAST_SHIFT;
    while (shift < MOST_SHIFT && (UINT64_C(1) << shift) / SAMPLES_IN_UNIT < header->sample_interval)
        shift++;
    return shift;
}

static uint64_t end_of(const mp_event *event)
{
    return event->address + MP_LOWER(event->size, UINT64_MAX - event->address);
}

static bool add_range(mp_address_ranges *ranges, mp_address_range range)
{
    mp_address_range *added = MP_APPEND(*ranges);
    if (added)
        *added = range;
    return added;
}

/* `by_start` gives the range that begins at an address, so that most blocks cost one look-up. */
static bool add_block(mp_address_ranges *ranges, mp_map *by_start, mp_address_range range)
{
    const mp_map_slot *known = mp_map_get(by_start, range.start);
    if (known) {
        uint64_t *end = &ranges->items[known->value - 1].end;
        *end = MP_HIGHER(*end, range.end);
        return true;
    }
    return add_range(ranges, range) &&
           mp_map_put(by_start, (mp_map_slot){range.start, (uint32_t)ranges->count, 0});
}

static bool add_batch(mp_territory *territory, const mp_batch *batch, unsigned shift,
                      mp_address_ranges *heap, mp_map *by_start)
{
    uint64_t mask = (UINT64_C(1) << shift) - 1;
    bool ok = true;
    for (const mp_event *event = batch->events; ok && event < batch->events + batch->count;
         event++) {
        if (event->type == MP_EVENT_MODULE)
            ok = add_range(&territory->all, (mp_address_range){event->address, end_of(event)});
        else if ((event->type == MP_EVENT_ALLOC || event->type == MP_EVENT_HELD) &&
                 event->kind != MP_CALL_POOL_ALLOC)
            ok = add_block(heap, by_start,
                           (mp_address_range){event->address & ~mask, end_of(event) | mask});
    }
    return ok;
}

static int by_address(const void *left, const void *right)
{
    return MP_ORDER(((const mp_address_range *)left)->start,
                    ((const mp_address_range *)right)->start);
}

static void join(mp_address_ranges *ranges)
{
    MP_SORT(*ranges, by_address);
    size_t count = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        mp_address_range next = ranges->items[i];
        if (count && next.start <= ranges->items[count - 1].end)
            ranges->items[count - 1].end = MP_HIGHER(ranges->items[count - 1].end, next.end);
        else
            ranges->items[count++] = next;
    }
    ranges->count = count;
}

mp_status mp_territory_read(mp_territory *territory, mp_reader *reader, const mp_replay *replay,
                            uint64_t until)
{
    size_t count = mp_replay_process_count(replay);
    mp_map *by_start = calloc(count + 1, sizeof *by_start);
    *territory = (mp_territory){.heaps = calloc(count + 1, sizeof *territory->heaps)};
    if (!by_start || !territory->heaps) {
        free(by_start);
        return MP_NOMEM;
    }
    territory->process_count = count;
    mp_status status = mp_reader_select(reader, 0, until, NULL);
    mp_batch batch;
    while (status == MP_OK && (status = mp_reader_next(reader, &batch)) == MP_OK) {
        size_t process = mp_replay_process_of(replay, batch.stream);
        if (!add_batch(territory, &batch,
                       unit_shift(&mp_reader_stream(reader, batch.stream)->header),
                       &territory->heaps[process], &by_start[process]))
            status = MP_NOMEM;
    }
    for (size_t i = 0; i < territory->process_count; i++) {
        mp_address_ranges *heap = &territory->heaps[i];
        mp_map_clear(NULL, &by_start[i]);
        join(heap);
        for (size_t j = 0; j < heap->count; j++)
            status = add_range(&territory->all, heap->items[j]) ? status : MP_NOMEM;
    }
    join(&territory->all);
    free(by_start);
    return status == MP_END ? mp_reader_select(reader, 0, UINT64_MAX, NULL) : status;
}

void mp_territory_free(mp_territory *territory)
{
    for (size_t i = 0; i < territory->process_count; i++)
        free(territory->heaps[i].items);
    free(territory->heaps);
    free(territory->all.items);
    *territory = (mp_territory){0};
}

uint64_t mp_address_ranges_overlap(const mp_address_ranges *ranges, uint64_t start, uint64_t end)
{
    size_t low = 0;
    for (size_t high = ranges->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].end <= start)
            low = middle + 1;
        else
            high = middle;
    }
    uint64_t bytes = 0;
    for (; start < end && low < ranges->count && ranges->items[low].start < end; low++)
        bytes += MP_LOWER(end, ranges->items[low].end) - MP_HIGHER(start, ranges->items[low].start);
    return bytes;
}
