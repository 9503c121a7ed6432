/* Says beforehand what cannot be seen of the command, and why. */
#ifndef MP_MPRUN_EXAMINE_H
#define MP_MPRUN_EXAMINE_H

#include "libsession/run.h"

/* False if the command must run without the preload library. What its capture should note goes
 * into the run. */
bool examine_command(const char *command, mp_run *run);

#endif
