/* The work that is due at a time rather than at an event. The host has no thread of ours, so it
 * rides on the next event; what the keeper does from outside is left to it. */
#ifndef MP_CAPTURE_TIMER_H
#define MP_CAPTURE_TIMER_H

#include "capture/record/lanes.h"

/* For a new stream. */
void mp_timer_reset(void);

/* Tells the tail of the events that were dropped. Needs a lane, or the session lock and an open
 * stream. */
void mp_timer_pass_on_dropped(void);

/* What the caller is to do, once it has released its lane. */
typedef enum { MP_TIMER_GO_ON, MP_TIMER_STOP, MP_TIMER_ROTATE } mp_timer_verdict;

/* Call when an event's stamp has reached mp_host.timer_stamp. */
mp_timer_verdict mp_timer_fire(mp_lane *lane);

/* Reads the gauges and scans resident pages now: for a mark, or for the last time in a stream. */
void mp_timer_take_readings(mp_lane *lane, bool is_last);

bool mp_timer_rotation_due(void);

/* Records a new title now, and not only when the timer next fires. */
void mp_timer_check_title(mp_lane *lane);

#endif
