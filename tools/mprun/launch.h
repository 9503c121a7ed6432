/* Starts the program with the preload library, and the relay of signals to it. */
#ifndef MP_MPRUN_LAUNCH_H
#define MP_MPRUN_LAUNCH_H

#include "lib/session/run.h"
#include "tools/mprun/options.h"

#include <limits.h>
#include <sys/types.h>

/* Returns the program's pid. Otherwise it has said why not, and returns -1 with the exit code in
 * *status. Sets the run's first pid, and `pinned` to the template of its files. */
pid_t launch(const run_options *options, mp_run *run, char pinned[PATH_MAX], int *status);

/* The preload library, in an installed prefix or in the build tree. The caller frees it. If there
 * is none, it says so. */
char *launch_find_library(void);

#endif
