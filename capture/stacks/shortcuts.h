/* Shortcuts from a digest of a stack straight to its id.
 *
 * A walk is a chain of dependent loads and hard branches. But its result follows from the caller's
 * registers and the words that it read, its footprint, and few stacks share a caller's pc and sp.
 * So the footprints seen there are tried in turn: if the digest of those words is known, a walk
 * would read the same words and find the same frames. */
#ifndef MP_CAPTURE_SHORTCUTS_H
#define MP_CAPTURE_SHORTCUTS_H

#include "capture/stacks/native/bounds.h"
#include "capture/stacks/native/system.h"
#include "capture/stacks/native/unwind.h"

/* A Python program has many more stacks in use than a native one. */
enum { MP_NATIVE_SHORTCUT_BITS = 12, MP_PYTHON_SHORTCUT_BITS = 14 };

enum { MP_FOOTPRINT_SET_BITS = 9, MP_FOOTPRINT_WAYS = 8, MP_FOOTPRINT_UNITS = 3 << 14 };
enum { MP_WORDS_A_TURN = 4, MP_OWN_SHORTCUTS = 3 };

typedef struct {
    uint64_t digest;
    uint32_t id;
    uint32_t salt; /* of its footprint, or 0 */
} mp_shortcut;

/* Most footprints have few stacks, so the latest are kept right here, newest first. */
typedef struct __attribute__((may_alias)) {
    uint64_t digests[MP_OWN_SHORTCUTS];
    uint32_t ids[MP_OWN_SHORTCUTS];
    uint32_t salt; /* from the offsets */
    uint16_t count, highest;
    bool needs_fp;
    bool has_more;                  /* earlier stacks, which are in `known` */
    _Alignas(8) uint16_t offsets[]; /* in words above sp; a multiple of MP_WORDS_A_TURN */
} mp_footprint;

typedef struct {
    uint16_t tag; /* from pc and sp */
    uint16_t unit;
} mp_footprint_way;

/* Zero is a valid first state. */
typedef struct mp_shortcuts {
    mp_footprint_way sets[1 << MP_FOOTPRINT_SET_BITS][MP_FOOTPRINT_WAYS];
    mp_shortcut known[1 << MP_PYTHON_SHORTCUT_BITS];
    size_t units_used;
    uint64_t units[MP_FOOTPRINT_UNITS]; /* footprints, one after another */
} mp_shortcuts;

/* Without the rotation this is a polynomial, and words cancel: those of two digests that are put
 * together, and those of some long recursions. */
static inline uint64_t mp_digest(uint64_t digest, uint64_t word)
{
    return ((digest << 29 | digest >> 35) + word) * 0x9e3779b97f4a7c15u;
}

static inline mp_shortcut *mp_shortcut_at(mp_shortcuts *all, unsigned bits, uint64_t digest)
{
    return &all->known[digest >> (64 - bits)];
}

/* Where a shortcut goes when another takes its place. It is in the same cache line. */
static inline mp_shortcut *mp_second_shortcut_at(mp_shortcuts *all, unsigned bits, uint64_t digest)
{
    return &all->known[digest >> (64 - bits) ^ 1];
}

/* A seed is added to it, so it has other factors than mp_digest. */
static inline uint64_t mp_caller_digest(const mp_registers *from)
{
    return from->pc * 0xc2b2ae3d27d4eb4fu + from->sp * 0xd1342543de82ef95u;
}

static inline mp_footprint_way *mp_footprints_at(mp_shortcuts *all, uint64_t caller)
{
    return all->sets[caller >> (64 - MP_FOOTPRINT_SET_BITS)];
}

static inline uint16_t mp_footprint_tag(uint64_t caller)
{
    return (uint16_t)(caller >> 32) | 1;
}

static inline mp_footprint *mp_footprint_in(mp_shortcuts *all, size_t unit)
{
    return (mp_footprint *)(all->units + unit);
}

static inline uint64_t mp_footprint_digest(const mp_footprint *print, const mp_registers *from,
                                           uint64_t digest)
{
    const uintptr_t sp = from->sp;
    digest = mp_digest(digest, print->salt);
    if (print->needs_fp)
        digest = mp_digest(digest, from->fp);
    const uint16_t *at = print->offsets, *end = at + print->count;
    do
        digest = mp_digest(digest, mp_peek(sp + at[0] * MP_WORD) * 0x165667b19e3779f9u +
                                       mp_peek(sp + at[1] * MP_WORD) * 0x85ebca77c2b2ae63u +
                                       mp_peek(sp + at[2] * MP_WORD) * 0x27d4eb2f165667c5u +
                                       mp_peek(sp + at[3] * MP_WORD));
    while ((at += MP_WORDS_A_TURN) < end);
    return digest;
}

/* 0 unless the digest is that of a stack with this footprint. */
static inline uint32_t mp_footprint_id(mp_shortcuts *all, unsigned bits, const mp_footprint *print,
                                       uint64_t digest)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < MP_OWN_SHORTCUTS; i++)
        if (print->digests[i] == digest)
            return print->ids[i];
    if (!print->has_more)
        return 0;
    const mp_shortcut *known = mp_shortcut_at(all, bits, digest);
    if (known->digest != digest)
        known = mp_second_shortcut_at(all, bits, digest);
    return known->digest == digest && known->salt == print->salt ? known->id : 0;
}

/* The id of the calling thread's stack, or 0. `seed` stands for all else that the id depends on. */
static inline __attribute__((always_inline)) uint32_t
mp_shortcuts_find(mp_shortcuts *all, unsigned bits, const mp_own_stack *own,
                  const mp_registers *from, uint64_t seed)
{
    if (!mp_is_on_own_stack(own, from->sp))
        return 0;
    const uintptr_t readable = (own->high - from->sp) / MP_WORD;
    const uint64_t caller = mp_caller_digest(from);
    mp_footprint_way *const first = mp_footprints_at(all, caller);
    for (mp_footprint_way *way = first; way < first + MP_FOOTPRINT_WAYS; way++) {
        if (way->tag != mp_footprint_tag(caller))
            continue;
        const mp_footprint *print = mp_footprint_in(all, way->unit);
        __builtin_prefetch((const char *)print + 64);
        if (print->highest >= readable)
            continue;
        uint64_t digest = mp_footprint_digest(print, from, caller + seed);
        uint32_t id = mp_footprint_id(all, bits, print, digest);
        if (!id)
            continue;
        const mp_footprint_way found = *way; /* is tried first next time */
        *way = *first;
        *first = found;
        return id;
    }
    return 0;
}

/* Remembers the id of the walk that was just made. False if it has no footprint that fits. */
bool mp_shortcuts_learn(mp_shortcuts *all, unsigned bits, const mp_trace *trace,
                        const mp_registers *from, uint64_t seed, uint32_t id);

#endif
