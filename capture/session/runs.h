/* A process that is attached to goes from one run to another. It must be paused, and the thread
 * marked as busy. */
#ifndef MP_CAPTURE_RUNS_H
#define MP_CAPTURE_RUNS_H

#include "capture/session/startup.h"

/* As mp_capture_init, any number of times. The process stays paused. */
void mp_join_run(const mp_capture_config *config);

/* Ends the window if one is open, and lets go of its tail and its file. */
void mp_leave_run(void);

/* The same for a preloaded library, which then waits for its own run's windows again. */
void mp_return_to_first_run(void);

#endif
