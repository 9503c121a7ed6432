#include "capture/stacks/shortcuts.h"

#include <string.h>

/* Beyond this, checking the previous walk is as quick. */
enum { MOST_WORDS = 256 };

static size_t units_for(size_t words)
{
    return (sizeof(mp_footprint) + words * sizeof(uint16_t)) / sizeof(uint64_t);
}

/* It is put after those in use, but does not count as used. NULL if the walk has none. */
static mp_footprint *take_footprint(mp_shortcuts *all, const mp_trace *trace, uintptr_t sp)
{
    if (all->units_used > MP_FOOTPRINT_UNITS - units_for(MOST_WORDS)) {
        memset(all->sets, 0, sizeof all->sets);
        all->units_used = 0;
    }
    mp_footprint *print = mp_footprint_in(all, all->units_used);
    uint16_t *offsets = print->offsets, highest = 0;
    bool needs_fp;
    size_t count = mp_trace_footprint(trace, sp, offsets, MOST_WORDS, &needs_fp);
    if (!count)
        return NULL;
    for (; count % MP_WORDS_A_TURN; count++)
        offsets[count] = offsets[0];
    uint64_t salt = needs_fp;
    for (size_t i = 0; i < count; i++) {
        salt = mp_digest(salt, offsets[i]);
        highest = offsets[i] > highest ? offsets[i] : highest;
    }
    *print = (mp_footprint){.salt = (uint32_t)(salt >> 32) | 1,
                            .count = (uint16_t)count,
                            .highest = highest,
                            .needs_fp = needs_fp};
    return print;
}

static bool is_same(const mp_footprint *a, const mp_footprint *b)
{
    return a->salt == b->salt && a->count == b->count && a->needs_fp == b->needs_fp &&
           memcmp(a->offsets, b->offsets, a->count * sizeof *a->offsets) == 0;
}

/* The footprint that the caller has already, or else the new one, which is added. */
static mp_footprint *keep_footprint(mp_shortcuts *all, uint64_t caller, mp_footprint *print)
{
    mp_footprint_way *set = mp_footprints_at(all, caller);
    const mp_footprint_way new_way = {mp_footprint_tag(caller), (uint16_t)all->units_used};
    for (size_t way = 0; way < MP_FOOTPRINT_WAYS; way++)
        if (set[way].tag == new_way.tag && is_same(mp_footprint_in(all, set[way].unit), print))
            return mp_footprint_in(all, set[way].unit);
    all->units_used += units_for(print->count);
    memmove(set + 1, set, (MP_FOOTPRINT_WAYS - 1) * sizeof *set);
    set[0] = new_way;
    return print;
}

static void make_room_in(mp_shortcuts *all, unsigned bits, mp_footprint *print)
{
    const size_t last = MP_OWN_SHORTCUTS - 1;
    const mp_shortcut oldest = {print->digests[last], print->ids[last], print->salt};
    if (oldest.id) {
        mp_shortcut *place = mp_shortcut_at(all, bits, oldest.digest);
        /* A stack that was learned twice keeps one entry, or its older id could come back. */
        if (place->digest != oldest.digest)
            *mp_second_shortcut_at(all, bits, oldest.digest) = *place;
        *place = oldest;
        print->has_more = true;
    }
    memmove(print->digests + 1, print->digests, last * sizeof *print->digests);
    memmove(print->ids + 1, print->ids, last * sizeof *print->ids);
}

bool mp_shortcuts_learn(mp_shortcuts *all, unsigned bits, const mp_trace *trace,
                        const mp_registers *from, uint64_t seed, uint32_t id)
{
    mp_footprint *print = id ? take_footprint(all, trace, from->sp) : NULL;
    if (!print)
        return false;
    uint64_t caller = mp_caller_digest(from);
    print = keep_footprint(all, caller, print);
    make_room_in(all, bits, print);
    print->digests[0] = mp_footprint_digest(print, from, caller + seed);
    print->ids[0] = id;
    return true;
}
