/* Finds a process's numbered files by reading their directory, so any of them may be missing.
 * Safe inside malloc. */
#ifndef MP_SESSION_NUMBERING_H
#define MP_SESSION_NUMBERING_H

#include "lib/session/naming.h"

/* The highest attempt of mp_capture_name, from 2 up and below `limit`, whose name has a tail beside
 * it. 0 if there is none. One thread at a time. */
unsigned mp_last_attempt_with_tail(const char *pinned, const mp_name_facts *facts, unsigned limit);

#endif
