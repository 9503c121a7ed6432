/* The keeper's part in following: it starts a follower once a run has enough events, tells it of
 * the files and of how far they are complete, and fetches the totals. It never waits for the
 * follower while the program runs. */
#ifndef MP_KEEPER_FOLLOWING_H
#define MP_KEEPER_FOLLOWING_H

#include "lib/keeper/follower.h"
#include "lib/keeper/stream_tree.h"
#include "lib/session/run.h"

/* Zero at first. */
typedef struct {
    bool is_wanted; /* by the caller, who will ask for the totals */
    const mp_settings *settings;
    const mp_run *run;
    const mp_stream_tree *streams;

    pid_t follower; /* 0 if there is none; else the next three are its */
    int orders, requests;
    mp_follower_progress *progress;
    size_t streams_told;
    uint64_t until, events_told; /* as of the latest order */
    uint64_t next_step, events;  /* the latter of the whole run, at the latest step */
    uint64_t events_at_failure;
    unsigned failures;
    MP_VECTOR(pid_t) unreaped;
} mp_following;

/* Leaves `is_wanted` as it is. */
void mp_following_init(mp_following *f, const mp_settings *settings, const mp_run *run,
                       const mp_stream_tree *streams);

/* Does whatever is due. Call it after new watches are added, and before searches begin. */
void mp_following_step(mp_following *f, mp_watch *const *watches, size_t count);

/* How many events a listing would take a replay of, or UINT64_MAX if none is to be had. */
uint64_t mp_following_backlog(const mp_following *f);

/* Ends the follower if it leaves too little memory for a searcher that replays so many events. */
void mp_following_make_room(mp_following *f, uint64_t events);

/* No stream will have more events. Call it before the stream tree is freed. */
void mp_following_catch_up(mp_following *f);

/* Waits for the totals of these finished files. False if the follower does not have them. */
bool mp_following_totals(mp_following *f, const mp_outcome *files, size_t count, mp_totals *totals);

/* Ends the follower for good. */
void mp_following_end(mp_following *f);

#endif
