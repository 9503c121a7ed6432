/* When this process records: from its first call to its exit, through forks and windows.
 * None of these may be called with a lane held, and all need the thread to be marked busy. */
#ifndef MP_CAPTURE_LIFECYCLE_H
#define MP_CAPTURE_LIFECYCLE_H

#include <stdbool.h>
#include <stdint.h>

/* Sets the process up if it is new or newly forked. */
void mp_lifecycle_prepare(void);

/* Also opens a stream if one is due. True if one is open. */
bool mp_lifecycle_advance(void);

/* Both are signal-safe. A window's stream opens at its first event. */
void mp_lifecycle_start_window(void);
void mp_lifecycle_stop_window(void);

/* Goes on in a new file. */
void mp_lifecycle_rotate(void);

/* When the stream that is open began, on CLOCK_MONOTONIC. */
uint64_t mp_lifecycle_stream_start(void);

/* Signal-safe. From then on no stream opens or rotates. */
void mp_lifecycle_exit(int status);

/* Between these no stream opens or rotates: the exec would kill the thread that is doing that, and
 * the next program would not know the stream for its own. */
void mp_lifecycle_before_exec(void);
void mp_lifecycle_exec_failed(void);

/* Ends the stream, for an exec that nothing could follow. A later event opens a new one. */
void mp_lifecycle_end_for_exec(void);

#endif
