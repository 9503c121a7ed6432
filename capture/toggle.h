/* The signal that starts and stops windows, if the user asked for one. The host goes on seeing,
 * and running, its own handler for it. */
#ifndef MP_CAPTURE_TOGGLE_H
#define MP_CAPTURE_TOGGLE_H

void mp_toggle_install(void);

#endif
