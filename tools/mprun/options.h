/* mprun's command line. Settings go into the environment, where the preload library reads them. */
#ifndef MP_MPRUN_OPTIONS_H
#define MP_MPRUN_OPTIONS_H

#include "lib/session/settings.h"

/* As in env(1). */
enum { EXIT_MPRUN_FAILED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

typedef struct {
    mp_settings settings;
    char **command;
    int output_fd;         /* or -1 */
    uint32_t searched_pid; /* with no command, or else 0 */
    uint32_t attached_pid; /* the same */
    int volunteer_fd;      /* from mp_profiler.track, with -p; or else 0 */
    bool force, quiet, wait;
} run_options;

extern const char MPRUN_USAGE[];

/* Returns -1 if there is a command to run, else the exit code. */
int run_options_parse(run_options *options, int argc, char **argv);

#endif
