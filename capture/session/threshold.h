/* --start-above: a process waits as under a delay, which is prolonged for as long as it is small.
 */
#ifndef MP_CAPTURE_SESSION_THRESHOLD_H
#define MP_CAPTURE_SESSION_THRESHOLD_H

/* Opens the window if RSS has passed the setting, which it then clears; else sets the time of the
 * next look. Needs the session lock. */
void mp_threshold_check(void);

#endif
