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

static uint64_t part_of(uint64_t bytes, uint64_t part, uint64_t whole)
{
    return part >= whole ? bytes : (uint64_t)((double)bytes * ((double)part / (double)whole));
}

uint64_t mp_rises_deal(mp_rises *rises, uint64_t bytes)
{
    uint64_t beyond = 0, within = 0, left = bytes;
    for (size_t i = 0; i < rises->lines.count; i++) {
        beyond += rises->lines.items[i].beyond_heap;
        within += rises->lines.items[i].within_heap;
    }
    /* A scan can be ahead of the readings, so rises may stand for somewhat more than their size. */
    uint64_t for_within = MP_LOWER(within, bytes - MP_LOWER(bytes, beyond));
    uint64_t for_beyond = MP_LOWER(bytes - for_within, 2 * beyond);
    for (size_t i = 0; i < rises->lines.count; i++) {
        mp_rise *rise = &rises->lines.items[i];
        uint64_t share = (beyond ? part_of(for_beyond, rise->beyond_heap, beyond) : 0) +
                         (within ? part_of(for_within, rise->within_heap, within) : 0);
        rise->share = rise->line.stack ? MP_LOWER(share, left) : 0;
        left -= rise->share;
    }
    return left;
}

/* A scan takes time, and misses the pages that come behind it. The next one finds them. */
void mp_rises_settle(mp_rises *rises)
{
    if (!rises->lines.count)
        return;
    mp_rise last = rises->lines.items[rises->lines.count - 1];
    uint64_t unused = last.beyond_heap - MP_LOWER(last.beyond_heap, last.share);
    rises->lines.items[0] = (mp_rise){last.line, 0, unused, last.mappings, 0};
    rises->lines.count = unused != 0;
}
