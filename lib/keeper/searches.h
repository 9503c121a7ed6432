/* The keeper's part in searches for lost blocks: it starts a searcher for each process that is to
 * have one, and puts what that reports into the process's stream. */
#ifndef MP_KEEPER_SEARCHES_H
#define MP_KEEPER_SEARCHES_H

#include "lib/keeper/following.h"
#include "lib/keeper/search/job.h"
#include "lib/keeper/stream_tree.h"
#include "lib/session/run.h"
#include "lib/session/settings.h"

/* A search that is waiting for its turn, or under way. */
typedef struct {
    mp_watch *watch;
    mp_search_occasion occasion;
    uint64_t max_pause;
    bool has_asker; /* the process itself began it */
    bool forced;
    bool is_urgent; /* the process is exiting, and its other threads should stop at once */
    bool is_early;  /* so the searcher was started before its turn, for which it waits */
    bool is_followed, may_replay; /* see `requests` and `may_replay` in mp_search_job */
    bool has_begun, is_done;
    int caller;     /* who asked for it from outside, and awaits the answer; or -1 */
    pid_t searcher; /* 0 until it starts */
    int socket;     /* to the searcher, to be polled; or -1 */
    uint64_t start;
} mp_search_task;

/* Zero at first, but for the first five. */
typedef struct {
    const mp_settings *settings;
    const mp_run *run;
    const char *pinned;    /* the template of the run's file names */
    const char *kept_path; /* of the one file of --keep; empty without that */
    mp_following *following;
    mp_stream_tree streams;
    MP_VECTOR(mp_search_task) tasks;
    MP_VECTOR(pid_t) unreaped;
    uint64_t spent_until; /* the share of time that searches have unasked is used up until then */
} mp_searches;

/* For each new watch, and before it is freed. */
void mp_searches_add_watch(mp_searches *all, mp_watch *w);
void mp_searches_remove_watch(mp_searches *all, mp_watch *w);

/* For a stream that its process has left. True if that was a window whose results are yet to come,
 * and which they will end. Otherwise its searches are given up, and it says so. */
bool mp_searches_hold_open(mp_searches *all, mp_watch *w);

/* Has a running process searched. A `max_pause` of 0 is the run's. Takes over `caller`. */
void mp_searches_request(mp_searches *all, mp_watch *w, mp_search_occasion occasion,
                         uint64_t max_pause, int caller);

/* For MP_MESSAGE_SEARCH, which needs no password. An inode of 0 stands for the oldest process. */
void mp_searches_hear_caller(mp_searches *all, const mp_peer *caller, uint64_t tail_inode,
                             uint32_t max_pause_us);

/* Does whatever is due. Call it before the watches' own steps. */
void mp_searches_step(mp_searches *all, mp_watch *const *watches, size_t count);

/* Searchers that are at work go on, for a forked keeper to hear. */
void mp_searches_free(mp_searches *all);

/* Whether a search is likely to stop a process that runs on for no longer than this. */
bool mp_searches_would_fit(const mp_watch *w, uint64_t nanoseconds);

#endif
