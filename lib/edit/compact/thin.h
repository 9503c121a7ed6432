/* Samples blocks by their bytes. */
#ifndef MP_EDIT_COMPACT_THIN_H
#define MP_EDIT_COMPACT_THIN_H

#include "lib/edit/compact/draft.h"

/* Copies the blocks that stand for at least `interval` bytes, and releases. Any other is copied
 * with a chance of its share of that, and then stands for that much. So every sum is unbiased. The
 * draws are not independent: what a site has at the end is off by less than the interval, and so is
 * the sum of all sites. False if there is no memory. */
bool mp_thin(const mp_draft_blocks *blocks, uint64_t interval, uint64_t seed,
             mp_draft_blocks *kept);

#endif
