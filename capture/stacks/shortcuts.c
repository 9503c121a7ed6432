#include "capture/stacks/shortcuts.h"

#include <string.h>

/* Beyond this, checking the previous walk is as quick. */
enum { MOST_WORDS = 256 };

/* Its offsets are put after those in use, but do not count as used. */
static bool take_footprint(mp_shortcuts *all, const mp_trace *trace, const mp_registers *from,
                           mp_footprint *print)
{
    if (all->offsets_used > MP_FOOTPRINT_OFFSETS - MOST_WORDS) {
        memset(all->sets, 0, sizeof all->sets);
        all->offsets_used = 0;
    }
    uint16_t *offsets = all->offsets + all->offsets_used;
    size_t count = mp_trace_footprint(trace, from->sp, offsets, MOST_WORDS, &print->needs_fp);
    for (; count % MP_WORDS_A_TURN; count++)
        offsets[count] = offsets[0];
    uint64_t salt = print->needs_fp;
    for (size_t i = 0; i < count; i++) {
        salt = mp_digest(salt, offsets[i]);
        print->highest = offsets[i] > print->highest ? offsets[i] : print->highest;
    }
    print->salt = (uint32_t)(salt >> 32);
    print->first = (uint16_t)all->offsets_used;
    print->count = (uint16_t)count;
    return count;
}

static bool is_same(const mp_shortcuts *all, const mp_footprint *a, const mp_footprint *b)
{
    return a->tag == b->tag && a->salt == b->salt && a->count == b->count &&
           memcmp(all->offsets + a->first, all->offsets + b->first,
                  a->count * sizeof *all->offsets) == 0;
}

bool mp_shortcuts_learn(mp_shortcuts *all, unsigned bits, const mp_trace *trace,
                        const mp_registers *from, uint64_t seed, uint32_t id)
{
    uint64_t caller = mp_caller_digest(from);
    mp_footprint print = {.tag = mp_footprint_tag(caller)};
    if (!id || !take_footprint(all, trace, from, &print))
        return false;
    uint64_t digest = mp_footprint_digest(all, &print, from, caller + seed);
    *mp_shortcut_at(all, bits, digest) = (mp_shortcut){digest, id};

    mp_footprint *set = mp_footprints_at(all, caller);
    for (size_t way = 0; way < MP_FOOTPRINT_WAYS; way++)
        if (is_same(all, &set[way], &print))
            return true;
    memmove(set + 1, set, (MP_FOOTPRINT_WAYS - 1) * sizeof *set);
    set[0] = print;
    all->offsets_used += print.count;
    return true;
}
