#include "lib/heap/replay/block_set.h"

#include <string.h>
#include <sys/mman.h>

enum { LEAST_LIMIT = 4, CACHED_SLOTS = 1 << 19, LEAST_SHRUNK = 1 << 16, WASTEFUL = 16 };

/* The C library's blocks are at least 32 bytes apart, and no allocator's are closer than 8. */
enum { COARSEST_GRAIN = 7, USUAL_GRAIN = 5, FINEST_GRAIN = 3 };

enum { NO_OFFSET = MP_SPAN_MASK + 1 };

/* With small pages, nearly every probe of a large set would miss the TLB. So its larger arrays are
 * cut from slabs of huge pages, one after another. A slab is freed with its last array. */
struct mp_slab {
    size_t cut, used; /* slots; the set that is filling it counts as using one */
    mp_block_slot slots[];
};

enum {
    HUGE_PAGE = 2 << 20,
    SLAB_BYTES = 4 * HUGE_PAGE,
    SLAB_SLOTS = (SLAB_BYTES - sizeof(mp_slab)) / sizeof(mp_block_slot),
    LEAST_SLAB_ARRAY = 1 << 12
};

static void leave_slab(mp_slab *slab, size_t slots)
{
    if (slab && !(slab->used -= slots))
        free(slab);
}

static bool make_slots(mp_block_set *set, mp_block_span *span)
{
    span->slab = NULL;
    if (set->slots < 2 * SLAB_SLOTS || span->size < LEAST_SLAB_ARRAY || span->size > SLAB_SLOTS / 4)
        return (span->slots = calloc(span->size, sizeof *span->slots)) != NULL;
    if (!set->slab || set->slab->cut + span->size > SLAB_SLOTS) {
        leave_slab(set->slab, 1);
        if (!(set->slab = aligned_alloc(HUGE_PAGE, SLAB_BYTES)))
            return false;
        madvise(set->slab, SLAB_BYTES, MADV_HUGEPAGE);
        *set->slab = (mp_slab){.used = 1};
    }
    mp_slab *slab = span->slab = set->slab;
    span->slots = memset(&slab->slots[slab->cut], 0, span->size * sizeof *span->slots);
    slab->cut += span->size;
    slab->used += span->size;
    return true;
}

void mp_block_span_discard(mp_block_set *set, mp_block_span *span)
{
    set->slots -= span->size;
    set->abandoned += span->slab ? span->size : 0;
    if (!span->slab)
        free(span->slots);
    leave_slab(span->slab, span->size);
    *span = (mp_block_span){0};
}

/* A set that fits the cache is kept sparse, since there a mispredicted probe is the main cost. */
static uint32_t slots_for(const mp_block_set *set, uint32_t limit)
{
    if (set->slots <= CACHED_SLOTS && !set->is_crowded)
        return 5 * limit;
    return set->slots <= 16 * CACHED_SLOTS ? 2 * limit : limit + limit / 2;
}

static uint32_t direct_slots(const mp_block_span *span)
{
    return 1u << (MP_SPAN_BITS - span->grain);
}

/* Whether its grain gives each block a slot of its own, and likewise one that is to come. */
static bool keeps_apart(const mp_block_span *span, uint32_t coming)
{
    uint8_t taken[(1 << (MP_SPAN_BITS - FINEST_GRAIN)) / 8];
    memset(taken, 0, direct_slots(span) / 8);
    for (uint32_t i = 0; i < span->size; i++) {
        const mp_block_slot block = span->slots[i];
        if (!block.value)
            continue;
        const uint32_t at = (uint32_t)block.offset >> span->grain;
        if (taken[at / 8] >> at % 8 & 1 || (at == coming >> span->grain && block.offset != coming))
            return false;
        taken[at / 8] |= (uint8_t)(1 << at % 8);
    }
    return true;
}

/* The grain may turn out finer. */
static bool resize_span(mp_block_set *set, mp_block_span *span, uint32_t limit, uint8_t grain,
                        uint32_t coming)
{
    mp_block_span old = *span, next = old;
    next.grain = grain;
    next.limit = MP_HIGHER(MP_HIGHER(limit, old.count), LEAST_LIMIT);
    const uint32_t hashed = slots_for(set, next.limit);
    while ((next.is_direct = next.grain >= FINEST_GRAIN && direct_slots(&next) <= hashed) &&
           !keeps_apart(&next, coming))
        next.grain--;
    next.size = next.is_direct ? direct_slots(&next) : hashed;
    if (!make_slots(set, &next))
        return false;
    for (uint32_t i = 0; i < old.size; i++)
        if (old.slots[i].value)
            *mp_block_span_probe(&next, old.slots[i].offset) = old.slots[i];
    mp_block_span_discard(set, &old);
    set->slots += next.size;
    *span = next;
    return true;
}

void mp_block_span_make_direct(mp_block_set *set, mp_block_span *span)
{
    if (span->is_direct)
        return;
    span->grain = MP_LOWER(span->grain, USUAL_GRAIN);
    while (span->grain >= FINEST_GRAIN && !keeps_apart(span, NO_OFFSET))
        span->grain--;
    if (span->grain < FINEST_GRAIN)
        return;
    set->changes++;
    set->shrink_at += 2 * (size_t)direct_slots(span); /* or the next growth would undo it */
    resize_span(set, span, direct_slots(span) / slots_for(set, 1) + 1, span->grain, NO_OFFSET);
}

static void refill_index(mp_block_set *set)
{
    memset(set->index, 0, sizeof(mp_block_span *) << set->index_bits);
    for (size_t i = 0; i < set->spans.count; i++)
        *mp_block_set_place(set, set->spans.items[i].start) = &set->spans.items[i];
}

static size_t room_for_spans(unsigned index_bits)
{
    return ((size_t)1 << index_bits) / 4;
}

static bool reserve_spans(mp_block_set *set)
{
    const unsigned bits = MP_HIGHER(set->index_bits + 1, 3);
    mp_block_span **index = malloc(sizeof(mp_block_span *) << bits);
    if (!index || !MP_RESERVE(NULL, set->spans, room_for_spans(bits))) {
        free(index);
        return false;
    }
    free(set->index);
    set->index = index;
    set->index_bits = bits;
    refill_index(set);
    return true;
}

/* Gives back what frees and growth have emptied. It runs seldom, so that a block that comes and
 * goes does not make a span each time. A span that cannot move stays as it is. */
static void shrink_spans(mp_block_set *set)
{
    for (size_t i = set->spans.count; i--;) {
        mp_block_span *span = &set->spans.items[i];
        if (span->count) {
            if (span->count < span->limit / WASTEFUL)
                resize_span(set, span, 2 * span->count, span->grain, NO_OFFSET);
            else if (span->slab && span->slab != set->slab && span->slab->used < SLAB_SLOTS * 3 / 4)
                resize_span(set, span, span->limit, span->grain, NO_OFFSET);
            continue;
        }
        mp_block_span_discard(set, span);
        *span = set->spans.items[--set->spans.count];
    }
    refill_index(set);
    set->shrink_at = 2 * set->slots;
    set->abandoned = 0;
}

static mp_block_span *add_span(mp_block_set *set, uint64_t address)
{
    if (set->spans.count == room_for_spans(set->index_bits) && !reserve_spans(set))
        return NULL;
    mp_block_span *span = &set->spans.items[set->spans.count];
    *span = (mp_block_span){.start = address & ~(uint64_t)MP_SPAN_MASK, .grain = COARSEST_GRAIN};
    if (!resize_span(set, span, 0, span->grain, NO_OFFSET))
        return NULL;
    set->spans.count++;
    return *mp_block_set_place(set, address) = span;
}

mp_block_span *mp_block_set_room(mp_block_set *set, uint64_t address)
{
    mp_block_span *span = mp_block_set_span(set, address);
    if (span && mp_block_span_has_room(span, address))
        return span;
    set->changes++;
    if (set->slots > set->shrink_at + LEAST_SHRUNK || set->abandoned > set->slots / 4)
        shrink_spans(set);
    if (!(span = mp_block_set_span(set, address)))
        return add_span(set, address);
    /* A heap mostly grows upwards and evenly, so the span below tells how full this will get. */
    const mp_block_span *below = mp_block_set_span(set, span->start - 1);
    uint32_t limit = span->count + span->count / 2;
    uint8_t grain = span->grain;
    if (below && below->count > span->count && below->count / WASTEFUL < span->count) {
        limit = below->count + below->count / 8;
        grain = below->is_direct ? MP_LOWER(grain, below->grain) : grain;
    }
    return resize_span(set, span, limit, grain, address & MP_SPAN_MASK) ? span : NULL;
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
        mp_block_span_discard(set, &set->spans.items[i]);
    leave_slab(set->slab, 1);
    free(set->spans.items);
    free(set->index);
    *set = (mp_block_set){0};
}
