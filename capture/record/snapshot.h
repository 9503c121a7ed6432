/* A forked copy of this process, in which a searcher reads while the process runs on.
 *
 * The program cannot tell. The copy is a grandchild whose parent has gone, so it is in no wait and
 * sends no SIGCHLD. It runs no fork handler, holds no descriptor, and ends with the searcher. */
#ifndef MP_CAPTURE_SNAPSHOT_H
#define MP_CAPTURE_SNAPSHOT_H

#include "lib/session/search.h"

/* Returns the copy's pid, or 0. `searcher` is 0 if this process cannot see it; the copy then lasts
 * a few seconds, unless it is stopped. Signals must be blocked. One thread at a time. */
uint32_t mp_snapshot_take(uint32_t searcher);

/* A process that adopts orphans is the copy's parent itself, and must call this now and then. */
void mp_snapshot_reap(void);

/* Tells where the detour is, on processors that have one. */
void mp_snapshot_locate_detour(mp_search_facts *facts);

#endif
