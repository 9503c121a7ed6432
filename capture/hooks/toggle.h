/* The signal that starts and stops windows, if the user asked for one. The host goes on seeing,
 * and running, its own handler for it. */
#ifndef MP_CAPTURE_TOGGLE_H
#define MP_CAPTURE_TOGGLE_H

#include <stdbool.h>

void mp_toggle_install(void);

/* Whether there is such a signal, and the host believes that it is ignored. */
bool mp_toggle_is_ignored(void);

/* Around a call that starts a program. That would inherit "ignored", but gets the default action in
 * place of our handler. So the signal is really ignored in between, if the host believes so. The
 * second takes the first's result. Both are signal-safe, and leave errno alone. */
bool mp_toggle_step_aside(void);
void mp_toggle_step_back(bool stepped_aside);

#endif
