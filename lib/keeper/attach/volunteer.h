/* A volunteer is a target that calls mp_capture_attach itself, as mp_profiler.track does, and so
 * needs no ptrace. It talks to the agent in packets on a socket, which is private to the two:
 *
 *   agent      mprun's pid and then each variable, all ending in a 0 byte
 *   volunteer  one byte, the mp_attach_result
 *   volunteer  any byte, when the window is to end
 *   agent      any byte, when the window has ended and the volunteer is to detach
 *
 * mprun holds the agent's end open until the files are finished. */
#ifndef MP_KEEPER_ATTACH_VOLUNTEER_H
#define MP_KEEPER_ATTACH_VOLUNTEER_H

#include "lib/keeper/attach/inject.h"

#include <sys/types.h>

/* In place of mp_inject. It does not wait for a volunteer to detach. */
void mp_volunteer_ask(mp_injection *injection, int fd, pid_t mprun);

#endif
