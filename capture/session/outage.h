/* The time for which a rotating capture has no file that it can write to: the disk is full, say, or
 * the file was deleted. The mode is MP_MODE_READY meanwhile, so events keep trying to open the next
 * file, which then begins with a gap. All need the session lock, unless stated. */
#ifndef MP_CAPTURE_OUTAGE_H
#define MP_CAPTURE_OUTAGE_H

#include "lib/tail/drain.h"

/* Starts one, at the end of the stream that the drain has. */
void mp_outage_begin(const mp_drain *drain);

/* Starts one, or puts the next try off for longer. Also has the process counted as not recorded,
 * if nothing else tells of the loss; that is done once, also for a capture that does not rotate. */
void mp_outage_note_failure(int error);

/* When it began, on CLOCK_MONOTONIC. 0 if there is none. It needs no lock. */
uint64_t mp_outage_start(void);

/* True also if there is none. With `last_chance` it is never too soon. It needs no lock. */
bool mp_outage_try_is_due(bool last_chance);

/* A stream has opened. */
void mp_outage_end(void);

void mp_outage_after_fork(void);

#endif
