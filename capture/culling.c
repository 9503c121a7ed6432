#include "capture/culling.h"

#include <string.h>

enum {
    WAYS = 8,
    BLOCK_BITS = 14,
    TOTAL_BITS = 12,
    BLOCK_BUCKETS = 1 << BLOCK_BITS,
    BUCKETS = BLOCK_BUCKETS + (1 << TOTAL_BITS),
    SWEEP_SLICES = 16,
    SWEEP_STEP = 16,  /* in buckets */
    TOTAL_COPIES = 8, /* so that threads on one stack do not all share one total */
    LOCKED = 1 << WAYS
};
_Static_assert(BUCKETS *WAYS == MP_PARKED_ENTRIES, "the buckets fill the tail's parked entries");
_Static_assert(BUCKETS % SWEEP_STEP == 0, "no step passes the last bucket");

/* A bit for each way in use, and the lock. */
static _Atomic uint16_t buckets[BUCKETS];
static _Atomic double nanoseconds_per_stamp;
static size_t next_swept;

void mp_culling_reset(void)
{
    if (!mp_process.settings.minimum_lifetime)
        return;
    memset(buckets, 0, sizeof buckets);
    nanoseconds_per_stamp =
        mp_nanoseconds_per_stamp(&mp_output_drain.constants, mp_instant_now(mp_output_tail));
}

static bool try_lock(size_t bucket, unsigned *used)
{
    *used = atomic_fetch_or_explicit(&buckets[bucket], LOCKED, memory_order_acquire);
    return !(*used & LOCKED);
}

/* Only the malloc family waits here, which a signal handler may not call in any case. */
static unsigned lock(size_t bucket)
{
    unsigned used;
    for (unsigned attempt = 0; !try_lock(bucket, &used) && mp_lane_await_holder(attempt); attempt++)
        ;
    return used & (LOCKED - 1);
}

static void unlock(size_t bucket, unsigned used)
{
    atomic_store_explicit(&buckets[bucket], (uint16_t)used, memory_order_release);
}

static size_t bucket_of(uint64_t key, unsigned bits)
{
    return key * 0x9e3779b97f4a7c15u >> (64 - bits);
}

static mp_entry *parked(size_t bucket, unsigned way)
{
    return &mp_output_tail->parked[bucket * WAYS + way];
}

/* The label is set last and cleared first, so a kill leaves a whole entry or none. */
static void store(size_t bucket, unsigned way, mp_entry entry)
{
    uint32_t label = entry.label;
    entry.check = mp_entry_check(&entry, bucket * WAYS + way);
    entry.label = parked(bucket, way)->label;
    *parked(bucket, way) = entry;
    atomic_signal_fence(memory_order_seq_cst);
    parked(bucket, way)->label = label;
}

static mp_entry take_out(size_t bucket, unsigned way, unsigned *used)
{
    mp_entry entry = *parked(bucket, way);
    parked(bucket, way)->label = 0;
    *used &= ~(1u << way);
    return entry;
}

static uint64_t age_at(const mp_entry *block, uint64_t stamp)
{
    if (stamp <= block->stamp)
        return 0;
    double rate = atomic_load_explicit(&nanoseconds_per_stamp, memory_order_relaxed);
    return (uint64_t)((double)(stamp - block->stamp) * rate);
}

static void publish(mp_lane *lane, mp_entry entry)
{
    if (mp_label_type(entry.label) == MP_EVENT_ALLOC)
        entry.extra = mp_age_in_ticks(age_at(&entry, mp_stamp(mp_output_tail, false)),
                                      mp_process.settings.tick);
    mp_lane_publish(lane, entry);
}

/* Published under the bucket's lock, so that the block's free cannot come first. */
static void let_go(mp_lane *lane, size_t bucket, unsigned way, unsigned *used)
{
    /* Waiting for room comes before the entry is in neither place. */
    if (!lane->room && !mp_lane_refill(lane))
        take_out(bucket, way, used);
    else
        publish(lane, take_out(bucket, way, used));
}

static unsigned free_way(mp_lane *lane, size_t bucket, unsigned *used)
{
    if (*used == LOCKED - 1) {
        unsigned oldest = 0;
        for (unsigned way = 1; way < WAYS; way++)
            oldest = parked(bucket, way)->stamp < parked(bucket, oldest)->stamp ? way : oldest;
        let_go(lane, bucket, oldest, used);
    }
    unsigned way = (unsigned)__builtin_ctz(~*used);
    *used |= 1u << way;
    return way;
}

void mp_culling_park(mp_lane *lane, mp_entry block)
{
    size_t bucket = bucket_of(block.address, BLOCK_BITS);
    block.stamp = lane->last_stamp = mp_stamp(mp_output_tail, false);
    unsigned used = lock(bucket);
    store(bucket, free_way(lane, bucket, &used), block);
    unlock(bucket, used);
}

bool mp_culling_take(mp_lane *lane, uintptr_t address, mp_entry *young)
{
    size_t bucket = bucket_of(address, BLOCK_BITS);
    bool is_young = false;
    unsigned used = lock(bucket);
    for (unsigned left = used; left; left &= left - 1) {
        unsigned way = (unsigned)__builtin_ctz(left);
        if (parked(bucket, way)->address != address)
            continue;
        lane->last_stamp = mp_stamp(mp_output_tail, false);
        is_young =
            age_at(parked(bucket, way), lane->last_stamp) < mp_process.settings.minimum_lifetime;
        if (is_young)
            *young = take_out(bucket, way, &used);
        else
            let_go(lane, bucket, way, &used);
        break;
    }
    unlock(bucket, used);
    return is_young;
}

void mp_culling_restore(mp_lane *lane, const mp_entry *young)
{
    publish(lane, *young);
}

/* A total is an entry whose size is the bytes, `extra` the blocks and `address` the weight. */
void mp_culling_count(mp_lane *lane, const mp_entry *young)
{
    uint32_t label = mp_label(0, MP_EVENT_CULLED, mp_label_kind(young->label));
    uint64_t copy = (uintptr_t)lane / sizeof *lane % TOTAL_COPIES;
    size_t bucket = BLOCK_BUCKETS + bucket_of(copy << 32 | young->stack, TOTAL_BITS);
    unsigned used = lock(bucket);
    unsigned left = used;
    unsigned way = 0;
    for (; left; left &= left - 1) {
        way = (unsigned)__builtin_ctz(left);
        const mp_entry *total = parked(bucket, way);
        if (total->stack == young->stack && total->label == label && total->extra < UINT32_MAX)
            break;
    }
    mp_entry total = {.stamp = young->stamp, .stack = young->stack, .label = label};
    if (left)
        total = *parked(bucket, way);
    else
        way = free_way(lane, bucket, &used);
    total.size += young->size;
    total.address += mp_sample_weight(young->size, mp_process.settings.sample_interval);
    total.extra++;
    store(bucket, way, total);
    unlock(bucket, used);
}

/* Lets go of the totals, and of blocks at least `age` old. A signal handler may get here, so it
 * does not wait long for a bucket. */
static void sweep(mp_lane *lane, size_t first, size_t end, uint64_t stamp, uint64_t age)
{
    enum { ATTEMPTS = 32 };
    for (size_t bucket = first; bucket < end; bucket++) {
        if (!atomic_load_explicit(&buckets[bucket], memory_order_relaxed))
            continue;
        unsigned used;
        for (unsigned attempt = 0; !try_lock(bucket, &used) && attempt < ATTEMPTS; attempt++)
            mp_back_off(attempt);
        if (used & LOCKED)
            continue;
        for (unsigned left = used; left; left &= left - 1) {
            unsigned way = (unsigned)__builtin_ctz(left);
            if (bucket >= BLOCK_BUCKETS || age_at(parked(bucket, way), stamp) >= age)
                let_go(lane, bucket, way, &used);
        }
        unlock(bucket, used);
    }
}

void mp_culling_sweep(mp_lane *lane, mp_instant now)
{
    if (!mp_process.settings.minimum_lifetime)
        return;
    nanoseconds_per_stamp = mp_nanoseconds_per_stamp(&mp_output_drain.constants, now);
    /* A thread that has had to drain has been held up for long enough. */
    for (size_t done = 0;
         done < BUCKETS / SWEEP_SLICES && mp_output_drained_at() <= now.nanoseconds;
         done += SWEEP_STEP) {
        sweep(lane, next_swept, next_swept + SWEEP_STEP, now.stamp,
              mp_process.settings.minimum_lifetime);
        next_swept = (next_swept + SWEEP_STEP) % BUCKETS;
    }
}

void mp_culling_release_all(mp_lane *lane)
{
    if (mp_process.settings.minimum_lifetime)
        sweep(lane, 0, BLOCK_BUCKETS, 0, 0);
}
