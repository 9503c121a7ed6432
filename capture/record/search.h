/* The host's part in a search for lost blocks: it asks the keeper, and holds still meanwhile. All
 * of it is signal-safe, and makes no unusual system call unless the searcher asks for one. */
#ifndef MP_CAPTURE_SEARCH_H
#define MP_CAPTURE_SEARCH_H

#include "capture/record/lanes.h"

/* Set from before a realloc until its result is published. */
extern MP_HIDDEN _Thread_local volatile bool mp_is_resizing;

/* Where the thread has come from, which tells what part of its stack is the program's. */
typedef enum {
    MP_FROM_EVENT = -1, /* a hook or a signal handler, whose frames may hold the only pointer */
    MP_FROM_CALL,       /* a function of ours that the program has called */
    MP_FROM_EXIT = 2    /* up to so many frames of the C library's lie between */
} mp_search_origin;

/* For a new stream, before the keeper hears of it. */
void mp_search_prepare(mp_tail *tail);

/* Whom the program itself has allowed to trace it, to be restored after a search. */
void mp_search_note_tracer(unsigned long tracer);

/* The program's last search, if it is wanted and worth its cost; else an event that says why not.
 * It returns once the results are in. Later calls do nothing. */
void mp_search_finally(mp_lane *lane, mp_search_origin origin);

/* These three return once the process's memory has been copied or read, before the results are in.
 * The first two search only if the user has asked for every search. */
void mp_search_at_mark(mp_lane *lane);
void mp_search_at_window_end(mp_lane *lane, mp_search_origin origin);

/* For the timer: a searcher that may not trace the process needs one of its threads to help. */
void mp_search_help_if_needed(mp_lane *lane);

/* These two need a lane or the session lock. */

/* Whether the keeper has yet to put results into the stream, which so should stay open. */
bool mp_search_is_pending(void);

void mp_search_await_results(void);

#endif
