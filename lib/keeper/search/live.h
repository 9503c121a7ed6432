/* What a process held when its search began, from the follower or a replay of its capture. */
#ifndef MP_KEEPER_SEARCH_LIVE_H
#define MP_KEEPER_SEARCH_LIVE_H

#include "lib/keeper/search/job.h"
#include "lib/keeper/search/marker.h"
#include "lib/keeper/search/ranges.h"

typedef struct {
    uint64_t not_before; /* from mp_live_set_await_own_time */
    bool python;
    bool trust_inherited; /* they count as reachable */

    mp_search_ranges mappings; /* that the program made itself */
    mp_search_ranges sampled;  /* pages with a block that stands for others too */
    bool incomplete;           /* the allocator may have any number of unrecorded blocks */
    uint64_t cost;             /* the processor time that the follower spent on it */
} mp_live_set;

/* Call before the process is stopped. The file of --keep drops old searches, so this one is known
 * there by its time, which must be well apart from theirs. */
void mp_live_set_await_own_time(mp_live_set *live, const mp_search_job *job);

/* Gives the marker its blocks, and fills in the second part. Returns 0 or an MP_SKIPPED_*. */
unsigned mp_live_set_learn(mp_live_set *live, const mp_search_job *job, mp_marker *marker);

void mp_live_set_free(mp_live_set *live);

#endif
