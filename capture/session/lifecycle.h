/* When this process records: from its first call to its exit, through forks and windows.
 * None of these may be called with a lane held, and all need the thread to be marked busy. */
#ifndef MP_CAPTURE_LIFECYCLE_H
#define MP_CAPTURE_LIFECYCLE_H

#include "capture/record/lanes.h"
#include "capture/session/startup.h"

/* Starts a capture in this process. Nothing is recorded before it, and later calls do nothing. It
 * may run before the C library's constructor, and marks the thread as busy itself. */
void mp_capture_init(const mp_capture_config *config);

/* Sets the process up if it is newly forked. */
void mp_lifecycle_prepare(void);

/* For mp_lifecycle_take_lane. */
mp_lane *mp_lifecycle_find_lane(void);

/* Opens a stream if one is due, and takes a lane of it. NULL if nothing is being recorded. */
static inline mp_lane *mp_lifecycle_take_lane(void)
{
    mp_lane *lane = mp_lane_retake();
    return MP_LIKELY(lane) ? lane : mp_lifecycle_find_lane();
}

/* Does the timed work, and then stops the window or rotates the file if that is due. */
void mp_lifecycle_run_timer(void);

/* As mp_timer_take_readings, if a stream is open. */
void mp_lifecycle_take_readings(bool is_last);

/* Before the calling thread forbids itself the cycle counter. Stamps never use it again. */
void mp_lifecycle_leave_counter(void);

/* Both are signal-safe. A window's stream opens at its first event. */
void mp_lifecycle_start_window(void);
void mp_lifecycle_stop_window(void);

/* Starts one in a paused process, and opens its stream at once. Other threads pass the hooks by
 * until that is open, so they do not wait for the disk. */
void mp_lifecycle_open_window(void);

/* Stops it, and also waits for the results of a search, so that its file is complete. */
void mp_lifecycle_finish_window(void);

/* Whether the process has touched much memory though it has had no event, as in static data or in
 * its parent's pages. Signal-safe, and the thread need not be busy. */
bool mp_lifecycle_has_grown_silently(void);

/* Signal-safe. From then on no stream opens or rotates. */
void mp_lifecycle_exit(int status);

/* Between these no stream opens or rotates: the exec would kill the thread that is doing that, and
 * the next program would not know the stream for its own. */
void mp_lifecycle_before_exec(void);
void mp_lifecycle_exec_failed(void);

/* Ends the stream, for an exec that nothing could follow. A later event opens a new one. */
void mp_lifecycle_end_for_exec(void);

#endif
