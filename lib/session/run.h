/* What all the processes of one run share. It travels in the variable MP_RUN, which is private to
 * mprun and the preload library. Nothing here allocates. */
#ifndef MP_SESSION_RUN_H
#define MP_SESSION_RUN_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define MP_RUN_VARIABLE "MP_RUN"

typedef struct {
    uint64_t origin, monotonic_origin;
    uint64_t monotonic_offset; /* of the time namespace that the run began in, modulo 2^64 */
    uint64_t boot, first_pid;
    uint64_t umask, group; /* as they were when the run began */

    /* All 0 without a keeper. */
    uint64_t keeper_pid, keeper_proc_id;
    uint64_t presence_fd; /* in the keeper: the file of presence.h */
    uint64_t address, password;
    uint64_t streamed;           /* the keeper writes all processes to one pipe */
    uint64_t attached;           /* by mprun -p: nothing is recorded once the keeper is gone */
    uint64_t keeper_makes_files; /* this process has other rights, or sees other directories */
} mp_run;

/* Each field has up to 20 digits, and a colon or the final 0. */
enum { MP_RUN_TEXT_MAX = sizeof(mp_run) / sizeof(uint64_t) * 21 };

/* A run that begins now, with no keeper. */
mp_run mp_run_new(void);

void mp_run_format(const mp_run *run, char out[MP_RUN_TEXT_MAX]);
bool mp_run_parse(mp_run *run, const char *text);

/* The mode in which to create a capture, whatever this process has made of its umask and group. */
mode_t mp_run_file_mode(const mp_run *run);

/* Never 0. */
uint64_t mp_random_id(void);

/* Looks in `environment` itself, since shells define a getenv of their own. */
const char *mp_find_variable(char *const *environment, const char *name);

#endif
