#include "capture/sampling.h"

#include "capture/lanes.h"
#include "capture/timer.h"
#include "libfmt/os.h"

#include <string.h>

/* Shards grow one at a time, so that no step is slow. */
enum { SHARD_BITS = 8, FIRST_BITS = 9 };

typedef struct {
    _Alignas(64) atomic_flag locked;
    uint32_t count;
    /* The cells' address plus the logarithm of their number: one word, so that a fork cannot come
     * between the two. */
    uintptr_t cells;
} shard;

_Atomic uint8_t mp_sample_filter[1 << MP_FILTER_BITS];
static shard shards[1 << SHARD_BITS];

static uint64_t next_random(void)
{
    uint64_t bits = mp_thread.random += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93u;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93u;
    return bits ^ bits >> 32;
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

static uint64_t next_distance(void)
{
    double distance = exponential() * (double)mp_process.settings.sample_interval;
    return distance < 0x1p62 ? (uint64_t)distance + 1 : (uint64_t)1 << 62;
}

bool mp_sampling_pick(uintptr_t address, size_t size)
{
    if (!mp_thread.until_sample) {
        mp_thread.random = mp_random_id();
        mp_thread.until_sample = next_distance();
    }
    if (mp_passes_unsampled(size))
        return false;
    mp_thread.until_sample = next_distance();
    return mp_sampling_remember(address);
}

static uint64_t hash_of(uintptr_t address)
{
    return address * 0xd6e8feb86659fd93u;
}

static size_t home_of(uintptr_t address, unsigned bits)
{
    return hash_of(address) << SHARD_BITS >> (64 - bits);
}

/* The cell that holds the address, or the empty one where it belongs. */
static uintptr_t *find(uintptr_t tagged_cells, uintptr_t address)
{
    unsigned bits = tagged_cells & 63;
    uintptr_t *cells = (uintptr_t *)(tagged_cells - bits);
    size_t at = home_of(address, bits);
    while (cells[at] && cells[at] != address)
        at = (at + 1) & ((1ul << bits) - 1);
    return &cells[at];
}

static bool grow(shard *s)
{
    unsigned old_bits = s->cells & 63;
    unsigned bits = old_bits ? old_bits + 1 : FIRST_BITS;
    uintptr_t *old = (uintptr_t *)(s->cells - old_bits);
    uintptr_t cells = (uintptr_t)mp_os_map(sizeof *old << bits, -1);
    if (!cells)
        return false;
    for (size_t i = 0; old && i < (size_t)1 << old_bits; i++)
        if (old[i])
            *find(cells + bits, old[i]) = old[i];
    s->cells = cells + bits;
    mp_os_unmap(old, sizeof *old << old_bits);
    return true;
}

/* Only the malloc family comes here, which a signal handler may not call in any case. */
static shard *lock_shard(uintptr_t address)
{
    shard *s = &shards[hash_of(address) >> (64 - SHARD_BITS)];
    for (unsigned attempt = 0;
         atomic_flag_test_and_set(&s->locked) && mp_lane_await_holder(attempt); attempt++)
        ;
    return s;
}

static void count_in_filter(uintptr_t address, int change)
{
    _Atomic uint8_t *element = mp_filter_for(address);
    uint8_t count = *element;
    while (count != UINT8_MAX && count + change >= 0 &&
           !atomic_compare_exchange_weak(element, &count, (uint8_t)(count + change)))
        ;
}

bool mp_sampling_remember(uintptr_t address)
{
    shard *s = lock_shard(address);
    bool room = s->count < (1ul << (s->cells & 63)) / 2 || grow(s);
    if (room && !*find(s->cells, address)) {
        count_in_filter(address, 1);
        s->count++;
        *find(s->cells, address) = address;
    }
    atomic_flag_clear(&s->locked);
    if (!room)
        mp_timer_count_dropped();
    return room;
}

/* Closes the hole, so that look-ups need no tombstones. */
static void remove_cell(shard *s, const uintptr_t *cell)
{
    unsigned bits = s->cells & 63;
    uintptr_t *cells = (uintptr_t *)(s->cells - bits);
    size_t mask = (1ul << bits) - 1;
    size_t hole = (size_t)(cell - cells);
    for (size_t at = (hole + 1) & mask; cells[at]; at = (at + 1) & mask) {
        if (((at - home_of(cells[at], bits)) & mask) >= ((at - hole) & mask)) {
            cells[hole] = cells[at];
            hole = at;
        }
    }
    cells[hole] = 0;
    s->count--;
}

bool mp_sampling_forget(uintptr_t address)
{
    if (!mp_may_be_sampled((void *)address))
        return false;
    shard *s = lock_shard(address);
    const uintptr_t *cell = s->cells ? find(s->cells, address) : NULL;
    bool found = cell && *cell;
    if (found) {
        remove_cell(s, cell);
        count_in_filter(address, -1);
    }
    atomic_flag_clear(&s->locked);
    return found;
}

void mp_sampling_after_fork(void)
{
    if (!mp_process.settings.sample_interval)
        return;
    /* Or every worker would sample the same allocations. */
    mp_thread.until_sample = 0;
    for (size_t i = 0; i < sizeof shards / sizeof *shards; i++)
        atomic_flag_clear(&shards[i].locked);
}
