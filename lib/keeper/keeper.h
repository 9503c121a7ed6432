/* The keeper does, from outside, what would otherwise take a thread in each profiled process: it
 * drains tails, reads RSS, and finishes the files of processes that have ended. */
#ifndef MP_KEEPER_KEEPER_H
#define MP_KEEPER_KEEPER_H

#include "lib/base/vector.h"
#include "lib/keeper/callers.h"
#include "lib/keeper/following.h"
#include "lib/keeper/notes.h"
#include "lib/keeper/recorder/process.h"
#include "lib/keeper/roster.h"
#include "lib/keeper/samples.h"
#include "lib/keeper/scans.h"
#include "lib/keeper/searches.h"
#include "lib/session/run.h"
#include "lib/session/settings.h"

#include <poll.h>

/* A process between an exec and the start of the preload library. */
typedef struct {
    uint32_t pid;
    uint64_t until;
} mp_starting_process;

enum { MOST_STARTERS = 32 };

/* What the keeper needs from the program that runs it. */
typedef struct {
    void (*waiting)(void);     /* called a few times a second while a pipe's reader is slow */
    bool (*interrupted)(void); /* whether the user has asked for an end */
    /* Removes the run whose first file has this path. Files with `own_origin` must stay. */
    void (*remove_earlier_run)(const char *path, uint64_t own_origin);
} mp_keeper_hooks;

typedef struct {
    mp_run run;
    mp_keeper_hooks hooks;
    const mp_settings *settings;
    char pinned[PATH_MAX]; /* the template of file names, from mp_template_pin */
    bool replacing;        /* an earlier run's files are yet to be removed */
    mp_funnel *funnel;
    bool stream_failed;
    mp_recorder_process recorder; /* under --keep, where the funnel leads */

    MP_VECTOR(mp_watch *) watches;
    MP_VECTOR(mp_outcome) outcomes; /* of the streams that are over, in that order */
    mp_notes notes;
    mp_cgroups cgroups;
    mp_run_roster roster;

    mp_callers callers;
    int presence;
    MP_VECTOR(struct pollfd) polled;
    mp_drain_scratch *scratch;
    mp_scan_schedule scans;
    mp_sample_schedule samples;
    mp_searches searches;
    mp_following following;
    uint64_t next_death_poll;                    /* of the processes that have no pid_fd */
    uint64_t first_gauges;                       /* when the newest watch has them read */
    mp_starting_process starters[MOST_STARTERS]; /* the latest ones */
    size_t starters_seen;
    uint64_t start_ticks;    /* mprun's own, as /proc counts them */
    pid_t embedder;          /* the child that is appending symbols, if positive */
    size_t first_unembedded; /* the first outcome that no embedder has seen */
    bool program_ended;
    int program_status;
} mp_keeper;

/* Begins a run. mp_keeper_close must follow. */
void mp_keeper_init(mp_keeper *k, mp_keeper_hooks hooks);

/* Starts listening, and fills in the run. `stream_fd` is -1 unless the capture is streamed. */
bool mp_keeper_open(mp_keeper *k, const mp_settings *settings, int stream_fd);

/* Call once the program has inherited this process's limits and signal handlers. Raises the limits,
 * and installs the SIGBUS handler of untrusted.h. */
void mp_keeper_program_started(pid_t program);

/* Waits for something to do, for at most `most_ms`, and does it. It also wakes for `other_fd`,
 * which may be -1. The first process is finished only after mp_keeper_program_ended. */
void mp_keeper_step(mp_keeper *k, int other_fd, int most_ms);

/* Whether any search is under way, or waiting for its turn. */
bool mp_keeper_is_searching(const mp_keeper *k);

/* Has the earlier run of this name removed as soon as a process has loaded the preload library.
 * Call it before the program starts. */
void mp_keeper_will_replace(mp_keeper *k);

/* Removes that run now, or spares it, unless that is settled. */
void mp_keeper_settle_replacement(mp_keeper *k, bool removing);

void mp_keeper_program_ended(mp_keeper *k, int status);

/* True for the first process of a container, which nothing outlives. */
bool mp_keeper_is_init(void);

/* For such a one: kills the recorded processes, while it can still finish their files. */
void mp_keeper_kill_the_rest(mp_keeper *k);

/* Whether any process of the run is still alive. Only once the program has ended. */
bool mp_keeper_is_needed(mp_keeper *k);

/* A forked copy of this keeper goes on with its work. */
void mp_keeper_hand_over(mp_keeper *k);

/* No keeper can stay, because of `error`. Processes with files are left to finish them, and the
 * streams of the others end with that error. */
void mp_keeper_give_up(mp_keeper *k, int error);

/* Lets go of the processes, leaving their files as they are, and waits until the closed ones are no
 * longer being written. The outcomes stay. */
void mp_keeper_let_go(mp_keeper *k);

/* These finish the output, after mp_keeper_let_go and in this order. */

/* For a streamed capture. Returns 0 or an errno, which is EINTR if its reader has stalled. */
int mp_keeper_seal_pipe(mp_keeper *k);
void mp_keeper_store_rosters(mp_keeper *k);

/* For a detached keeper, last of all. The files that mprun finished, the first `earlier_outcomes`,
 * say that the run goes on; this adds to one of them that it is over. */
void mp_keeper_store_end_of_run(mp_keeper *k, size_t earlier_outcomes);

/* Call for each outcome in turn. Returns what a check of the file's hashes found. */
mp_error mp_keeper_embed_symbols(mp_keeper *k, size_t index);

void mp_keeper_close(mp_keeper *k);

#endif
