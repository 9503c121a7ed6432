/* The follower is a child of the keeper that replays the run's files while they are written. So the
 * closing line is ready when the program ends, and a searcher need not replay them for itself.
 *
 * Nothing depends on it. It writes nothing, nobody waits for it while the program runs but a
 * searcher, and it ends at any doubt. Whoever wanted an answer then replays the files. */
#ifndef MP_KEEPER_FOLLOWER_H
#define MP_KEEPER_FOLLOWER_H

#include "lib/heap/totals.h"
#include "lib/session/settings.h"

#include <limits.h>
#include <stdatomic.h>

typedef enum {
    MP_FOLLOW_FILE,  /* `path` is one of the run's */
    MP_FOLLOW_UNTIL, /* the files hold every event before `time`, which is the highest at the end */
    MP_FOLLOW_REPORT /* they are finished, and the keeper awaits an mp_follower_report */
} mp_follower_order_kind;

/* A packet from the keeper, which ends with its path's zero. */
typedef struct {
    uint64_t kind, time;
    char path[PATH_MAX];
} mp_follower_order;

/* The coverage has no omissions. Those that the user has not been told of follow as strings. */
typedef struct {
    uint64_t files; /* the sum of the hashes of their paths */
    mp_totals totals;
    char omissions[MP_OMISSIONS_LISTED * PATH_MAX];
} mp_follower_report;

/* In memory that it shares with the keeper. */
typedef struct {
    _Atomic uint64_t events; /* that it has replayed; 0 if it cannot list what a process holds */
    _Atomic uint64_t spare;  /* of mprun's memory, the bytes that it leaves for a search's blocks */
} mp_follower_progress;

typedef struct {
    int orders;   /* a socket to the keeper */
    int requests; /* from searchers, as in search/listing.h */
    mp_follower_progress *progress;
    const mp_settings *settings;
} mp_follower_job;

_Noreturn void mp_follower_run(const mp_follower_job *job);

#endif
