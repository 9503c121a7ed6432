/* Blocks by address, in 8 bytes a slot.
 *
 * Each span of 1 MiB that has blocks has its own table. So a slot needs only the low bits of an
 * address, growth never copies more than one span, and blocks can be sorted a span at a time.
 *
 * A table is hashed, with linear probing, or *direct*: it has a slot for every few bytes of the
 * span, and never two blocks for one slot. That is several times as quick, and is used where blocks
 * lie so close that it takes no more memory, or where the caller asks for it.
 *
 * A zeroed set is empty. Pointers to spans and slots last until the next addition. */
#ifndef MP_HEAP_REPLAY_BLOCK_SET_H
#define MP_HEAP_REPLAY_BLOCK_SET_H

#include "lib/base/vector.h"

enum { MP_SPAN_BITS = 20, MP_SPAN_MASK = (1 << MP_SPAN_BITS) - 1, MP_HAS_DETAIL = 4095 };

typedef struct {
    uint32_t offset : MP_SPAN_BITS;
    uint32_t size : 32 - MP_SPAN_BITS; /* or MP_HAS_DETAIL */
    uint32_t value;                    /* its site, or else its detail; 0 in an empty slot */
} mp_block_slot;

typedef struct mp_slab mp_slab;

typedef struct {
    uint64_t start;
    mp_block_slot *slots;
    mp_slab *slab; /* that its slots are in, or NULL */
    uint32_t size, count;
    uint32_t limit; /* the blocks that it was made for, which a direct table may exceed */
    uint32_t newest_epoch, uses; /* the caller's own */
    uint8_t
        grain; /* a direct table has, or would at least need, a slot for each 1 << grain bytes */
    bool is_direct;
} mp_block_span;

typedef struct {
    MP_VECTOR(mp_block_span) spans;
    /* The spans by their starts, open-addressed. Every event looks here, and mp_map's stronger
     * hash would cost a tenth of a replay. It has 1 << index_bits places, or is NULL. */
    mp_block_span **index;
    unsigned index_bits;
    size_t slots, shrink_at; /* of all spans */
    size_t changes;          /* while this stays the same, so do spans and their arrays */
    mp_slab *slab;           /* that is being filled */
    size_t abandoned;        /* slots in slabs, since spans were last shrunk */
    bool is_crowded;         /* by the caller's other sets, so it is not worth keeping sparse */
} mp_block_set;

/* Gives the span of an address, with room for a block there, or NULL if there is no memory. */
mp_block_span *mp_block_set_room(mp_block_set *set, uint64_t address);

/* Makes a table direct if that takes at most 1 MiB, however few its blocks. It may fail. */
void mp_block_span_make_direct(mp_block_set *set, mp_block_span *span);

/* Adds or replaces a block, and gives its span, or NULL if there is no memory. */
mp_block_span *mp_block_set_put(mp_block_set *set, uint64_t address, mp_block_slot block);

/* Frees the slots of a span early. The set can then only be cleared. */
void mp_block_span_discard(mp_block_set *set, mp_block_span *span);
void mp_block_set_clear(mp_block_set *set);

/* The place of an address's span in the index, or the empty one where it belongs. */
static inline mp_block_span **mp_block_set_place(const mp_block_set *set, uint64_t address)
{
    const uint64_t start = address & ~(uint64_t)MP_SPAN_MASK;
    size_t at = (size_t)((address >> MP_SPAN_BITS) * UINT64_C(0x9e3779b97f4a7c15) >>
                         (64 - set->index_bits));
    while (set->index[at] && set->index[at]->start != start)
        at = (at + 1) & (((size_t)1 << set->index_bits) - 1);
    return &set->index[at];
}

static inline mp_block_span *mp_block_set_span(const mp_block_set *set, uint64_t address)
{
    return set->index ? *mp_block_set_place(set, address) : NULL;
}

/* The size is mixed in, since filling a growing table in another's order would be quadratic. */
static inline uint32_t mp_block_span_home(const mp_block_span *span, uint32_t offset)
{
    uint32_t mixed = (offset ^ span->size) * 0x9e3779b1;
    mixed = (mixed ^ mixed >> 15) * 0x85ebca6b;
    return (uint32_t)((uint64_t)mixed * span->size >> 32);
}

/* Where the search for an address begins. */
static inline mp_block_slot *mp_block_span_first(const mp_block_span *span, uint64_t address)
{
    const uint32_t offset = address & MP_SPAN_MASK;
    return &span->slots[span->is_direct ? offset >> span->grain : mp_block_span_home(span, offset)];
}

/* The same, and asks for it to be cached. Unless these are inlined, the compiler drops a call whose
 * result is unused. */
static inline __attribute__((always_inline)) mp_block_slot *
mp_block_span_fetch(const mp_block_span *span, uint64_t address)
{
    mp_block_slot *first = mp_block_span_first(span, address);
    __builtin_prefetch(first);
    if (__builtin_expect(!span->is_direct, 0))
        __builtin_prefetch((const void *)((uintptr_t)first + 32)); /* NOLINT(performance*) */
    return first;
}

static inline __attribute__((always_inline)) void mp_block_set_fetch(const mp_block_set *set,
                                                                     uint64_t address)
{
    const mp_block_span *span = mp_block_set_span(set, address);
    if (span)
        mp_block_span_fetch(span, address);
}

static inline bool mp_block_is_at(mp_block_slot block, uint64_t address)
{
    return block.value && block.offset == (address & MP_SPAN_MASK);
}

/* For a hashed table. */
static inline mp_block_slot *mp_block_span_probe_from(const mp_block_span *span,
                                                      mp_block_slot *slot, uint64_t address)
{
    while (slot->value && slot->offset != (address & MP_SPAN_MASK))
        if (++slot == span->slots + span->size)
            slot = span->slots;
    return slot;
}

/* The slot of an address, or the one where it belongs. Only in a direct table can that be taken. */
static inline mp_block_slot *mp_block_span_probe(const mp_block_span *span, uint64_t address)
{
    mp_block_slot *first = mp_block_span_first(span, address);
    return span->is_direct ? first : mp_block_span_probe_from(span, first, address);
}

static inline bool mp_block_span_has_room(const mp_block_span *span, uint64_t address)
{
    if (!span->is_direct)
        return span->count < span->limit;
    const mp_block_slot there = *mp_block_span_first(span, address);
    return !there.value || mp_block_is_at(there, address);
}

static inline mp_block_slot *mp_block_set_find(const mp_block_set *set, uint64_t address)
{
    const mp_block_span *span = mp_block_set_span(set, address);
    mp_block_slot *slot = span ? mp_block_span_probe(span, address) : NULL;
    return slot && mp_block_is_at(*slot, address) ? slot : NULL;
}

/* Enough to remove a block from a direct table. */
static inline void mp_block_span_empty(mp_block_span *span, mp_block_slot *slot)
{
    *slot = (mp_block_slot){0};
    span->count--;
}

/* Later blocks move back to close the hole, so `slot` may then hold another. */
static inline void mp_block_span_remove(mp_block_span *span, mp_block_slot *slot)
{
    mp_block_slot *slots = span->slots;
    const size_t size = span->size;
    size_t hole = (size_t)(slot - slots);
    for (size_t at = hole + 1; !span->is_direct; at++) {
        if (__builtin_expect(at == size, 0))
            at = 0;
        const mp_block_slot next = slots[at];
        if (!next.value)
            break;
        slots[hole] = next;
        hole = at - mp_block_span_home(span, next.offset) >= at - hole ? at : hole;
    }
    mp_block_span_empty(span, &slots[hole]);
}

#endif
