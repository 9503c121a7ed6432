/* Says beforehand what cannot be seen of the command, and why. */
#ifndef MP_MPRUN_EXAMINE_H
#define MP_MPRUN_EXAMINE_H

#include <stdbool.h>

/* False if the command must run without the preload library. */
bool examine_command(const char *command);

#endif
