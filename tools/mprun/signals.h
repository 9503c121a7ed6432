/* Makes mprun transparent to signals: the program gets each once, and mprun stops and ends as the
 * program does. Once the program has ended, no signal changes how mprun ends: SIGINT, SIGTERM,
 * SIGHUP and SIGQUIT interrupt what it is doing, and the others that would kill it are dropped. */
#ifndef MP_MPRUN_SIGNALS_H
#define MP_MPRUN_SIGNALS_H

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

/* Holds signals back, and returns a descriptor that is readable while there are some, or -1. */
int signals_begin(void);

/* Gives the program's process the signal handling that mprun started with. */
void signals_restore(void);

/* Call once its process exists, and before the program runs. */
void signals_relay_to(pid_t program);

/* Or this, if there is no program: every signal is then mprun's own. */
void signals_take_all_as_own(void);

/* Passes on what has arrived, or takes it for mprun's own if the program has ended. */
void signals_relay(void);

/* The same, and reaps children. True when the program is among them, with what wait4 gave. */
bool signals_handle(int *status, struct rusage *usage);

/* Whether an interruption has been taken and not forgotten. */
bool signals_interrupted(void);
void signals_forget_interruption(void);

/* From now on this process takes no signal. */
void signals_ignore(void);

/* For work that can be dropped at any point: from now on an interruption ends this process at once,
 * as signals_end_like does. `words` is a line for standard error, or NULL. */
void signals_exit_if_interrupted(int status, const char *words);

/* Returns the exit code, unless the program died of a signal: then so does this process. */
int signals_end_like(int status);

#endif
