/* Samples blocks by their bytes. */
#ifndef MP_EDIT_COMPACT_THIN_H
#define MP_EDIT_COMPACT_THIN_H

#include "lib/edit/compact/draft.h"

/* Appends to `kept` the blocks that stand for at least `interval` bytes, and releases. Any other is
 * kept with a chance of its share of that, and then stands for that much. So every sum is unbiased.
 * The draws are not independent: what a site has at the end is off by less than the interval, and
 * so is the sum of all sites. False if there is no memory. */
bool mp_thin(const mp_draft_blocks *blocks, uint64_t interval, uint64_t seed,
             mp_draft_blocks *kept);

/* By size class. Starts zeroed. */
typedef struct {
    uint64_t blocks[MP_SIZE_CLASSES], bytes[MP_SIZE_CLASSES];
} mp_thin_census;

void mp_thin_count(mp_thin_census *census, const mp_draft_blocks *blocks);

/* About the least interval that leaves no more than so many blocks, or 0 if there are no more. */
uint64_t mp_thin_interval(const mp_thin_census *census, uint64_t most);

#endif
