/* Turns the state of a replay back into events, from which another replay gets the same state. */
#ifndef MP_HEAP_REPLAY_HOLDINGS_H
#define MP_HEAP_REPLAY_HOLDINGS_H

#include "lib/heap/replay/replay.h"

/* Whether a process has been forked or begun, and it or a descendant has not ended. */
bool mp_holdings_needed(const mp_replay *replay, size_t process);

/* The process that it was forked from, or SIZE_MAX. */
size_t mp_holdings_parent(const mp_replay *replay, size_t process);

/* Gives the `held`, `held-map`, `free`, `unmap` and `fork` events that rebuild a needed process,
 * once its parent is rebuilt. Each has the time `time`. The value of a `fork` is the child's index,
 * and the site is 0 except in the first two. Nothing is held that is not live. */
mp_status mp_holdings_rebuild(mp_replay *replay, size_t process, uint64_t time,
                              mp_held_visitor *visit, void *context);

#endif
