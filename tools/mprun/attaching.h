/* mprun -p: records a process that is already running, and its descendants. */
#ifndef MP_MPRUN_ATTACHING_H
#define MP_MPRUN_ATTACHING_H

#include "lib/keeper/keeper.h"
#include "tools/mprun/options.h"

/* Returns the exit code. */
int attach_and_record(run_options *options, mp_keeper *k);

#endif
