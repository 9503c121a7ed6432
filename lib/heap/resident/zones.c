#include "lib/heap/resident/zones.h"

#include "lib/heap/resident/tcmalloc_caches.h"

enum {
    MOST_ZONES = 1 << 17, /* 8 TiB; pages beyond them belong to no allocator */
    MOST_BALLOTS = 1 << 14,
    LEAST_LEAD = 8,
    /* glibc may map a block of this size by itself, and it then starts 16 bytes into a page. */
    LEAST_MAPPED = 128 << 10,
    MAPPED_OFFSET = 16,
    SMALLEST_PAGE = 4096,
    /* The first block of a heap comes this soon, unless the heap also holds the arena's state. */
    HEAP_HEADER = 128,
    /* A grain that held a small object has the value OBJECTS. It counts down with each step of
     * other blocks, since a heap may come to lie where an arena was. */
    BLOCKS = 1,
    OBJECTS = 255,
    COUNTDOWN_STEP = 512
};

static int compare_zones(const void *left, const void *right)
{
    const mp_zone *a = left, *b = right;
    return a->family != b->family ? MP_ORDER(a->family, b->family) : MP_ORDER(a->start, b->start);
}

static uint64_t zone_start(uint64_t address)
{
    return address & ~(uint64_t)(MP_ZONE_SIZE - 1);
}

/* The family's first zone that does not end before the address, or NULL. */
static mp_zone *zone_from(mp_zones *zones, size_t family, uint64_t address)
{
    mp_zone *all = zones->list.items;
    uint64_t start = zone_start(address);
    size_t low = zones->recent;
    if (low < zones->list.count && all[low].start == start && all[low].family == family)
        return &all[low];
    low = 0;
    for (size_t high = zones->list.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (all[middle].family != family ? all[middle].family < family : all[middle].start < start)
            low = middle + 1;
        else
            high = middle;
    }
    zones->recent = low;
    return low < zones->list.count && all[low].family == family ? &all[low] : NULL;
}

static mp_zone *zone_at(mp_zones *zones, size_t family, uint64_t address)
{
    mp_zone *zone = zone_from(zones, family, address);
    return zone && zone->start <= address ? zone : NULL;
}

static mp_zone *zone_after(mp_zones *zones, mp_zone *zone)
{
    bool more = zone + 1 < zones->list.items + zones->list.count && zone[1].family == zone->family;
    return more ? zone + 1 : NULL;
}

typedef struct {
    mp_zones *zones;
    const mp_survey *survey;
    size_t family; /* whose pages or events are passing by */
    mp_map listed; /* each zone's index, while they are unsorted */
    mp_map heaps;  /* for each thread, the index of the zone of its latest fresh block */
    MP_VECTOR(mp_tcmalloc_caches *) tcmallocs; /* for each process that has that library */
    bool failed;
} zoning;

static void add_zones(void *context, mp_extent pages, uint8_t region)
{
    zoning *z = context;
    if (region != MP_REGION_ANONYMOUS && region != MP_REGION_HEAP && region != MP_REGION_STACK)
        return;
    for (uint64_t number = pages.start / MP_ZONE_SIZE;
         number <= (pages.end - 1) / MP_ZONE_SIZE && z->zones->list.count < MOST_ZONES; number++) {
        mp_map_slot entry = {mp_map_key(z->family, (uint32_t)number), 1,
                             (uint32_t)z->zones->list.count};
        const mp_map_slot *known = mp_map_get(&z->listed, entry.key);
        mp_zone *zone = known ? &z->zones->list.items[known->extra] : MP_APPEND(z->zones->list);
        if (!zone || (!known && !mp_map_put(&z->listed, entry))) {
            z->failed = true;
            return;
        }
        if (known && zone->start != number * MP_ZONE_SIZE)
            return; /* beyond any real address */
        zone->family = z->family;
        zone->start = number * MP_ZONE_SIZE;
        zone->starts_resident |= region != MP_REGION_HEAP && pages.start <= zone->start;
        zone->has_break |= region == MP_REGION_HEAP;
    }
}

/* mimalloc asks for addresses from 2 TiB up to 30, where the kernel puts nothing by itself. */
static bool is_in_mimalloc_range(uint64_t address)
{
    return address >> 41 && !(address >> 45);
}

/* `realloc` may leave a small object with `malloc`. */
static bool is_small_object(const mp_event *event)
{
    return (event->kind == MP_CALL_PY_MALLOC || event->kind == MP_CALL_PY_CALLOC) && event->size &&
           event->size <= MP_LARGEST_POOLED;
}

/* There are none under PYTHONMALLOC=malloc, or in a free-threaded Python. */
static bool has_pools(const mp_zone *zone)
{
    return zone->misfitting <= zone->fitting / 16;
}

static void vote(mp_zone *zone, const mp_event *event)
{
    bool rises = event->address > zone->last_address;
    uint64_t distance =
        rises ? event->address - zone->last_address : zone->last_address - event->address;
    for (unsigned kind = 0; kind < MP_MALLOC_KINDS; kind++)
        zone->votes[kind] += distance == mp_slot_size(kind, rises ? zone->last_size : event->size);
    zone->ballots += distance != 0;
    zone->last_address = event->address;
    zone->last_size = event->size;
}

static void mark_large_block(zoning *z, const mp_event *event)
{
    uint64_t last = event->address + MP_LOWER(event->size - 1, UINT64_MAX - event->address);
    for (mp_zone *zone = zone_from(z->zones, z->family, event->address);
         zone && zone->start <= last; zone = zone_after(z->zones, zone)) {
        uint64_t first = (MP_HIGHER(event->address, zone->start) - zone->start) / MP_GRAIN_SIZE;
        uint64_t end = MP_LOWER((last - zone->start) / MP_GRAIN_SIZE + 1, MP_GRAINS);
        for (uint64_t grain = first; grain < end; grain++)
            zone->grains[grain] = MP_HIGHER(zone->grains[grain], BLOCKS);
    }
}

/* A thread keeps to one arena, so a heap that it begins follows the one that it used before. */
static void follow_arena(zoning *z, size_t process, mp_zone *zone, const mp_event *event)
{
    if (mp_thread_caches_take(&z->zones->caches, process, event) || zone->has_break)
        return;
    mp_map_slot entry = {mp_map_key(process, event->tid), 1,
                         (uint32_t)(zone - z->zones->list.items)};
    const mp_map_slot *before = mp_map_get(&z->heaps, entry.key);
    if (event->address - zone->start < HEAP_HEADER) {
        if (before && before->extra != entry.extra && !zone->extends_arena)
            zone->previous_heap = z->zones->list.items[before->extra].start;
        zone->extends_arena = true;
    }
    if (!before || before->extra != entry.extra)
        z->failed |= !mp_map_put(&z->heaps, entry);
}

static bool may_be_glibc(const mp_zone *zone)
{
    return zone->votes[MP_JEMALLOC] <= 2 * zone->votes[MP_GLIBC] + LEAST_LEAD;
}

static void take_block(zoning *z, size_t process, const mp_event *event)
{
    bool large = event->size >= LEAST_MAPPED;
    if (event->size && event->address % MP_GRAIN_SIZE + event->size > MP_GRAIN_SIZE)
        mark_large_block(z, event);
    mp_zone *zone = zone_at(z->zones, z->family, event->address);
    if (!zone)
        return;
    uint64_t offset = event->address - zone->start;
    uint8_t *grain = &zone->grains[offset / MP_GRAIN_SIZE];
    if (is_small_object(event)) {
        ++*(mp_fits_pool(event->address, event->size) ? &zone->fitting : &zone->misfitting);
        zone->has_samples |= event->weight > event->size;
        if (has_pools(zone)) {
            *grain = OBJECTS;
            return;
        }
    }
    *grain = (uint8_t)MP_HIGHER(*grain - (large ? 0 : (int)(event->size / COUNTDOWN_STEP)), BLOCKS);
    if (event->kind == MP_CALL_PY_REALLOC && event->size <= MP_LARGEST_POOLED)
        return;
    if (!large && zone->ballots < MOST_BALLOTS)
        vote(zone, event);
    bool is_chunk = offset % SMALLEST_PAGE != MAPPED_OFFSET && (!large || offset < SMALLEST_PAGE);
    zone->has_chunks |= is_chunk;
    if ((zone->has_break || (zone->starts_resident && zone->has_chunks)) && may_be_glibc(zone) &&
        mp_survey_snapshot(z->survey, process))
        follow_arena(z, process, zone, event);
}

static void take_event(zoning *z, size_t process, const mp_event *event)
{
    if (z->tcmallocs.items[process])
        z->failed |= !mp_tcmalloc_caches_take(z->tcmallocs.items[process], event);
    if (event->type == MP_EVENT_THREAD ||
        (event->type == MP_EVENT_FREE && event->kind != MP_CALL_POOL_FREE))
        mp_thread_caches_take(&z->zones->caches, process, event);
    else if ((event->type == MP_EVENT_ALLOC || event->type == MP_EVENT_HELD) &&
             event->kind != MP_CALL_POOL_ALLOC)
        take_block(z, process, event);
}

static void find_tops(mp_zones *zones)
{
    mp_zone *all = zones->list.items;
    for (size_t i = 0; i < zones->list.count; i++)
        all[i].has_top = all[i].is_thread_heap = all[i].starts_resident && all[i].has_chunks &&
                                                 !all[i].has_break && may_be_glibc(&all[i]);
    for (size_t i = 0; i < zones->list.count; i++) {
        mp_zone *previous =
            all[i].previous_heap ? zone_at(zones, all[i].family, all[i].previous_heap) : NULL;
        if (previous)
            previous->has_top = false;
    }
}

static mp_status look_for_tcmalloc(mp_reader *reader, const mp_picture *picture,
                                   mp_tcmalloc_caches **caches)
{
    mp_platform platform = {0};
    for (size_t i = 0; i < picture->regions.count; i++) {
        const mp_extent *region = &picture->regions.items[i];
        mp_status status =
            region->text ? mp_reader_load_definitions(reader, region->stream) : MP_OK;
        if (status != MP_OK)
            return status;
        const char *name =
            region->text ? mp_reader_string(reader, region->stream, region->text) : NULL;
        if (name)
            mp_platform_add_library(&platform, name);
    }
    if (!(platform.loaded >> MP_TCMALLOC & 1))
        return MP_OK;
    *caches = mp_tcmalloc_caches_new();
    return *caches ? MP_OK : MP_NOMEM;
}

static void end_tcmallocs(zoning *z)
{
    for (size_t i = 0; i < z->tcmallocs.count; i++) {
        mp_tcmalloc_caches *caches = z->tcmallocs.items[i];
        z->failed |= caches && !mp_tcmalloc_caches_list(caches, i, &z->zones->in_tcmalloc);
        mp_tcmalloc_caches_free(caches);
    }
    MP_CLEAR(NULL, z->tcmallocs);
    mp_cached_blocks_sort(&z->zones->in_tcmalloc);
}

mp_status mp_zones_read(mp_zones *zones, mp_reader *reader, const mp_replay *replay,
                        const mp_survey *survey, uint64_t until)
{
    zoning z = {.zones = zones, .survey = survey};
    *zones = (mp_zones){0};
    mp_status status = MP_EXTEND(z.tcmallocs, survey->process_count) ? MP_OK : MP_NOMEM;
    for (size_t i = 0; i < survey->process_count && !z.failed && status == MP_OK; i++) {
        const mp_snapshot *snapshot = mp_survey_snapshot(survey, i);
        z.family = survey->processes[i].family;
        if (!snapshot)
            continue;
        mp_picture_each_resident(&snapshot->picture, add_zones, &z);
        status = look_for_tcmalloc(reader, &snapshot->picture, &z.tcmallocs.items[i]);
    }
    mp_map_clear(NULL, &z.listed);
    MP_SORT(zones->list, compare_zones);
    mp_batch batch;
    if (status == MP_OK)
        status = z.failed ? MP_NOMEM : mp_reader_select(reader, 0, until, NULL);
    while (status == MP_OK && (status = mp_reader_next(reader, &batch)) == MP_OK) {
        size_t process = mp_replay_process_of(replay, batch.stream);
        z.family = survey->processes[process].family;
        for (size_t i = zone_from(zones, z.family, 0) ? 0 : batch.count; i < batch.count; i++)
            take_event(&z, process, &batch.events[i]);
        status = z.failed ? MP_NOMEM : MP_OK;
    }
    mp_thread_caches_end(&zones->caches);
    end_tcmallocs(&z);
    mp_map_clear(NULL, &z.heaps);
    find_tops(zones);
    if (z.failed || zones->caches.failed)
        return MP_NOMEM;
    return status == MP_END ? mp_reader_select(reader, 0, UINT64_MAX, NULL) : status;
}

void mp_zones_free(mp_zones *zones)
{
    free(zones->list.items);
    free(zones->in_tcmalloc.items);
    mp_thread_caches_free(&zones->caches);
    *zones = (mp_zones){0};
}

/* Many sizes fit several allocators, so what counts is the lead over the presumed one. Of equals,
 * one that is loaded wins. */
static mp_allocator_kind winner(const uint64_t votes[MP_MALLOC_KINDS], mp_allocator_kind presumed,
                                uint64_t least_lead, unsigned loaded)
{
    mp_allocator_kind best = presumed;
    for (unsigned kind = 0; kind < MP_MALLOC_KINDS; kind++)
        if (votes[kind] + (loaded >> kind & 1) > votes[best] &&
            votes[kind] >= votes[presumed] + least_lead)
            best = kind;
    return best;
}

/* Only the zones outside mimalloc's range have a say. */
static mp_allocator_kind elect_malloc(mp_zones *zones, size_t family, unsigned loaded)
{
    uint64_t votes[MP_MALLOC_KINDS] = {0};
    for (mp_zone *zone = zone_from(zones, family, 0); zone; zone = zone_after(zones, zone))
        for (unsigned kind = 0; kind < MP_MALLOC_KINDS && !is_in_mimalloc_range(zone->start);
             kind++)
            votes[kind] += zone->votes[kind];
    mp_allocator_kind presumed = MP_GLIBC;
    for (unsigned kind = MP_MIMALLOC; kind > MP_GLIBC; kind--)
        presumed = loaded >> kind & 1 ? kind : presumed;
    mp_allocator_kind best = winner(votes, presumed, LEAST_LEAD, loaded);
    return loaded >> best & 1 ? best : presumed;
}

static mp_allocator_kind elect_zone(const mp_zone *zone, mp_allocator_kind usual, unsigned loaded)
{
    uint64_t votes[MP_MALLOC_KINDS];
    for (unsigned kind = 0; kind < MP_MALLOC_KINDS; kind++)
        votes[kind] = zone->votes[kind];
    mp_allocator_kind presumed = usual;
    if (is_in_mimalloc_range(zone->start))
        presumed = MP_MIMALLOC;
    else if (zone->has_break && usual != MP_TCMALLOC)
        presumed = MP_GLIBC;
    mp_allocator_kind best = winner(votes, presumed, LEAST_LEAD + votes[presumed] / 4, loaded);
    /* Outside its heaps, glibc has only blocks that it mapped by themselves. */
    bool is_astray =
        best == MP_GLIBC && zone->has_chunks && !zone->has_break && !zone->is_thread_heap;
    return loaded >> best & 1 && !is_astray ? best : MP_OTHER_ALLOCATOR;
}

mp_allocator_kind mp_zones_elect(mp_zones *zones, size_t family, unsigned loaded)
{
    loaded |= 1U << MP_GLIBC;
    mp_allocator_kind usual = elect_malloc(zones, family, loaded);
    for (mp_zone *zone = zone_from(zones, family, 0); zone; zone = zone_after(zones, zone)) {
        zone->allocator = elect_zone(zone, usual, loaded);
        zone->hides_objects = zone->has_samples && !has_pools(zone);
        zone->is_thread_heap &= zone->allocator == MP_GLIBC;
    }
    return usual;
}

mp_grain mp_zones_grain(mp_zones *zones, size_t family, uint64_t address)
{
    const mp_zone *zone = zone_from(zones, family, address);
    if (!zone || zone->start > address)
        return (mp_grain){.end = zone ? zone->start : UINT64_MAX};
    uint8_t value = zone->grains[(address - zone->start) / MP_GRAIN_SIZE];
    uint64_t last = address | (MP_GRAIN_SIZE - 1);
    return (mp_grain){zone,
                      value > BLOCKS && has_pools(zone) ? MP_GRAIN_OBJECTS
                      : value                           ? MP_GRAIN_BLOCKS
                                                        : MP_GRAIN_UNUSED,
                      last + (last < UINT64_MAX)};
}
