/* Stops the other threads of a process that is exiting, where ptrace may not.
 *
 * It takes the signal by which glibc makes all threads change their user, since no program can
 * block that one. A thread whose system call it makes fail is kept in the handler until the process
 * ends, so that the call only seems to take longer. The others are kept for as long as an exit
 * takes, since what they use may have been destroyed. */
#ifndef MP_CAPTURE_HALT_H
#define MP_CAPTURE_HALT_H

#include "lib/session/search.h"

/* Sets facts->halted if all have stopped. mp_halt_end must follow either way. Only once. */
void mp_halt_threads(mp_search_facts *facts);

void mp_halt_end(void);

#endif
