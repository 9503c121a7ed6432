/* Stamping, publishing and checking the entries of a tail. */
#ifndef MP_TAIL_ENTRY_H
#define MP_TAIL_ENTRY_H

#include "lib/tail/layout.h"

/* A label has only five bits for the type. So types from 80 up are lowered by this, to follow 20.
 */
enum { MP_SKIPPABLE_SHIFT = MP_EVENT_RUNNING - MP_EVENT_PAGES - 1 };

/* Linux keeps thread ids below 2^22. */
static inline uint32_t mp_label(uint32_t tid, unsigned type, unsigned kind)
{
    if (type >= MP_EVENT_RUNNING)
        type -= MP_SKIPPABLE_SHIFT;
    return tid << 10 | type << 5 | kind;
}

static inline uint32_t mp_label_tid(uint32_t label)
{
    return label >> 10;
}

static inline uint8_t mp_label_type(uint32_t label)
{
    return label >> 5 & 31;
}

static inline uint8_t mp_label_kind(uint32_t label)
{
    return label & 31;
}

static inline bool mp_label_is_alloc(uint32_t label)
{
    return mp_label_type(label) == MP_EVENT_ALLOC ||
           mp_label_type(label) == MP_ENTRY_SAMPLED_OBJECT;
}

/* The interval at which an entry's block was sampled, or 0, given that of its stream. */
static inline uint64_t mp_label_interval(uint32_t label, uint64_t of_stream)
{
    if (mp_label_type(label) == MP_ENTRY_SAMPLED_OBJECT)
        return MP_OBJECT_INTERVAL;
    return mp_label_kind(label) == MP_CALL_POOL_ALLOC ? 0 : of_stream;
}

/* Covers the position, so that an entry from an earlier lap of the ring fails. */
static inline uint32_t mp_entry_check(const mp_entry *entry, uint64_t position)
{
    uint64_t sum = entry->stamp * 0x9e3779b97f4a7c15u + entry->address * 0xc2b2ae3d27d4eb4fu +
                   entry->size * 0x165667b19e3779f9u +
                   ((uint64_t)entry->extra << 32 | entry->stack) * 0x85ebca77c2b2ae63u +
                   (position << 32 | entry->label) * 0x27d4eb2f165667c5u;
    return ~(uint32_t)(sum >> 32);
}

/* Entries are used once, so they are fetched past the caches that hold the program's own data. The
 * blocks are not last in a tail, so the address is inside it. */
static inline void mp_prefetch_entry(const mp_entry *entry, size_t ahead)
{
    __builtin_prefetch((const char *)entry + ahead * sizeof *entry, 0, 0);
}

/* `place` is where entry number `position` of the block belongs. */
static inline void mp_publish(mp_block *block, mp_entry *place, uint64_t position, mp_entry entry)
{
    entry.check = mp_entry_check(&entry, position);
    *place = entry;
    atomic_store_explicit(&block->head, position + 1, memory_order_release);
}

static inline uint32_t mp_age_in_ticks(uint64_t age, uint64_t tick)
{
    return age / tick < UINT32_MAX ? (uint32_t)(age / tick) : UINT32_MAX;
}

/* The bytes that a sampled block stands for: its size over its chance of being sampled. 0 if
 * there is no sampling. */
uint64_t mp_sample_weight(uint64_t size, uint64_t interval);

uint64_t mp_logical_stamp(mp_tail *tail);

/* The processor's cycle counter, or 0 where it is not used. */
static inline uint64_t mp_read_stamp_counter(bool fenced)
{
#ifdef __x86_64__
    if (fenced)
        __builtin_ia32_lfence();
    return __builtin_ia32_rdtsc();
#else
    (void)fenced;
    return 0;
#endif
}

static inline bool mp_stamps_use_counter(const mp_tail *tail)
{
    return !atomic_load_explicit(&tail->stamps_per_second, memory_order_relaxed);
}

/* From now on stamps are logical, and go on at the counter's rate. */
void mp_stamps_leave_counter(mp_tail *tail);

/* A stamp is later than that of any event which the caller could have seen. Only a thread that
 * is alone in its process may leave out the fence. */
static inline uint64_t mp_stamp(mp_tail *tail, bool fenced)
{
    if (__builtin_expect(mp_stamps_use_counter(tail), 1))
        return mp_read_stamp_counter(fenced);
    return mp_logical_stamp(tail);
}

mp_instant mp_counter_instant(void);

/* Later loads see every entry that was published before this instant. */
mp_instant mp_instant_now(mp_tail *tail);

/* The clock's rate, as measured from the tail's base to `now`. */
double mp_nanoseconds_per_stamp(const mp_tail_constants *constants, mp_instant now);

#endif
