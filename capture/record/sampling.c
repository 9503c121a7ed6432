#include "capture/record/sampling.h"

#include "lib/base/os.h"
#include "lib/tail/layout.h"

/* The sampled blocks are a set with no lock, since any thread may be suspended inside it. An
 * address has one bucket in each level, and lies in the first that had room. Entries never move,
 * and only the thread that is releasing a block removes its entry. */
enum { CELLS = 7, FIRST_BITS = 9, LEVEL_BITS = 2, LEVELS = 14 };

/* Added to the address in a cell. */
#define FOR_SURE (UINTPTR_MAX / 2 + 1)

typedef struct {
    _Atomic uintptr_t cells[CELLS];
    atomic_bool has_overflowed;
} sample_bucket;

_Atomic uint8_t mp_sample_filter[1 << MP_FILTER_BITS];
static sample_bucket *_Atomic levels[LEVELS];

static uint64_t mix(uint64_t bits)
{
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93u;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93u;
    return bits ^ bits >> 32;
}

static uint64_t next_random(void)
{
    return mix(mp_thread.random += 0x9e3779b97f4a7c15u);
}

/* -ln of a uniform number in (0, 1), without libm. */
static double exponential(void)
{
    uint64_t bits = next_random() | 1;
    int zeros = __builtin_clzll(bits);
    double fraction = (double)(bits << zeros >> 11) / 0x1p53;
    double t = (1 - fraction) / (1 + fraction);
    double series = 0;
    for (int odd = 19; odd > 0; odd -= 2)
        series = series * t * t + 1.0 / odd;
    return zeros * 0.6931471805599453 + 2 * t * series;
}

/* How many bytes pass before the one that is sampled. */
static uint64_t next_distance(void)
{
    uint64_t interval = mp_process.settings.sample_interval;
    double distance = exponential() * (double)(interval ? interval : MP_OBJECT_INTERVAL);
    return distance < 0x1p62 ? (uint64_t)distance : (uint64_t)1 << 62;
}

bool mp_sampling_pick(uintptr_t address, size_t size)
{
    if (!mp_thread.random) {
        mp_thread.random = mp_random_id();
        mp_thread.until_sample = next_distance();
    }
    if (mp_passes_unsampled(size))
        return false;
    mp_thread.until_sample = next_distance();
    return mp_sampling_remember(address, MP_PICKED_BY_CHANCE);
}

static unsigned bits_of(unsigned level)
{
    return FIRST_BITS + level * LEVEL_BITS;
}

/* NULL if the level has not been made. */
static sample_bucket *bucket_for(uintptr_t address, unsigned level)
{
    sample_bucket *buckets = levels[level];
    return buckets ? &buckets[mix(address) >> (64 - bits_of(level))] : NULL;
}

static _Atomic uintptr_t *find(uintptr_t address)
{
    sample_bucket *bucket;
    for (unsigned level = 0; level < LEVELS && (bucket = bucket_for(address, level)); level++) {
#pragma GCC unroll 7
        for (size_t i = 0; i < CELLS; i++)
            if (atomic_load_explicit(&bucket->cells[i], memory_order_relaxed) << 1 == address << 1)
                return &bucket->cells[i];
        if (!bucket->has_overflowed)
            break;
    }
    return NULL;
}

static bool has_level(unsigned level)
{
    size_t size = sizeof(sample_bucket) << bits_of(level);
    sample_bucket *none = NULL, *added = levels[level] ? NULL : mp_os_map(size, -1);
    if (added && !atomic_compare_exchange_strong(&levels[level], &none, added))
        mp_os_unmap(added, size);
    return levels[level];
}

/* False if memory is short. */
static bool insert(uintptr_t address, uintptr_t cell)
{
    for (unsigned level = 0; level < LEVELS && has_level(level); level++) {
        sample_bucket *bucket = bucket_for(address, level);
        for (size_t i = 0; i < CELLS; i++) {
            uintptr_t empty = 0;
            if (!bucket->cells[i] &&
                atomic_compare_exchange_strong(&bucket->cells[i], &empty, cell))
                return true;
        }
        bucket->has_overflowed = true;
    }
    return false;
}

static void count_in_filter(uintptr_t address, int change)
{
    _Atomic uint8_t *element = mp_filter_for(address);
    uint8_t count = *element;
    while (count != UINT8_MAX && count + change >= 0 &&
           !atomic_compare_exchange_weak(element, &count, (uint8_t)(count + change)))
        ;
}

bool mp_sampling_remember(uintptr_t address, mp_pick pick)
{
    /* Its earlier block may have been freed between two windows. */
    mp_sampling_forget(address);
    bool inserted = insert(address, address % FOR_SURE + (pick == MP_PICKED_FOR_SURE) * FOR_SURE);
    if (inserted)
        count_in_filter(address, 1);
    else
        mp_count_dropped_event();
    return inserted;
}

mp_pick mp_sampling_forget(uintptr_t address)
{
    _Atomic uintptr_t *cell = mp_may_be_sampled((void *)address) ? find(address) : NULL;
    if (!cell)
        return MP_NOT_PICKED;
    mp_pick pick = *cell >= FOR_SURE ? MP_PICKED_FOR_SURE : MP_PICKED_BY_CHANCE;
    atomic_store_explicit(cell, 0, memory_order_relaxed);
    count_in_filter(address, -1);
    return pick;
}

void mp_sampling_after_fork(void)
{
    /* Or every worker would sample the same allocations. */
    mp_thread.until_sample = mp_thread.random = 0;
}
