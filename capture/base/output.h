/* The host's side of the tail: hands out blocks and log space, and drains to make more. */
#ifndef MP_CAPTURE_OUTPUT_H
#define MP_CAPTURE_OUTPUT_H

#include "capture/base/host.h"
#include "lib/session/files.h"

/* These change only while all lanes are held. */
extern MP_HIDDEN mp_tail *mp_output_tail;
extern MP_HIDDEN mp_files mp_output_files;
extern MP_HIDDEN mp_drain mp_output_drain;

/* Prepares the drain for whatever tail it is given next. False if memory is short. */
bool mp_output_prepare(void);

/* Starts handing out the drain's tail. `watched`: the keeper has been told of it. */
void mp_output_use_tail(bool watched);

/* Whether a stream that has come to this state goes on in another file, after an outage. */
bool mp_outage_follows(const mp_drain_state *state);

/* Asks the keeper to attend to the tails now. False if there is no keeper to hear it. */
bool mp_wake_keeper(void);

/* Whether the process was attached to by an mprun that is no longer there. */
bool mp_run_is_abandoned(void);

/* The rest need a lane, or the session lock. */

/* Takes a full block, or NULL, and gives an empty one. It waits while the output is slow. If the
 * output is stuck, it counts one event as dropped and returns NULL. */
mp_block *mp_output_exchange_block(mp_block *full);

/* Needs the definitions lock too, unless the process has one thread. */
bool mp_output_define(uint8_t table, uint32_t id, const uint8_t *body, size_t size);

/* Whether the keeper has attended to the tail lately. */
bool mp_output_is_kept(void);

/* Learns what the keeper has done, and drains if a record's worth of events is waiting and the
 * calling thread has not just drained. */
void mp_output_catch_up(void);

/* When the calling thread last drained, in monotonic nanoseconds. */
uint64_t mp_output_drained_at(void);

/* Writes all that has been published. Returns at once if another thread is writing. */
void mp_output_drain_all(void);

/* Writes a new stream's first chunk. A process that never builds another is spared the memory for
 * that. */
void mp_output_write_first(void);

/* Writes everything and ends the stream, unless it has ended. True if the file is complete. */
bool mp_output_end(mp_end_reason reason, uint32_t code, bool seal);

/* How long the capture is, as far as this process has seen. */
uint64_t mp_output_length(void);

void mp_output_count_wait(uint64_t since);

#endif
