/* Opens and closes this process's stream: its files, its tail and its header. Every call needs the
 * session lock; opening and discarding need all lanes too. */
#ifndef MP_CAPTURE_STREAM_H
#define MP_CAPTURE_STREAM_H

#include "capture/record/lanes.h"
#include <mp/format.h>

/* If this process was being recorded before its exec, ends that stream, and keeps the file for
 * mp_stream_open. True if so. */
bool mp_stream_adopt(void);

/* Returns 0 or an errno. Unless `lost_since` is 0, the stream begins at that time on
 * CLOCK_MONOTONIC, with a gap up to now. */
int mp_stream_open(uint64_t lost_since);

/* Whether another capture would get anywhere, as far as can be told. It needs no lock. */
bool mp_stream_disk_has_space(void);

/* Ends the stream and seals the file. The tail stays mapped, for threads in mid-event. */
void mp_stream_close(mp_end_reason reason, uint32_t code);

/* Lets go of the previous stream's tail and file. */
void mp_stream_discard(void);

/* The same in a child, which has not inherited the tail. */
void mp_stream_after_fork(void);

/* Whether this process may create captures where its last one was. It needs no lock. */
bool mp_stream_may_create_files(void);

/* Whether this process, or the keeper for it, may create another capture. If not, that is noted.
 * It needs the lane in place of the lock. */
bool mp_stream_check_rights(mp_lane *lane);

/* Whether the tail can be found after an exec, by the keeper or by the next program. */
bool mp_stream_survives_exec(char *const *environment);

#endif
