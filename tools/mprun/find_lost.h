/* mprun --find-lost-in: has the keeper of a running process search it for lost blocks. */
#ifndef MP_MPRUN_FIND_LOST_H
#define MP_MPRUN_FIND_LOST_H

#include "tools/mprun/options.h"

/* Returns the exit code. */
int find_lost_in(const run_options *options);

#endif
