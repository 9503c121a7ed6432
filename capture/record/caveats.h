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
    MP_CAVEAT_SAVED_POINTERS,
    MP_CAVEAT_NO_MORE_FILES,
    MP_CAVEATS
} mp_caveat;

/* The next event publishes it. It holds for later streams too, and for those of forked children.
 * It takes no lock. */
void mp_caveats_raise(mp_caveat caveat);

/* Whether any has been raised. */
bool mp_caveats_any(void);

/* For a caller that may take no lock, such as a child of vfork: leaves a note of a process that is
 * not recorded, for the next event to publish. One that is waiting stands for any later ones. False
 * if there is no stream to take it. */
bool mp_caveats_leave_note(const char *text);

/* A note that is waiting, or half written, is the parent's. */
void mp_caveats_after_fork(void);

/* For a new stream. */
void mp_caveats_reset(void);

/* Notes those that the stream does not have yet. */
void mp_caveats_publish(mp_lane *lane);

/* The same for one caveat that holds for this stream alone. */
void mp_caveats_publish_one(mp_lane *lane, mp_caveat caveat);

#endif
