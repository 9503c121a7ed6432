#include "capture/record/culling.h"

#include "lib/tail/space.h"

#include <string.h>

enum {
    WAYS = 8,
    BLOCK_BITS = 14,
    TOTAL_BITS = 12,
    BLOCK_BUCKETS = 1 << BLOCK_BITS,
    TOTAL_BUCKETS = 1 << TOTAL_BITS,
    BUCKETS = BLOCK_BUCKETS + TOTAL_BUCKETS,
    SWEEP_SLICES = 16,
    SWEPT_AT_ONCE = 8192, /* blocks that a sweep looks at */
    SWEEP_STEP = 16,      /* in buckets */
    TOTAL_COPIES = 8,     /* so that threads on one stack do not all share one total */
    CLASS_BITS = 4,       /* under sampling there are 16 classes of size between two powers of 2 */
    SHORT_WAIT = 32,      /* in attempts of mp_back_off */
    LONG_WAIT = 2000
};
_Static_assert(BUCKETS *WAYS == MP_PARKED_ENTRIES, "the buckets fill the tail's parked entries");
_Static_assert(TOTAL_BUCKETS % (SWEEP_SLICES * SWEEP_STEP) == 0 && BLOCK_BUCKETS % SWEEP_STEP == 0,
               "no step passes the last bucket");

/* The states of a way. The low bit says that it holds an entry. */
enum { EMPTY, PARKED, FILLING, CLAIMED };

/* A byte for each way. All are read at once, as a word whose lowest byte is the first way's. */
typedef union {
    uint8_t ways[WAYS];
    uint64_t word;
} way_states;
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ways are found by their bits");
#define LOW_BITS UINT64_C(0x0101010101010101)

/* Others look at some members of a parked entry before they claim it. */
#define PEEK(member) __atomic_load_n(&(member), __ATOMIC_ACQUIRE)
#define POKE(member, value) __atomic_store_n(&(member), value, __ATOMIC_RELEASE)

#define NOWHERE SIZE_MAX

/* A place is an index of the tail's parked entries: WAYS x its bucket + its way. */
static way_states buckets[BUCKETS];

/* Buckets are given out in order, so that a few entries take little of the tail. A hash that has
 * none yet leads to bucket 0, which stays empty. */
static uint16_t bucket_for_hash[BUCKETS];
static _Atomic size_t next_block_bucket, next_total_bucket;

static _Atomic double nanoseconds_per_stamp;
static size_t next_swept_block, next_swept_total; /* buckets, from the first of each kind */

void mp_culling_reset(void)
{
    if (!mp_process.settings.minimum_lifetime)
        return;
    memset(buckets, 0, sizeof buckets);
    memset(bucket_for_hash, 0, sizeof bucket_for_hash);
    next_block_bucket = 1;
    next_total_bucket = BLOCK_BUCKETS;
    nanoseconds_per_stamp =
        mp_nanoseconds_per_stamp(&mp_output_drain.constants, mp_instant_now(mp_output_tail));
}

static size_t hash_key(uint64_t key, unsigned bits)
{
    return key * 0x9e3779b97f4a7c15u >> (64 - bits);
}

/* These give a set of ways, as the low bit of each one's byte. */
static uint64_t ways_with_entry(size_t bucket)
{
    return PEEK(buckets[bucket].word) & LOW_BITS;
}

static uint64_t empty_ways(size_t bucket)
{
    uint64_t word = PEEK(buckets[bucket].word);
    return ~(word | word >> 1) & LOW_BITS;
}

static size_t first_place(size_t bucket, uint64_t ways)
{
    return bucket * WAYS + (unsigned)__builtin_ctzll(ways) / CHAR_BIT;
}

static uint8_t *state_at(size_t place)
{
    return (uint8_t *)buckets + place;
}

static bool change_state(size_t place, uint8_t from, uint8_t to)
{
    return __atomic_compare_exchange_n(state_at(place), &from, to, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_ACQUIRE);
}

static void set_state(size_t place, uint8_t state)
{
    POKE(*state_at(place), state);
}

static mp_entry *parked(size_t place)
{
    return &mp_output_tail->parked[place];
}

/* The label is set last and cleared first, so a kill leaves a whole entry or none. */
static inline void store(size_t place, mp_entry entry)
{
    mp_entry *to = parked(place);
    to->check = mp_entry_check(&entry, place);
    to->size = entry.size;
    to->extra = entry.extra;
    POKE(to->stamp, entry.stamp);
    POKE(to->address, entry.address);
    POKE(to->stack, entry.stack);
    POKE(to->label, entry.label);
    set_state(place, PARKED);
}

static mp_entry take_out(size_t place)
{
    mp_entry entry = *parked(place);
    parked(place)->label = 0;
    return entry;
}

static uint64_t age_at(uint64_t birth, uint64_t stamp)
{
    if (stamp <= birth)
        return 0;
    double rate = atomic_load_explicit(&nanoseconds_per_stamp, memory_order_relaxed);
    return (uint64_t)((double)(stamp - birth) * rate);
}

static void publish(mp_lane *lane, mp_entry entry)
{
    if (mp_label_is_alloc(entry.label))
        entry.extra = mp_age_in_ticks(age_at(entry.stamp, mp_stamp(mp_output_tail, false)),
                                      mp_process.settings.tick);
    mp_lane_publish(lane, entry);
}

/* Publishes the entry of a way that stays claimed meanwhile, so that the block's free cannot come
 * first. False if another thread has the way. */
static bool let_go(mp_lane *lane, size_t place, uint8_t next_state)
{
    /* Waiting for room comes before the entry is in neither place. */
    bool has_room = mp_lane_ensure_room(lane);
    if (!change_state(place, PARKED, CLAIMED))
        return false;
    mp_entry entry = take_out(place);
    if (has_room)
        publish(lane, entry);
    set_state(place, next_state);
    return true;
}

static __attribute__((noinline)) size_t evict_oldest(mp_lane *lane, size_t bucket)
{
    size_t oldest = bucket * WAYS;
    for (size_t place = oldest + 1; place < (bucket + 1) * WAYS; place++)
        oldest = PEEK(parked(place)->stamp) < PEEK(parked(oldest)->stamp) ? place : oldest;
    return let_go(lane, oldest, FILLING) ? oldest : NOWHERE;
}

/* 0 if the disk is full. Once all are given out, the last is shared. */
static __attribute__((noinline)) size_t assign_bucket(size_t hash)
{
    _Atomic size_t *next = hash < BLOCK_BUCKETS ? &next_block_bucket : &next_total_bucket;
    size_t last = (hash < BLOCK_BUCKETS ? BLOCK_BUCKETS : BUCKETS) - 1, bucket = *next;
    do {
        if (mp_tail_reserve(mp_output_tail, parked(bucket * WAYS), WAYS * sizeof(mp_entry)))
            return 0;
    } while (bucket < last && !atomic_compare_exchange_weak(next, &bucket, bucket + 1));
    uint16_t earlier = 0;
    bool is_first = __atomic_compare_exchange_n(&bucket_for_hash[hash], &earlier, (uint16_t)bucket,
                                                false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    return is_first ? bucket : earlier;
}

/* A new entry, which is published at once if other threads are in its way or the disk is full. */
static inline void park(mp_lane *lane, size_t hash, mp_entry entry)
{
    size_t bucket = PEEK(bucket_for_hash[hash]);
    if (MP_UNLIKELY(!bucket) && !(bucket = assign_bucket(hash))) {
        mp_lane_publish(lane, entry);
        return;
    }
    uint64_t empty = empty_ways(bucket);
    while (empty && !change_state(first_place(bucket, empty), EMPTY, FILLING))
        empty &= empty - 1;
    size_t place = empty ? first_place(bucket, empty) : evict_oldest(lane, bucket);
    if (place == NOWHERE)
        mp_lane_publish(lane, entry);
    else
        store(place, entry);
}

void mp_culling_park(mp_lane *lane, mp_entry block)
{
    block.stamp = lane->last_stamp = mp_stamp(mp_output_tail, false);
    park(lane, hash_key(block.address, BLOCK_BITS), block);
}

/* For a way that another thread has claimed. True if it puts the block back, and the way is then
 * the caller's. If it stalls, the block's free will come before its allocation, and so be lost. */
static __attribute__((noinline)) bool await_claim(size_t place, uintptr_t address)
{
    for (unsigned attempt = 0; PEEK(*state_at(place)) & PARKED; attempt++) {
        if (PEEK(parked(place)->address) != address)
            break;
        if (change_state(place, PARKED, CLAIMED))
            return true;
        if (attempt >= LONG_WAIT && change_state(place, CLAIMED, FILLING))
            mp_count_dropped_event();
        mp_back_off(attempt);
    }
    return false;
}

/* NOWHERE if the block is not parked. */
static size_t claim_block(uintptr_t address)
{
    size_t bucket = PEEK(bucket_for_hash[hash_key(address, BLOCK_BITS)]);
    for (uint64_t left = ways_with_entry(bucket); left; left &= left - 1) {
        size_t place = first_place(bucket, left);
        if (PEEK(parked(place)->address) != address ||
            (!change_state(place, PARKED, CLAIMED) && !await_claim(place, address)))
            continue;
        if (parked(place)->address == address)
            return place;
        set_state(place, PARKED);
    }
    return NOWHERE;
}

bool mp_culling_take(mp_lane *lane, uintptr_t address, mp_entry *young)
{
    size_t place = claim_block(address);
    if (place == NOWHERE)
        return false;
    lane->last_stamp = mp_stamp(mp_output_tail, false);
    bool is_young =
        age_at(parked(place)->stamp, lane->last_stamp) < mp_process.settings.minimum_lifetime;
    if (is_young)
        *young = take_out(place);
    else if (mp_lane_ensure_room(lane))
        publish(lane, take_out(place));
    else
        take_out(place);
    set_state(place, EMPTY);
    return is_young;
}

void mp_culling_restore(mp_lane *lane, const mp_entry *young)
{
    publish(lane, *young);
}

/* Readers take the blocks of a total to be of its mean size, for a histogram and for how many each
 * sampled one stands for. So a total has only sizes from `least` to below `least` + `width`. */
typedef struct {
    uint64_t least, width;
} size_class;

static size_class class_of(uint64_t size, bool sampled)
{
    if (!size)
        return (size_class){0, 1};
    uint64_t power = (uint64_t)1 << (63 - __builtin_clzll((size - 1) | 1));
    uint64_t width = sampled ? ((power - 1) >> CLASS_BITS) + 1 : power;
    return (size_class){((size - 1) & -width) + 1, width};
}

/* A total is an entry whose size is the bytes, `extra` the blocks and `address` the weight. */
static bool has_room_for(const mp_entry *total, const mp_entry *one, size_class sizes)
{
    return total->stack == one->stack && total->label == one->label && total->extra < UINT32_MAX &&
           total->size - sizes.least * total->extra < sizes.width * total->extra;
}

void mp_culling_count(mp_lane *lane, const mp_entry *young)
{
    uint64_t interval = mp_label_interval(young->label, mp_process.settings.sample_interval);
    mp_entry one = {.stamp = young->stamp,
                    .address = interval ? mp_sample_weight(young->size, interval) : 0,
                    .size = young->size,
                    .stack = young->stack,
                    .extra = 1,
                    .label = mp_label(0, MP_EVENT_CULLED, mp_label_kind(young->label))};
    size_class sizes = class_of(one.size, interval);
    uint64_t copy = (uintptr_t)lane / sizeof *lane % TOTAL_COPIES;
    uint64_t key = (copy << 32 | one.stack) + sizes.least * 0x2545f4914f6cdd1du;
    size_t hash = BLOCK_BUCKETS + hash_key(key, TOTAL_BITS), bucket = PEEK(bucket_for_hash[hash]);
    for (uint64_t left = ways_with_entry(bucket); left; left &= left - 1) {
        size_t place = first_place(bucket, left);
        if (PEEK(parked(place)->stack) != one.stack || !change_state(place, PARKED, CLAIMED))
            continue;
        mp_entry total = *parked(place);
        if (has_room_for(&total, &one, sizes)) {
            total.size += one.size;
            total.address += one.address;
            total.extra++;
            store(place, total);
            return;
        }
        set_state(place, PARKED);
    }
    park(lane, hash, one);
}

/* Lets go of the totals, and of blocks at least `age` old. For a way that another thread has, it
 * makes so many attempts. Gives the number of entries that it looked at. */
static size_t sweep(mp_lane *lane, size_t first, size_t end, uint64_t stamp, uint64_t age,
                    unsigned attempts)
{
    size_t seen = 0;
    for (size_t bucket = first; bucket < end; bucket++) {
        for (uint64_t left = ways_with_entry(bucket); left; left &= left - 1, seen++) {
            size_t place = first_place(bucket, left);
            if (bucket < BLOCK_BUCKETS && age_at(PEEK(parked(place)->stamp), stamp) < age)
                continue;
            for (unsigned attempt = 1; !let_go(lane, place, EMPTY) && attempt < attempts &&
                                       PEEK(*state_at(place)) & PARKED;
                 attempt++)
                mp_back_off(attempt);
        }
    }
    return seen;
}

/* A thread that has had to drain has been held up for long enough. */
static bool may_sweep_on(mp_instant began)
{
    return mp_output_drained_at() <= began.nanoseconds;
}

void mp_culling_sweep(mp_lane *lane, mp_instant now)
{
    if (!mp_process.settings.minimum_lifetime)
        return;
    nanoseconds_per_stamp = mp_nanoseconds_per_stamp(&mp_output_drain.constants, now);
    const uint64_t age = mp_process.settings.minimum_lifetime;
    for (size_t done = 0; done < TOTAL_BUCKETS / SWEEP_SLICES && may_sweep_on(now);
         done += SWEEP_STEP) {
        const size_t first = BLOCK_BUCKETS + next_swept_total;
        sweep(lane, first, first + SWEEP_STEP, now.stamp, age, 1);
        next_swept_total = (next_swept_total + SWEEP_STEP) % TOTAL_BUCKETS;
    }
    /* Reports see a block only from now on, so all are swept unless there are many. */
    for (size_t done = 0, seen = 0;
         done < BLOCK_BUCKETS && seen < SWEPT_AT_ONCE && may_sweep_on(now); done += SWEEP_STEP) {
        seen += sweep(lane, next_swept_block, next_swept_block + SWEEP_STEP, now.stamp, age, 1);
        next_swept_block = (next_swept_block + SWEEP_STEP) % BLOCK_BUCKETS;
    }
}

void mp_culling_release_all(mp_lane *lane)
{
    if (mp_process.settings.minimum_lifetime)
        sweep(lane, 0, BLOCK_BUCKETS, 0, 0, SHORT_WAIT);
}
