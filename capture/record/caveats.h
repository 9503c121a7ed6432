/* What this library is known to miss in this process. Each caveat is a note in every stream that it
 * bears on, since each may be read alone, and mprun repeats it. */
#ifndef MP_CAPTURE_CAVEATS_H
#define MP_CAPTURE_CAVEATS_H

#include "capture/record/lanes.h"

typedef enum {
    MP_CAVEAT_OWN_MALLOC,
    MP_CAVEAT_SANITIZER,
    MP_CAVEAT_NO_REDIRECTION,
    MP_CAVEAT_DEEP_BINDING,
    MP_CAVEAT_NAMESPACE,
    MP_CAVEAT_BY_HANDLE,
    MP_CAVEAT_PATCHED,
    MP_CAVEAT_NO_MORE_FILES,
    MP_CAVEATS
} mp_caveat;

/* For use outside mp_enter. It holds for later streams too, and for those of forked children. */
void mp_caveats_add(mp_caveat caveat);

/* For a caller that may take no lock, such as a child of vfork: leaves a note of a process that is
 * not recorded, for the next event to publish. One that is waiting stands for any later ones. False
 * if there is no stream to take it. */
bool mp_caveats_leave_note(const char *text);

/* For a new stream. */
void mp_caveats_reset(void);

/* Notes those that the stream does not have yet. */
void mp_caveats_publish(mp_lane *lane);

/* Whether a child or a later stream could get a file. If not, that is noted. */
bool mp_caveats_check_rights(mp_lane *lane);

#endif
