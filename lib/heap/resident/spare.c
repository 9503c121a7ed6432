#include "lib/heap/resident/spare.h"

enum {
    LARGE_ARENA = 2 << 20, /* of free space */
    SIGNIFICANT = 4        /* the square of two standard deviations */
};

static const mp_neighbour none_ahead = {
    .place = {.slot_start = UINT64_MAX, .pinned_start = UINT64_MAX}};

void mp_splitter_begin(mp_splitter *splitter, mp_page_pieces *pieces, char *const *names)
{
    for (size_t i = 0; i < pieces->count; i++)
        if (pieces->items[i].name)
            mp_platform_add_library(&splitter->platform, names[pieces->items[i].name]);
    splitter->usual = mp_zones_elect(splitter->zones, splitter->family, splitter->platform.loaded);
    /* The end of a nearly full heap of a thread arena looks like a guard, and so the heap above it
     * like a stack. */
    for (size_t i = 0; i < pieces->count; i++) {
        mp_page_piece *piece = &pieces->items[i];
        const mp_zone *zone = mp_zones_grain(splitter->zones, splitter->family, piece->start).zone;
        if (piece->region == MP_REGION_STACK && zone && zone->is_thread_heap)
            piece->region = MP_REGION_ANONYMOUS;
    }
}

/* Call it when the gaps on both sides of a block have been taken. */
static void retire(mp_splitter *splitter, const mp_neighbour *block)
{
    if (!block->site)
        return;
    mp_site_spare *site = &splitter->sums->sites.items[block->site];
    if (block->unsampled > 0 && block->allocator == MP_PYMALLOC && splitter->is_complete) {
        double net = block->pinned - block->unsampled;
        if (site->sampled.noise <= 0) {
            site->sampled.next = splitter->first_sampled;
            splitter->first_sampled = block->site;
        }
        site->sampled.pinned += net;
        site->sampled.variance += net * net;
        site->sampled.noise += block->unsampled * block->unsampled;
    } else {
        site->pinned += block->pinned;
        splitter->exactly_pinned += block->allocator == MP_PYMALLOC ? block->pinned : 0;
    }
}

static mp_allocator_kind malloc_of(const mp_splitter *splitter, mp_grain grain)
{
    return grain.zone ? grain.zone->allocator : splitter->usual;
}

void mp_splitter_next_block(mp_splitter *splitter, uint32_t site, uint64_t address, uint64_t size)
{
    retire(splitter, &splitter->before);
    splitter->before = splitter->after;
    splitter->after = none_ahead;
    if (!site)
        return;
    mp_grain grain = mp_zones_grain(splitter->zones, splitter->family, address);
    mp_allocator_kind allocator = grain.use == MP_GRAIN_OBJECTS && size <= MP_LARGEST_POOLED
                                      ? MP_PYMALLOC
                                      : malloc_of(splitter, grain);
    mp_placement place = mp_place_block(allocator, address, size, splitter->platform);
    splitter->after =
        (mp_neighbour){.place = place, .size = size, .site = site, .allocator = allocator};
    mp_site_spare *sums = &splitter->sums->sites.items[site];
    uint64_t slot = MP_HIGHER(mp_slot_size(allocator, size), size);
    if (slot - size > sums->slot - sums->size) {
        sums->size = size;
        sums->slot = slot;
    }
}

/* A part of a gap that is alike throughout. */
typedef struct {
    uint64_t start, end;
    mp_allocator_kind allocator;
    mp_spare_part part;
    bool by_before, by_after;   /* whose it is */
    const mp_zone *thread_heap; /* of free space in one */
} gap_part;

/* Whether the part starts below an edge, at which it then ends. */
static bool is_below(gap_part *it, uint64_t edge)
{
    if (it->start < edge)
        it->end = MP_LOWER(it->end, edge);
    return it->start < edge;
}

static gap_part rounding_of(gap_part it, const mp_neighbour *block, bool is_before)
{
    return (gap_part){it.start,   it.end, block->allocator, MP_SPARE_ROUNDING, is_before,
                      !is_before, NULL};
}

/* The reach of a small object is only a guess, and ends with Python's arenas. */
static bool can_pin(const mp_neighbour *block, mp_allocator_kind allocator)
{
    return block->site && (block->allocator != MP_PYMALLOC || allocator == MP_PYMALLOC);
}

/* For whole pages of glibc's that have no live block. The top of an arena is what lies above its
 * last block in use. */
static mp_spare_part classify_free_pages(const mp_splitter *splitter, const mp_zone *thread_heap,
                                         gap_part *it)
{
    enum { REACH = 2048 }; /* no cached block pins a page that starts this far above it */
    mp_placement place = {0};
    for (uint64_t from = it->start - MP_LOWER(it->start, REACH); place.pinned_end <= it->start;) {
        const mp_cached_block *cached =
            mp_cached_blocks_first(&splitter->zones->caches.blocks, splitter->process, from);
        if (!cached || cached->address >= UINT64_MAX / 4) {
            place = none_ahead.place;
            break;
        }
        place = mp_place_block(MP_GLIBC, cached->address, cached->size, splitter->platform);
        from = cached->address + 1;
    }
    if (!is_below(it, place.pinned_start)) {
        it->end = MP_LOWER(it->end, place.pinned_end);
        return MP_SPARE_CACHED;
    }
    uint64_t next = MP_LOWER(place.slot_start, splitter->after.place.slot_start);
    bool is_top = thread_heap && thread_heap->has_top && next - thread_heap->start >= MP_ZONE_SIZE;
    return is_top ? MP_SPARE_TOPS : MP_SPARE_RETURNABLE;
}

/* Likewise for tcmalloc's spans. */
static mp_spare_part classify_free_spans(const mp_splitter *splitter, gap_part *it)
{
    const mp_cached_blocks *all = &splitter->zones->in_tcmalloc;
    const mp_cached_block *nearest[] = {mp_cached_blocks_last(all, splitter->process, it->start),
                                        mp_cached_blocks_first(all, splitter->process, it->start)};
    for (size_t i = 0; i < 2; i++) {
        if (!nearest[i])
            continue;
        mp_placement place =
            mp_place_block(MP_TCMALLOC, nearest[i]->address, nearest[i]->size, splitter->platform);
        if (!is_below(it, place.pinned_start) && is_below(it, place.pinned_end))
            return MP_SPARE_CACHED;
    }
    return MP_SPARE_RETURNABLE;
}

static gap_part first_part(const mp_splitter *splitter, const mp_page_piece *gap)
{
    const mp_neighbour *before = &splitter->before, *after = &splitter->after;
    gap_part it = {.start = gap->start, .end = gap->end};
    if (is_below(&it, before->place.slot_end))
        return rounding_of(it, before, true);
    if (!is_below(&it, after->place.slot_start))
        return rounding_of(it, after, false);
    mp_grain grain = mp_zones_grain(splitter->zones, splitter->family, it.start);
    it.end = MP_LOWER(it.end, grain.end);
    it.allocator = grain.use == MP_GRAIN_OBJECTS ? MP_PYMALLOC : malloc_of(splitter, grain);
    bool is_glibc = it.allocator == MP_GLIBC;
    bool in_thread_heap = is_glibc && grain.zone && grain.zone->is_thread_heap;
    bool in_heap =
        is_glibc ? in_thread_heap || gap->region == MP_REGION_HEAP : grain.use != MP_GRAIN_UNUSED;
    it.by_before = can_pin(before, it.allocator) && is_below(&it, before->place.pinned_end);
    it.by_after = can_pin(after, it.allocator) && !is_below(&it, after->place.pinned_start);
    bool is_pinned = it.by_before || it.by_after;
    /* Outside its heaps, glibc gives a block whole pages. */
    if (is_pinned && is_glibc &&
        (!in_heap || after->place.slot_start - before->place.slot_end < MP_LEAST_CHUNK))
        it.part = MP_SPARE_ROUNDING;
    else if (!in_heap && !is_pinned)
        it.part = MP_SPARE_OTHER;
    else if (it.allocator == MP_OTHER_ALLOCATOR || !splitter->is_complete ||
             (grain.zone && grain.zone->hides_objects))
        it.part = MP_SPARE_UNKNOWN;
    else if (is_pinned || it.allocator == MP_PYMALLOC)
        it.part = MP_SPARE_PINNED;
    else if (is_glibc)
        it.part = classify_free_pages(splitter, in_thread_heap ? grain.zone : NULL, &it);
    else if (it.allocator == MP_TCMALLOC)
        it.part = classify_free_spans(splitter, &it);
    else
        it.part = MP_SPARE_RETURNABLE;
    if (in_thread_heap && it.part != MP_SPARE_ROUNDING && it.part != MP_SPARE_UNKNOWN)
        it.thread_heap = grain.zone;
    return it;
}

static void credit(mp_splitter *splitter, mp_neighbour *block, mp_spare_part part, double bytes)
{
    if (part == MP_SPARE_ROUNDING)
        splitter->sums->sites.items[block->site].rounding += bytes;
    else if (part == MP_SPARE_PINNED)
        block->pinned += bytes;
}

/* An arena is known by its first heap, which is full if the arena has more. */
static void note_thread_heap(mp_splitter *splitter, const mp_zone *heap, double bytes)
{
    if (heap != splitter->heap)
        splitter->free_in_heap = 0;
    splitter->heap = heap;
    splitter->large_arenas += !heap->extends_arena && splitter->free_in_heap < LARGE_ARENA &&
                              splitter->free_in_heap + bytes >= LARGE_ARENA;
    splitter->free_in_heap += bytes;
    splitter->sums->in_thread_arenas += bytes;
}

static mp_unknown_reason reason_for(const mp_splitter *splitter, mp_allocator_kind allocator)
{
    if (!splitter->is_complete)
        return MP_UNKNOWN_BLOCKS;
    return allocator == MP_OTHER_ALLOCATOR ? MP_UNKNOWN_LAYOUT : MP_UNKNOWN_OBJECTS;
}

void mp_splitter_take_gap(mp_splitter *splitter, const mp_page_piece *part)
{
    for (mp_page_piece rest = *part; rest.start < rest.end;) {
        gap_part it = first_part(splitter, &rest);
        double bytes = (double)(it.end - it.start) / rest.sharers;
        splitter->bytes[it.allocator][it.part] += bytes;
        if (it.by_before)
            credit(splitter, &splitter->before, it.part, bytes / (1 + it.by_after));
        if (it.by_after)
            credit(splitter, &splitter->after, it.part, bytes / (1 + it.by_before));
        if (it.part == MP_SPARE_UNKNOWN)
            splitter->sums->unknown[reason_for(splitter, it.allocator)] += bytes;
        if (it.thread_heap)
            note_thread_heap(splitter, it.thread_heap, bytes);
        /* It is in the same heap if the block follows at once. */
        if (it.part == MP_SPARE_RETURNABLE && it.allocator == MP_GLIBC && splitter->after.site &&
            splitter->after.place.pinned_start <= part->end)
            splitter->sums->sites.items[splitter->after.site].beneath += bytes;
        rest.start = it.end;
    }
}

void mp_splitter_weigh_block(mp_splitter *splitter, double resident, uint64_t weight)
{
    mp_neighbour *block = &splitter->after;
    if (weight <= block->size || !block->size)
        return;
    double bytes = resident * (double)(weight - block->size) / (double)block->size;
    double rounding =
        bytes *
        MP_HIGHER((double)mp_slot_size(block->allocator, block->size) / (double)block->size - 1, 0);
    splitter->unsampled[block->allocator] += bytes;
    splitter->unsampled_rounding[block->allocator] += rounding;
    credit(splitter, block, MP_SPARE_ROUNDING, rounding);
    block->unsampled = bytes + rounding;
}

/* Takes up to `wanted` bytes out of what looked free, and gives how many there were. */
static double take_free_space(double parts[MP_SPARE_PART_COUNT], double wanted)
{
    static const mp_spare_part order[] = {MP_SPARE_UNKNOWN, MP_SPARE_PINNED, MP_SPARE_OTHER};
    double found = 0;
    for (size_t i = 0; i < sizeof order / sizeof *order; i++) {
        double taken = MP_LOWER(parts[order[i]], MP_HIGHER(wanted - found, 0));
        parts[order[i]] -= taken;
        found += taken;
    }
    return found;
}

/* The objects that were not sampled pin arenas too. So what the samples stand out by is scaled up
 * to all that was pinned. */
static void settle_samples(mp_splitter *splitter)
{
    mp_site_spare *sites = splitter->sums->sites.items;
    double found = 0,
           all = splitter->bytes[MP_PYMALLOC][MP_SPARE_PINNED] - splitter->exactly_pinned;
    for (uint32_t i = splitter->first_sampled; i; i = sites[i].sampled.next) {
        double pinned = sites[i].sampled.pinned;
        if (pinned < 0 || pinned * pinned < SIGNIFICANT * sites[i].sampled.noise)
            sites[i].sampled.pinned = 0;
        found += sites[i].sampled.pinned;
    }
    for (uint32_t i = splitter->first_sampled; i; i = sites[i].sampled.next) {
        if (sites[i].sampled.pinned > 0 && all > 0) {
            sites[i].pinned += sites[i].sampled.pinned * all / found;
            sites[i].variance += sites[i].sampled.variance * (all / found) * (all / found);
        }
        sites[i].sampled.pinned = sites[i].sampled.variance = sites[i].sampled.noise = 0;
    }
}

mp_split mp_splitter_end(mp_splitter *splitter)
{
    mp_spare *sums = splitter->sums;
    mp_split split = {0};
    retire(splitter, &splitter->before);
    for (unsigned kind = 0; kind < MP_ALLOCATOR_COUNT; kind++) {
        double *parts = splitter->bytes[kind];
        split.unsampled_blocks += take_free_space(parts, splitter->unsampled[kind]);
        parts[MP_SPARE_ROUNDING] += take_free_space(parts, splitter->unsampled_rounding[kind]);
        for (unsigned part = 0; part < MP_SPARE_PART_COUNT; part++) {
            sums->bytes[kind][part] += parts[part];
            *(part == MP_SPARE_ROUNDING  ? &split.rounding
              : part == MP_SPARE_UNKNOWN ? &split.unknown
                                         : &split.freed) += parts[part];
        }
    }
    settle_samples(splitter);
    sums->large_arenas = MP_HIGHER(sums->large_arenas, splitter->large_arenas);
    return split;
}

double mp_spare_total(const mp_spare *spare, mp_spare_part part)
{
    double total = 0;
    for (unsigned kind = 0; kind < MP_ALLOCATOR_COUNT; kind++)
        total += spare->bytes[kind][part];
    return total;
}

double mp_spare_held(const mp_spare *spare)
{
    double held = 0;
    for (unsigned part = 0; part < MP_SPARE_OTHER; part++)
        held += mp_spare_total(spare, part);
    return held;
}

mp_spare_part mp_spare_largest(const mp_spare *spare)
{
    mp_spare_part largest = 0;
    for (unsigned part = 0; part < MP_SPARE_OTHER; part++)
        largest = mp_spare_total(spare, part) > mp_spare_total(spare, largest) ? part : largest;
    return largest;
}

mp_unknown_reason mp_spare_why_unknown(const mp_spare *spare)
{
    mp_unknown_reason most = 0;
    for (unsigned reason = 0; reason < MP_UNKNOWN_REASONS; reason++)
        most = spare->unknown[reason] > spare->unknown[most] ? reason : most;
    return most;
}

mp_allocator_kind mp_spare_holder(const mp_spare *spare, mp_spare_part part)
{
    mp_allocator_kind most = MP_GLIBC;
    for (unsigned kind = 0; kind < MP_ALLOCATOR_COUNT; kind++)
        most = spare->bytes[kind][part] > spare->bytes[most][part] ? kind : most;
    return most;
}
