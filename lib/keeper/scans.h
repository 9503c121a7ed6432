/* Decides whose resident pages the keeper scans next, so that all scans together keep to their
 * share of a core. A process that is waiting for a scan goes first, at the others' expense. */
#ifndef MP_KEEPER_SCANS_H
#define MP_KEEPER_SCANS_H

#include "lib/keeper/watch.h"

/* Zero at first. */
typedef struct {
    uint64_t next_affordable; /* when the work so far will have been within the share */
    uint64_t next_peak;       /* the same, for the scans of peaks */
    uint64_t next_refinement; /* the same, for scans that follow a fresh one */
    bool is_for_peak;         /* which share pays for the scan under way */
    bool under_way;           /* so step again without waiting */
} mp_scan_schedule;

/* Asks for a scan as the process itself would, and tells whether one is still to be answered. */
void mp_scans_ask(mp_watch *w);
bool mp_scans_are_owed(const mp_watch *w);

/* Does at most one slice. */
void mp_scans_step(mp_scan_schedule *schedule, mp_watch *const *watches, size_t count);

#endif
