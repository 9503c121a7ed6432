/* The host's part in scans of resident pages: it asks the keeper for one where the moment matters,
 * and scans itself where there is no keeper, or one that may not look into it. */
#ifndef MP_CAPTURE_RESIDENT_H
#define MP_CAPTURE_RESIDENT_H

#include "capture/lanes.h"

/* For a new stream. The caller holds all lanes. */
void mp_resident_reset(void);

/* The rest need a lane. */

void mp_resident_note_fork(void);

/* Does at most one slice. */
void mp_resident_tend(mp_lane *lane, uint64_t now);

/* Has a whole scan done, and waits for it for a bounded time. */
void mp_resident_look(mp_lane *lane, bool is_last);

#endif
