#include "lib/report/views/slice_scans.h"

/* In units of one block. The most is about 2 s, 130 MB of pictures, or 260,000 steps. */
enum { MOST_COST = 1 << 23, EXTENT_COST = 2, STACK_COST = 32 };

/* Any process may have inherited any block. */
static uint64_t cost_of(const mp_survey *survey, uint64_t blocks, size_t stacks)
{
    uint64_t cost = (uint64_t)stacks * STACK_COST + (uint64_t)survey->process_count * STACK_COST;
    for (size_t i = 0; i < survey->process_count && cost <= MOST_COST; i++) {
        const mp_snapshot *snapshot = mp_survey_snapshot(survey, i);
        if (snapshot)
            cost += MP_LOWER(blocks, MOST_COST) +
                    EXTENT_COST * (snapshot->picture.regions.count + snapshot->picture.pages.count);
    }
    return cost;
}

static void drop(mp_slice_scans *kept, unsigned slice)
{
    mp_survey_free(&kept->scans[slice]);
    kept->costs[slice] = 0;
}

/* Leaves the highest scan of each group of slices, and gives what they cost. */
static uint64_t thin_out(mp_slice_scans *kept)
{
    uint64_t cost = 0;
    for (unsigned slice = 1, best = 0; slice < MP_MOST_SLICES; slice++) {
        if (slice >> kept->halvings != best >> kept->halvings) {
            best = slice;
        } else if (kept->scans[slice].level > kept->scans[best].level) {
            drop(kept, best);
            best = slice;
        } else {
            drop(kept, slice);
        }
    }
    for (unsigned slice = 0; slice < MP_MOST_SLICES; slice++)
        cost += kept->costs[slice];
    return cost;
}

bool mp_slice_scans_offer(mp_slice_scans *kept, unsigned slice, const mp_survey *survey,
                          uint64_t blocks, size_t stacks)
{
    uint64_t cost = cost_of(survey, blocks, stacks);
    if (!survey->level || cost > MOST_COST)
        return true;
    if (!mp_survey_copy_moment(survey, &kept->scans[slice]))
        return false;
    kept->costs[slice] = cost;
    while (thin_out(kept) > MOST_COST)
        kept->halvings++;
    return true;
}

void mp_slice_scans_free(mp_slice_scans *kept)
{
    for (unsigned slice = 0; slice < MP_MOST_SLICES; slice++)
        drop(kept, slice);
}
