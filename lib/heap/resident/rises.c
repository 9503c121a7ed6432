#include "lib/heap/resident/rises.h"

#include <string.h>

/* Without scans the list is never emptied, so the line that has risen least makes room. */
enum { MOST_LINES = 256 };

static uint64_t whole_rise(const mp_rise *rise)
{
    return rise->beyond_heap + rise->within_heap;
}

bool mp_rises_add(mp_rises *rises, mp_rise rise)
{
    mp_rise *lines = rises->lines.items, *found = NULL, *least = lines;
    for (size_t i = 0; i < rises->lines.count && !found; i++) {
        found = memcmp(&lines[i].line, &rise.line, sizeof rise.line) ? NULL : &lines[i];
        least = whole_rise(&lines[i]) < whole_rise(least) ? &lines[i] : least;
    }
    if (!found) {
        if (!(found = rises->lines.count < MOST_LINES ? MP_APPEND(rises->lines) : least))
            return false;
        *found = (mp_rise){.line = rise.line};
    }
    found->beyond_heap += rise.beyond_heap;
    found->late += rise.beyond_heap;
    found->within_heap += rise.within_heap;
    found->mappings = rise.mappings;
    return true;
}

/* A fall mostly undoes one earlier rise, so a small leak that came between them keeps its own. */
void mp_rises_take_back(mp_rises *rises, uint64_t bytes)
{
    for (uint64_t least = bytes - bytes / 8;; least = 0) {
        for (size_t i = rises->lines.count; i-- && bytes;) {
            uint64_t *risen = &rises->lines.items[i].beyond_heap;
            uint64_t taken = *risen >= least ? MP_LOWER(*risen, bytes) : 0;
            *risen -= taken;
            bytes -= taken;
        }
        if (!least)
            return;
    }
}

void mp_rises_begin_scan(mp_rises *rises)
{
    for (size_t i = 0; i < rises->lines.count; i++)
        rises->lines.items[i].late = 0;
}

static uint64_t late_part(const mp_rise *rise)
{
    return MP_LOWER(rise->late, rise->beyond_heap);
}

static uint64_t part_of(uint64_t bytes, uint64_t part, uint64_t whole)
{
    if (!whole)
        return 0;
    return part >= whole ? bytes : (uint64_t)((double)bytes * ((double)part / (double)whole));
}

uint64_t mp_rises_deal(mp_rises *rises, uint64_t bytes)
{
    uint64_t beyond = 0, late = 0, within = 0, left = bytes;
    for (size_t i = 0; i < rises->lines.count; i++) {
        beyond += rises->lines.items[i].beyond_heap;
        late += late_part(&rises->lines.items[i]);
        within += rises->lines.items[i].within_heap;
    }
    /* A scan can be ahead of the readings, so rises may stand for somewhat more than their size. */
    uint64_t for_within = MP_LOWER(within, bytes - MP_LOWER(bytes, beyond));
    uint64_t for_beyond = MP_LOWER(bytes - for_within, 2 * beyond);
    /* If it is behind them, the late ones are the first to go short. */
    const uint64_t missed = MP_LOWER(late, beyond - MP_LOWER(beyond, for_beyond));
    for (size_t i = 0; i < rises->lines.count; i++) {
        mp_rise *rise = &rises->lines.items[i];
        uint64_t found =
            rise->beyond_heap - MP_LOWER(rise->beyond_heap, part_of(missed, late_part(rise), late));
        uint64_t share = part_of(for_beyond, found, beyond - missed) +
                         part_of(for_within, rise->within_heap, within);
        rise->share = rise->line.stack ? MP_LOWER(share, left) : 0;
        left -= rise->share;
    }
    return left;
}

/* A scan takes time, and misses the pages that come behind it. The next one finds them. */
void mp_rises_settle(mp_rises *rises)
{
    size_t kept = 0;
    for (size_t i = 0; i < rises->lines.count; i++) {
        const mp_rise rise = rises->lines.items[i];
        const uint64_t unused = rise.beyond_heap - MP_LOWER(rise.beyond_heap, rise.share);
        const uint64_t missed = MP_LOWER(unused, late_part(&rise));
        const uint64_t doubtful = i + 1 == rises->lines.count ? unused - missed : 0;
        if (missed || doubtful)
            rises->lines.items[kept++] = (mp_rise){.line = rise.line,
                                                   .beyond_heap = missed,
                                                   .within_heap = doubtful,
                                                   .mappings = rise.mappings};
    }
    rises->lines.count = kept;
}
