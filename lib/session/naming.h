/* The names of a run's files. Nothing here allocates; false means that a name is too long. */
#ifndef MP_SESSION_NAMING_H
#define MP_SESSION_NAMING_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t origin;
    uint32_t pid, rank_plus_one;
} mp_name_facts;

bool mp_template_valid(const char *pattern);

/* Settles, in a run's first process, what later ones could not know: the directory, %e, and the
 * default name if `pattern` is NULL. */
bool mp_template_pin(char out[PATH_MAX], const char *pattern, const char *command, uint32_t pid);

/* For "worker.bin", attempts 0, 1 and 2 give worker.bin, worker.PID.bin and worker.PID-2.bin. */
bool mp_capture_name(char out[PATH_MAX], const char *pinned, const mp_name_facts *facts,
                     unsigned attempt);

/* Where the extension of a path starts, or its end if it has none. */
const char *mp_extension(const char *path);

/* The rank that the innermost launcher or scheduler gave, plus 1, or 0. */
uint32_t mp_rank_plus_one(char *const *environment);

#endif
