/* The keeper drains a busy process's tail for it, a full record at a time, on another core.
 *
 * The process does not call: it counts the blocks that it fills, and the keeper comes when a record
 * should be ready. Nor does it wait: if the keeper is late, it drains for itself. */
#ifndef MP_KEEPER_RELIEF_H
#define MP_KEEPER_RELIEF_H

#include "lib/tail/drain.h"

/* Starts zeroed. Times are on CLOCK_MONOTONIC. */
typedef struct {
    uint64_t counted_at, filled;          /* the latest count of the process's blocks */
    uint64_t due;                         /* when to come next, or 0 if the process is not busy */
    uint64_t due_count;                   /* or at this count, if the process gets there sooner */
    uint64_t suspended_until, suspension; /* after work in vain, as when no core is free */
} mp_relief;

/* Drains if a record is ready, and plans the next visit. True if it drained. All of the tail is
 * mapped. */
bool mp_relief_step(mp_relief *relief, mp_drain *drain, uint64_t now);

/* How long the keeper may wait before the next step, up to `most_ms`. */
int mp_relief_wait(const mp_relief *relief, int most_ms);

#endif
