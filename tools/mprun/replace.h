/* What -f does. It checks before the program starts, and removes only once the new run has begun.
 * `path` is the name of a run's first file. */
#ifndef MP_MPRUN_REPLACE_H
#define MP_MPRUN_REPLACE_H

#include <stdbool.h>
#include <stdint.h>

/* Whether all that has this name, or is its tail, can be removed. If not, it has said why. */
bool replace_check(const char *path);

/* Removes the capture, and those that its run wrote beside it, with their tails. `own_origin` is
 * that of the new run, whose files stay. */
void replace_earlier_run(const char *path, uint64_t own_origin);

#endif
