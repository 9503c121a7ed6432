/* Has a thread that ptrace has stopped take a snapshot, for a process in which none has asked. The
 * code that it runs is the preload library's (capture/record/snapshot.c). */
#ifndef MP_KEEPER_SEARCH_DETOUR_H
#define MP_KEEPER_SEARCH_DETOUR_H

#include "lib/keeper/search/space.h"
#include "lib/keeper/search/threads.h"

/* Both `searcher` and the result are pids as the process sees them, or 0. The thread is then
 * stopped as before, unless the deadline came first: in that case *has_run_on is set, and the
 * thread finds its own way back. */
uint32_t mp_detour_take_snapshot(mp_tracees *tracees, const mp_address_space *space,
                                 const mp_search_facts *facts, uint32_t searcher, uint64_t deadline,
                                 bool *has_run_on);

#endif
