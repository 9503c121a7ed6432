/* Finishes the captures of a run's dead processes and removes their tails, where no keeper does.
 * Safe inside malloc. */
#ifndef MP_SESSION_ORPHANS_H
#define MP_SESSION_ORPHANS_H

#include "lib/session/files.h"

typedef struct {
    uint64_t origin;  /* of the run */
    uint32_t pid;     /* a process whose end is known, or 0 */
    mp_ending ending; /* that end */
} mp_orphan_search;

/* Looks for this user's tails beside the one in `own`, of captures beside its capture. Any number
 * of processes may do so at once. */
void mp_finish_orphans(const mp_files *own, const mp_orphan_search *search);

#endif
