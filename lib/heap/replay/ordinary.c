/* The inner loop: allocations and frees of the heap that are exact, below 2 GiB and no surprise.
 *
 * It does what blocks.c would, but keeps the sums in registers. A first pass finds the table's
 * slots and fetches them, so that the cache misses overlap. */
#include "lib/heap/replay/blocks.h"

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

enum { MOST_EVENTS = 128 };

typedef struct {
    mp_ledger *ledger;
    mp_site *sites;
    mp_map table;
    uint64_t live, high, serial; /* `high` is of this stretch alone */
} stretch;

/* Where an event's address and thread are kept. */
typedef struct {
    size_t home;
    mp_thread_state *thread;
} place;

/* Busy threads take turns every few events, so this goes on as long as it knows them. */
static size_t find_places(const mp_thread_run *at, const mp_event *events, size_t count,
                          place *places)
{
    const mp_map table = at->process->heaps[MP_MEMORY_HEAP].young;
    mp_thread_state *thread = at->thread;
    uint32_t tid = events->tid;
    size_t i = 0;
    for (const mp_event *event = events; i < count; i++, event++) {
        if (event->weight | event->value | event->size / MP_HAS_DETAIL ||
            (uint8_t)(event->type - MP_EVENT_ALLOC) > MP_EVENT_FREE - MP_EVENT_ALLOC ||
            mp_is_of_pool(event) || !event->address)
            break;
        if (event->tid != tid) {
            tid = event->tid;
            thread = mp_known_thread(at->replay, at->process->index, tid);
            if (!thread)
                break;
        }
        places[i] = (place){mp_map_home(&table, event->address), thread};
        __builtin_prefetch(&table.slots[places[i].home]);
        __builtin_prefetch(&table.slots[places[i].home + 1]);
    }
    return i;
}

static inline void count_allocation(stretch *s, mp_site *site, const mp_event *event)
{
    mp_level *level = &s->ledger->levels[MP_MEMORY_HEAP];
    const uint64_t size = event->size;
    mp_site_save(s->ledger, site, s->serial);
    mp_site_add_exact(s->ledger, site, MP_SUM_LIVE, (int32_t)size, 1);
    mp_site_add_exact(s->ledger, site, MP_SUM_ALLOCATED, (int32_t)size, 1);
    level->class_blocks[mp_size_class(size)] += MP_ONE_BLOCK;
    level->class_bytes[mp_size_class(size)] += size;
    mp_ledger_activate(s->ledger, site);
    s->live += size;
    s->high = s->live > s->high ? s->live : s->high;
    if (UNLIKELY(s->live > level->peak)) {
        level->peak = s->live;
        level->peak_time = event->time;
        s->serial++;
    }
}

static inline void count_free(stretch *s, mp_site *site, uint64_t size, bool temporary)
{
    mp_site_save(s->ledger, site, s->serial);
    mp_site_add_exact(s->ledger, site, MP_SUM_LIVE, -(int32_t)size, -1);
    s->live -= size;
    if (temporary)
        mp_site_add_exact(s->ledger, site, MP_SUM_TEMPORARY, (int32_t)size, 1);
}

/* Stack ids are mostly small and dense, so a cache indexed by them seldom misses. */
typedef struct {
    uint32_t tid_mask, tag, offset;
} site_search;

static site_search begin_search(const mp_thread_run *at)
{
    return (site_search){at->replay->options.by_thread ? UINT32_MAX : 0,
                         ((uint32_t)at->stream + 1) * 2 + at->replay->in_range,
                         (uint32_t)at->stream * 0x9e3779b9};
}

static inline uint64_t site_key(site_search search, const mp_event *event)
{
    return mp_map_key(event->tid & search.tid_mask, event->stack);
}

static inline mp_map_slot *recent_site(mp_replay *replay, site_search search, const mp_event *event)
{
    uint32_t offset = search.offset + (event->tid & search.tid_mask) * 0x9e3779b9;
    return &replay->recent_sites[(event->stack + offset) % MP_RECENT_SITES];
}

static inline void end_stretch(const mp_thread_run *at, const stretch *s)
{
    mp_level *level = &s->ledger->levels[MP_MEMORY_HEAP];
    mp_share *share = &s->ledger->shares[at->process->index][MP_MEMORY_HEAP];
    share->peak = MP_HIGHER(share->peak, share->live + (s->high - level->live));
    share->live += s->live - level->live;
    level->high = MP_HIGHER(level->high, s->high);
    level->live = s->live;
    level->serial = s->serial;
    at->process->heaps[MP_MEMORY_HEAP].young.count = s->table.count;
}

/* Stops at an event that needs more than this. */
static inline __attribute__((always_inline)) size_t
replay_stretch(const mp_thread_run *at, site_search search, const mp_event *events,
               const place *places, size_t count, bool shares)
{
    mp_replay *replay = at->replay;
    const mp_level *level = &replay->ledger.levels[MP_MEMORY_HEAP];
    const uint64_t mask_if_in_range = replay->in_range ? UINT64_MAX : 0;
    stretch s = {&replay->ledger,
                 replay->ledger.sites.items,
                 at->process->heaps[MP_MEMORY_HEAP].young,
                 level->live,
                 level->live,
                 level->serial};
    size_t i = 0;
    for (const mp_event *event = events; i < count; i++, event++) {
        const uint64_t address = event->address;
        mp_map_slot *slot = mp_map_probe_from(&s.table, places[i].home, address);
        uint64_t *latest = &places[i].thread->latest[MP_MEMORY_HEAP];
        if (event->type == MP_EVENT_ALLOC) {
            const mp_map_slot *recent = recent_site(replay, search, event);
            if (UNLIKELY(slot->value || recent->key != site_key(search, event) ||
                         recent->extra != search.tag) ||
                (shares && mp_sharing_find(replay, at->process, MP_MEMORY_HEAP, address)))
                break;
            mp_site *site = &s.sites[recent->value];
            *slot = (mp_map_slot){address, recent->value, (uint32_t)event->size};
            s.table.count++;
            *latest = mp_block_class(recent->value, event->size) & mask_if_in_range;
            if (site->counted)
                count_allocation(&s, site, event);
        } else {
            if (UNLIKELY(!slot->value || slot->extra & MP_HAS_DETAIL))
                break;
            mp_site *site = &s.sites[slot->value];
            if (site->counted)
                count_free(&s, site, slot->extra,
                           mp_block_class(slot->value, slot->extra) == *latest);
            *latest = 0;
            mp_map_remove(&s.table, slot);
        }
    }
    end_stretch(at, &s);
    return i;
}

static mp_status replay_surprise(const mp_thread_run *at, site_search search, const mp_event *event)
{
    mp_status status = MP_OK;
    if (event->type == MP_EVENT_ALLOC) {
        uint32_t site = mp_site_for(at->replay, at->stream, MP_MEMORY_HEAP, event, 0, &status);
        if (!site)
            return status;
        *recent_site(at->replay, search, event) =
            (mp_map_slot){site_key(search, event), site, search.tag};
    }
    return mp_block_replay(at, event);
}

mp_status mp_ordinary_replay(const mp_thread_run *at, const mp_event *events, size_t count,
                             size_t *done)
{
    mp_map *young = &at->process->heaps[MP_MEMORY_HEAP].young;
    place places[MOST_EVENTS];
    *done = 0;
    /* A stretch never grows the table, so it may pass its limit by a little. */
    if (young->count >= young->limit && !mp_map_reserve(young, young->count + 1))
        return MP_NOMEM;
    count = MP_LOWER(MP_LOWER(count, MOST_EVENTS), young->size / 8);
    count = find_places(at, events, count, places);

    const site_search search = begin_search(at);
    mp_status status = MP_OK;
    const size_t size_of_homes = young->size; /* a surprise can grow the table */
    size_t i = 0;
    while (i < count && status == MP_OK && young->size == size_of_homes) {
        i += at->shares ? replay_stretch(at, search, events + i, places + i, count - i, true)
                        : replay_stretch(at, search, events + i, places + i, count - i, false);
        if (i == count)
            break;
        mp_thread_run of_thread = *at;
        of_thread.thread = places[i].thread;
        status = replay_surprise(&of_thread, search, &events[i++]);
    }
    *done = i;
    return status;
}
