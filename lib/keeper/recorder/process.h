/* The recorder, as the keeper starts it and waits for it. */
#ifndef MP_KEEPER_RECORDER_PROCESS_H
#define MP_KEEPER_RECORDER_PROCESS_H

#include "lib/keeper/outcome.h"
#include "lib/keeper/recorder/brake.h"
#include "lib/session/run.h"
#include "lib/session/settings.h"

typedef struct {
    int input;       /* its end of the pipe, until it is started */
    int answer;      /* where its result comes, from then on; else -1 */
    int error;       /* why it could not be started */
    mp_brake *brake; /* shared with it */
    char path[PATH_MAX];
} mp_recorder_process;

/* Gives the descriptor to stream the run to, or -1 with errno. */
int mp_recorder_prepare(mp_recorder_process *recorder);

/* Creates the file and starts the process, unless that has been tried. After a failure, writing to
 * the stream fails too. */
void mp_recorder_start(mp_recorder_process *recorder, const mp_run *run, const char *pinned,
                       const mp_settings *settings);

/* Call it once the stream is closed. False if there is no file; `write_errno` is set either way. */
bool mp_recorder_finish(mp_recorder_process *recorder, mp_outcome *file);

#endif
