/* Keeps the highest scan of each slice of time, as far as that is affordable.
 *
 * Accounting for a scan costs time for every live block, and room on the page for every stack. When
 * the sum grows too large, twice as many slices share one scan, their highest. */
#ifndef MP_REPORT_VIEWS_SLICE_SCANS_H
#define MP_REPORT_VIEWS_SLICE_SCANS_H

#include "lib/heap/resident/survey.h"
#include "lib/report/history.h"

/* Zeroed at first. */
typedef struct {
    mp_survey scans[MP_MOST_SLICES]; /* the level of one that is not kept is 0 */
    uint64_t costs[MP_MOST_SLICES];
    unsigned halvings;
} mp_slice_scans;

/* Offers a survey's moment at the end of a slice, with how many blocks and stacks there are. False
 * if there is no memory. */
bool mp_slice_scans_offer(mp_slice_scans *kept, unsigned slice, const mp_survey *survey,
                          uint64_t blocks, size_t stacks);
void mp_slice_scans_free(mp_slice_scans *kept);

#endif
