/* The keeper does, from outside, what would otherwise take a thread in each profiled process: it
 * drains tails, reads RSS, and finishes the files of processes that have ended. */
#ifndef MP_KEEPER_KEEPER_H
#define MP_KEEPER_KEEPER_H

#include "lib/base/vector.h"
#include "lib/keeper/callers.h"
#include "lib/keeper/notes.h"
#include "lib/keeper/roster.h"
#include "lib/keeper/scans.h"
#include "lib/session/run.h"
#include "lib/session/settings.h"

#include <poll.h>

/* A process between an exec and the start of the preload library. */
typedef struct {
    uint32_t pid;
    uint64_t until;
} starter;

enum { MOST_STARTERS = 32 };

typedef struct {
    mp_run run;
    const mp_settings *settings;
    char pinned[PATH_MAX];
    bool replacing; /* an earlier run's files are yet to be removed */
    funnel *funnel;
    bool stream_failed;

    MP_VECTOR(watch *) watches;
    MP_VECTOR(outcome) outcomes; /* of the streams that are over, in that order */
    notes notes;
    run_roster roster;

    callers callers;
    int presence;
    MP_VECTOR(struct pollfd) polled;
    mp_drain_scratch *scratch;
    scan_schedule scans;
    uint64_t next_roll_call;         /* of the processes that have no pid_fd */
    starter starters[MOST_STARTERS]; /* the latest ones */
    size_t starters_seen;
    uint64_t start_ticks; /* mprun's own, as /proc counts them */
    pid_t embedder;       /* the child that is appending symbols, if positive */
    size_t unoffered;     /* the first outcome that no embedder has seen */
    bool program_ended;
    int program_status;
} keeper;

/* Starts listening, and fills in the run. `stream_fd` is -1 unless the capture is streamed. */
bool keeper_open(keeper *k, const mp_settings *settings, int stream_fd);

/* Waits for something to do, for at most `most_ms`, and does it. It also wakes for `other_fd`,
 * which may be -1. The first process is finished only after keeper_program_ended. */
void keeper_step(keeper *k, int other_fd, int most_ms);

/* Has the earlier run of this name removed as soon as a process has loaded the preload library.
 * Call it before the program starts. */
void keeper_will_replace(keeper *k);

/* Removes that run now, or spares it, unless that is settled. */
void keeper_settle_replacement(keeper *k, bool removing);

void keeper_program_ended(keeper *k, int status);

/* True for the first process of a container, which nothing outlives. */
bool keeper_is_init(void);

/* For such a one: kills the recorded processes, while it can still finish their files. */
void keeper_kill_the_rest(keeper *k);

/* Whether any process of the run is still alive. Only once the program has ended. */
bool keeper_is_needed(keeper *k);

/* A forked copy of this keeper goes on with its work. */
void keeper_hand_over(keeper *k);

/* No keeper can stay, because of `error`. Processes with files are left to finish them, and the
 * streams of the others end with that error. */
void keeper_give_up(keeper *k, int error);

/* Lets go of the processes, leaving their files as they are, and waits until the closed ones are no
 * longer being written. The outcomes stay. */
void keeper_let_go(keeper *k);

void keeper_close(keeper *k);

#endif
