/* The keeper's state, which its files share. */
#ifndef MP_KEEPER_STATE_H
#define MP_KEEPER_STATE_H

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

enum {
    MOST_STARTERS = 32,
    MP_KEEPER_PERIOD_MS = 50,
    /* Most commands of a script are over by then, and have read their own gauges. */
    MP_FIRST_GAUGES_MS = 5
};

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
    uint64_t program_highest_rss; /* also of the programs before its exec, and of reaped children */
    uint64_t earlier_highest_rss; /* of the streams that are over, at most */
} mp_keeper;

#endif
