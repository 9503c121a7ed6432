#include "lib/heap/resident/thread_caches.h"

#include "lib/heap/resident/classes.h"

enum { BINS = 64, SMALLEST = 24, BIN_STEP = 16, BLOCKS_IN_BIN = 7 };

struct mp_thread_cache {
    size_t process;
    uint8_t counts[BINS];
    uint64_t blocks[BINS][BLOCKS_IN_BIN];
};

static mp_thread_cache **place_of(mp_thread_caches *all, size_t process, uint32_t tid)
{
    const mp_map_slot *known = mp_map_get(&all->threads, mp_map_key(process, tid));
    return known ? &all->caches.items[known->extra] : NULL;
}

/* NULL once the thread has ended: what it frees after that goes straight to the arena. */
static mp_thread_cache *cache_of(mp_thread_caches *all, size_t process, uint32_t tid)
{
    mp_thread_cache **place = place_of(all, process, tid);
    if (place)
        return *place;
    mp_map_slot entry = {mp_map_key(process, tid), 1, (uint32_t)all->caches.count};
    place = MP_APPEND(all->caches);
    if (!place || !(*place = calloc(1, sizeof **place)) || !mp_map_put(&all->threads, entry)) {
        all->failed = true;
        return NULL;
    }
    (*place)->process = process;
    return *place;
}

static void take_thread(mp_thread_caches *all, size_t process, const mp_event *event)
{
    mp_thread_cache **place = place_of(all, process, event->tid);
    if (place && event->kind == MP_THREAD_END) {
        free(*place);
        *place = NULL;
    } else if (place && !*place && event->kind == MP_THREAD_START) {
        mp_map_remove(&all->threads, mp_map_get(&all->threads, mp_map_key(process, event->tid)));
    }
}

static bool take_out(mp_thread_cache *cache, size_t bin, uint64_t address)
{
    for (size_t i = 0; cache && i < cache->counts[bin]; i++) {
        if (cache->blocks[bin][i] == address) {
            cache->blocks[bin][i] = cache->blocks[bin][--cache->counts[bin]];
            return true;
        }
    }
    return false;
}

/* NULL if the heap has had no small block, unless it `creates` the table. */
static uint8_t *bin_at(mp_thread_caches *all, size_t process, uint64_t address, bool creates)
{
    size_t place = (size_t)(address % MP_THREAD_HEAP_SIZE / MP_LEAST_CHUNK);
    mp_map_slot entry = {mp_map_key(process, (uint32_t)(address / MP_THREAD_HEAP_SIZE)), 1,
                         (uint32_t)all->bins.count};
    const mp_map_slot *known = mp_map_get(&all->heaps, entry.key);
    if (known || !creates)
        return known ? &all->bins.items[known->extra][place] : NULL;
    uint8_t **bins = MP_APPEND(all->bins);
    if (!bins || !(*bins = calloc(MP_THREAD_HEAP_SIZE / MP_LEAST_CHUNK, 1)) ||
        !mp_map_put(&all->heaps, entry)) {
        all->failed = true;
        return NULL;
    }
    return *bins + place;
}

static void take_free(mp_thread_caches *all, size_t process, const mp_event *event)
{
    uint8_t *noted = bin_at(all, process, event->address, false);
    if (!noted || !*noted)
        return;
    size_t bin = *noted - 1U;
    *noted = 0;
    /* `realloc` bypasses the cache. */
    mp_thread_cache *cache =
        event->kind == MP_CALL_REALLOC ? NULL : cache_of(all, process, event->tid);
    if (cache && cache->counts[bin] < BLOCKS_IN_BIN)
        cache->blocks[bin][cache->counts[bin]++] = event->address;
}

static bool take_alloc(mp_thread_caches *all, size_t process, const mp_event *event)
{
    uint64_t bin = (mp_slot_size(MP_GLIBC, event->size) - MP_LEAST_CHUNK) / BIN_STEP;
    uint8_t *noted = bin < BINS ? bin_at(all, process, event->address, true) : NULL;
    if (!noted)
        return false;
    *noted = (uint8_t)(bin + 1);
    return take_out(cache_of(all, process, event->tid), (size_t)bin, event->address);
}

bool mp_thread_caches_take(mp_thread_caches *all, size_t process, const mp_event *event)
{
    if (event->type == MP_EVENT_THREAD)
        take_thread(all, process, event);
    else if (event->type == MP_EVENT_FREE)
        take_free(all, process, event);
    else
        return take_alloc(all, process, event);
    return false;
}

static int compare_blocks(const void *left, const void *right)
{
    const mp_cached_block *a = left, *b = right;
    return a->process != b->process ? MP_ORDER(a->process, b->process)
                                    : MP_ORDER(a->address, b->address);
}

void mp_cached_blocks_sort(mp_cached_blocks *blocks)
{
    MP_SORT(*blocks, compare_blocks);
}

static size_t count_below(const mp_cached_blocks *all, size_t process, uint64_t address)
{
    const mp_cached_block *blocks = all->items, wanted = {process, address, 0};
    size_t low = 0;
    for (size_t high = all->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_blocks(&blocks[middle], &wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const mp_cached_block *mp_cached_blocks_first(const mp_cached_blocks *all, size_t process,
                                              uint64_t address)
{
    size_t at = count_below(all, process, address);
    return at < all->count && all->items[at].process == process ? &all->items[at] : NULL;
}

const mp_cached_block *mp_cached_blocks_last(const mp_cached_blocks *all, size_t process,
                                             uint64_t address)
{
    size_t at = count_below(all, process, address);
    return at && all->items[at - 1].process == process ? &all->items[at - 1] : NULL;
}

static void forget_blocks(mp_thread_caches *all)
{
    for (size_t i = 0; i < all->caches.count; i++)
        free(all->caches.items[i]);
    for (size_t i = 0; i < all->bins.count; i++)
        free(all->bins.items[i]);
    MP_CLEAR(NULL, all->caches);
    MP_CLEAR(NULL, all->bins);
    mp_map_clear(NULL, &all->heaps);
    mp_map_clear(NULL, &all->threads);
}

void mp_thread_caches_end(mp_thread_caches *all)
{
    for (size_t i = 0; i < all->caches.count; i++) {
        const mp_thread_cache *cache = all->caches.items[i];
        for (size_t bin = 0; cache && bin < BINS; bin++)
            for (size_t j = 0; j < cache->counts[bin]; j++)
                all->failed |= !MP_PUSH(NULL, all->blocks,
                                        ((mp_cached_block){cache->process, cache->blocks[bin][j],
                                                           SMALLEST + bin * BIN_STEP}));
    }
    mp_cached_blocks_sort(&all->blocks);
    forget_blocks(all);
}

void mp_thread_caches_free(mp_thread_caches *all)
{
    forget_blocks(all);
    MP_CLEAR(NULL, all->blocks);
}
