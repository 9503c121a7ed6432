#include "lib/heap/replay/block_set.h"

enum { LEAST_LIMIT = 4, CACHED_SLOTS = 1 << 19, LEAST_SHRUNK = 1 << 16, WASTEFUL = 16 };

/* A set that fits the cache is kept sparse, since there a mispredicted probe is the main cost. */
static uint32_t slots_for(const mp_block_set *set, uint32_t limit)
{
    if (set->slots <= CACHED_SLOTS)
        return 5 * limit;
    return set->slots <= 16 * CACHED_SLOTS ? 2 * limit : limit + limit / 2;
}

static bool resize_span(mp_block_set *set, mp_block_span *span, uint32_t limit)
{
    mp_block_span next = *span;
    next.limit = MP_HIGHER(limit, LEAST_LIMIT);
    next.size = slots_for(set, next.limit);
    next.slots = calloc(next.size, sizeof *next.slots);
    if (!next.slots)
        return false;
    for (uint32_t i = 0; i < span->size; i++)
        if (span->slots[i].value)
            *mp_block_span_probe(&next, span->slots[i].offset) = span->slots[i];
    free(span->slots);
    set->slots = set->slots - span->size + next.size;
    *span = next;
    return true;
}

static mp_map_slot *entry_of(const mp_block_set *set, const mp_block_span *span)
{
    return mp_map_get(&set->by_start, span->start >> MP_SPAN_BITS);
}

/* Gives back what frees have emptied. It waits until the set has doubled, so that a block that
 * comes and goes does not make a span each time. */
static void shrink_spans(mp_block_set *set)
{
    for (size_t i = set->spans.count; i--;) {
        mp_block_span *span = &set->spans.items[i];
        if (span->count) {
            if (span->count < span->limit / WASTEFUL)
                resize_span(set, span, 2 * span->count);
            continue;
        }
        const mp_block_span *last = &set->spans.items[--set->spans.count];
        entry_of(set, last)->value = (uint32_t)i + 1;
        mp_map_remove(&set->by_start, entry_of(set, span));
        set->slots -= span->size;
        free(span->slots);
        *span = *last;
    }
    set->shrink_at = 2 * set->slots;
}

static mp_block_span *add_span(mp_block_set *set, uint64_t address)
{
    mp_block_span *span = MP_APPEND(set->spans);
    if (!span)
        return NULL;
    span->start = address & ~(uint64_t)MP_SPAN_MASK;
    if (resize_span(set, span, 0) &&
        mp_map_put(&set->by_start,
                   (mp_map_slot){address >> MP_SPAN_BITS, (uint32_t)set->spans.count, 0}))
        return span;
    free(span->slots);
    set->spans.count--;
    return NULL;
}

mp_block_span *mp_block_set_grow(mp_block_set *set, uint64_t address)
{
    if (set->slots > set->shrink_at + LEAST_SHRUNK)
        shrink_spans(set);
    mp_block_span *span = mp_block_set_span(set, address);
    if (!span)
        return add_span(set, address);
    /* A heap mostly grows upwards and evenly, so the span below tells how full this will get. */
    const mp_block_span *below = mp_block_set_span(set, span->start - 1);
    uint32_t limit = span->count + span->count / 2;
    if (below && below->count > span->count && below->count / WASTEFUL < span->count)
        limit = below->count + below->count / 8;
    return resize_span(set, span, limit) ? span : NULL;
}

mp_block_span *mp_block_set_put(mp_block_set *set, uint64_t address, mp_block_slot block)
{
    mp_block_span *span = mp_block_set_room(set, address);
    if (span) {
        mp_block_slot *slot = mp_block_span_probe(span, address);
        span->count += !slot->value;
        block.offset = address & MP_SPAN_MASK;
        *slot = block;
    }
    return span;
}

void mp_block_set_clear(mp_block_set *set)
{
    for (size_t i = 0; i < set->spans.count; i++)
        free(set->spans.items[i].slots);
    free(set->spans.items);
    mp_map_clear(NULL, &set->by_start);
    *set = (mp_block_set){0};
}
