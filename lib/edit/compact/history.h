/* Writes a draft as the start of a capture, with as much detail as is asked for. */
#ifndef MP_EDIT_COMPACT_HISTORY_H
#define MP_EDIT_COMPACT_HISTORY_H

#include "lib/edit/compact/draft.h"
#include "lib/edit/compact/rewriter.h"

typedef struct {
    size_t most_totals;
    bool rounds_ages;         /* to the plan's interval */
    uint64_t interval;        /* of thinning, in bytes, or 0 */
    uint64_t stated_interval; /* the highest that blocks of the run have had */
    size_t summed;            /* how many processes the sum stands for */
} mp_history_detail;

/* Streams that go on are left open, and take no event before the plan's end. Gives how many blocks
 * it wrote. */
size_t mp_history_write(const mp_draft *draft, const mp_history_detail *detail, mp_rewriter *to);

#endif
