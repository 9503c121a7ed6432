/* Makes mprun transparent to signals: the program gets each once, and mprun stops and ends as the
 * program does. */
#ifndef MP_MPRUN_SIGNALS_H
#define MP_MPRUN_SIGNALS_H

#include <stdbool.h>
#include <sys/types.h>

/* Holds signals back, and returns a descriptor that is readable while there are some, or -1. */
int signals_begin(void);

/* Gives this process the signal handling that mprun started with. */
void signals_restore(void);

/* Call once the program runs. */
void signals_relay_to(pid_t program);

/* Passes on what has arrived, if the program runs. */
void signals_relay(void);

/* The same, and reaps children. True, with its wait status, once the program has ended. */
bool signals_handle(int *status);

/* Stops relaying. */
void signals_end(void);

/* Returns the exit code, unless the program died of a signal: then so does this process. */
int signals_end_like(int status);

#endif
