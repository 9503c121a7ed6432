/* The words with which to name a run's files in a shell. */
#ifndef MP_MPRUN_PATTERNS_H
#define MP_MPRUN_PATTERNS_H

#include <stdint.h>

/* Patterns that match all files of the run with that origin and template, and no other file that is
 * there now. The caller frees the text. NULL if memory is short. */
char *patterns_for_run(const char *pinned, uint64_t origin);

#endif
