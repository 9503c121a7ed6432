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

enum { MP_FOOTPRINT_SET_BITS = 9, MP_FOOTPRINT_WAYS = 4, MP_FOOTPRINT_OFFSETS = UINT16_MAX };
enum { MP_WORDS_A_TURN = 4 };

typedef struct {
    uint64_t digest;
    uint32_t id;
} mp_shortcut;

typedef struct {
    uint32_t tag;          /* from pc and sp */
    uint32_t salt;         /* from the offsets */
    uint16_t first, count; /* of its offsets; the count is a multiple of MP_WORDS_A_TURN */
    uint16_t highest;
    bool needs_fp;
} mp_footprint;

/* Zero is a valid first state. */
typedef struct mp_shortcuts {
    mp_footprint sets[1 << MP_FOOTPRINT_SET_BITS][MP_FOOTPRINT_WAYS];
    uint32_t offsets_used;
    uint16_t offsets[MP_FOOTPRINT_OFFSETS]; /* in words above sp */
    mp_shortcut known[1 << MP_PYTHON_SHORTCUT_BITS];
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

/* A seed is added to it, so it has other factors than mp_digest. */
static inline uint64_t mp_caller_digest(const mp_registers *from)
{
    return from->pc * 0xc2b2ae3d27d4eb4fu + from->sp * 0xd1342543de82ef95u;
}

static inline mp_footprint *mp_footprints_at(mp_shortcuts *all, uint64_t caller)
{
    return all->sets[caller >> (64 - MP_FOOTPRINT_SET_BITS)];
}

static inline uint32_t mp_footprint_tag(uint64_t caller)
{
    return (uint32_t)(caller >> 16) | 1;
}

static inline uint64_t mp_footprint_digest(const mp_shortcuts *all, const mp_footprint *print,
                                           const mp_registers *from, uint64_t digest)
{
    const uintptr_t sp = from->sp;
    digest = mp_digest(mp_digest(digest, print->salt), print->needs_fp ? from->fp : 0);
    const uint16_t *at = all->offsets + print->first, *end = at + print->count;
    for (; at < end; at += MP_WORDS_A_TURN)
        digest = mp_digest(digest, mp_peek(sp + at[0] * MP_WORD) * 0x165667b19e3779f9u +
                                       mp_peek(sp + at[1] * MP_WORD) * 0x85ebca77c2b2ae63u +
                                       mp_peek(sp + at[2] * MP_WORD) * 0x27d4eb2f165667c5u +
                                       mp_peek(sp + at[3] * MP_WORD));
    return digest;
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
    const mp_footprint *print = mp_footprints_at(all, caller), *end = print + MP_FOOTPRINT_WAYS;
    for (; print < end; print++) {
        if (print->tag != mp_footprint_tag(caller) || print->highest >= readable)
            continue;
        uint64_t digest = mp_footprint_digest(all, print, from, caller + seed);
        const mp_shortcut *known = mp_shortcut_at(all, bits, digest);
        if (known->digest == digest)
            return known->id;
    }
    return 0;
}

/* Remembers the id of the walk that was just made. False if it has no footprint that fits. */
bool mp_shortcuts_learn(mp_shortcuts *all, unsigned bits, const mp_trace *trace,
                        const mp_registers *from, uint64_t seed, uint32_t id);

#endif
