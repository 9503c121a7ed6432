/* Turns a draft's changes into `total` events, as coarse as they must be to stay few. */
#ifndef MP_EDIT_COMPACT_TOTALS_H
#define MP_EDIT_COMPACT_TOTALS_H

#include "lib/edit/compact/draft.h"

typedef struct {
    mp_amount amount;
    mp_draft_site site;
    uint32_t moment;
    uint8_t kind;
    bool falls;
} mp_drafted_total;

typedef MP_VECTOR(mp_drafted_total) mp_drafted_totals;

/* Gives about `most` of each kind, by stream and moment, and first those that fall. Peaks and leaks
 * are exact for each site unless `interval` is not 0, which is that of the thinning. False if there
 * is no memory. */
bool mp_totals_of_draft(const mp_draft *draft, size_t most, uint64_t interval,
                        mp_drafted_totals *totals);

mp_event mp_drafted_total_event(const mp_drafted_total *total);

#endif
