#include "lib/keeper/search/sweep.h"

#include <stdlib.h>

enum { BITS = 64, TOP = MP_SWEEP_LEVELS - 1 };

bool mp_sweep_init(mp_sweep *set, size_t count)
{
    bool ok = true;
    for (int level = 0; level <= TOP; level++) {
        /* With room to look just past the last. */
        count = count / BITS + 1;
        set->levels[level] = calloc(count + 1, sizeof(uint64_t));
        ok = ok && set->levels[level];
    }
    return ok;
}

void mp_sweep_free(mp_sweep *set)
{
    for (int level = 0; level <= TOP; level++)
        free(set->levels[level]);
}

void mp_sweep_add(mp_sweep *set, size_t index)
{
    for (int level = 0; level <= TOP; level++, index /= BITS) {
        const uint64_t before = set->levels[level][index / BITS];
        set->levels[level][index / BITS] = before | UINT64_C(1) << index % BITS;
        if (before)
            return;
    }
}

static bool find(const mp_sweep *set, size_t at, size_t *index)
{
    int level = 0;
    uint64_t word;
    while (!(word = set->levels[level][at / BITS] >> at % BITS)) {
        if (level++ == TOP)
            return false;
        at = at / BITS + 1;
    }
    for (at += (size_t)__builtin_ctzll(word); level--;)
        at = at * BITS + (size_t)__builtin_ctzll(set->levels[level][at]);
    *index = at;
    return true;
}

bool mp_sweep_take(mp_sweep *set, size_t from, size_t *index)
{
    if (!set->levels[TOP][0] || (!find(set, from, index) && !find(set, 0, index)))
        return false;
    size_t at = *index;
    for (int level = 0; level <= TOP; level++, at /= BITS)
        if (set->levels[level][at / BITS] &= ~(UINT64_C(1) << at % BITS))
            break;
    return true;
}
