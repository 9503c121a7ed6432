/* The work that is due at a time rather than at an event. The host has no thread of ours, so it
 * rides on the next event; what the keeper does from outside is left to it. */
#ifndef MP_CAPTURE_TIMER_H
#define MP_CAPTURE_TIMER_H

#include <stdbool.h>
#include <stdint.h>

/* For a new stream. */
void mp_timer_reset(void);

/* Needs no lane, so a signal handler may call it in mid-event, when the tail may be changing. */
void mp_timer_count_dropped(void);

/* Tells the tail of those. Needs a lane, or the session lock and an open stream. */
void mp_timer_pass_on_dropped(void);

/* The rest need the thread to be marked busy, and to hold no lane. */

/* Call when an event's stamp has reached mp_host.timer_stamp. */
void mp_timer_fire(void);

/* Takes the readings that would be too late once the stream or the process has ended. */
void mp_timer_last_look(void);

/* The same for a mark, but with less patience when marks come thick and fast. */
void mp_timer_look(void);

bool mp_timer_rotation_due(void);

#endif
