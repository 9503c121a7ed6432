/* Gives the marker its roots: registers, and all memory that is not known to be something else.
 *
 * So memory that no hook saw is a root too, such as the loader's, Python's arenas or Go's heap.
 * What is left out are the profiler's own memory, the allocator's, and dead parts of stacks. */
#ifndef MP_KEEPER_SEARCH_ROOTS_H
#define MP_KEEPER_SEARCH_ROOTS_H

#include "lib/keeper/search/live.h"
#include "lib/keeper/search/stacks.h"

typedef struct {
    mp_address_space *space;
    const mp_search_facts *facts;
    const mp_thread_list *threads;
    const mp_search_ranges *own, *dead_stacks;
    mp_live_set *live; /* which may turn out to be incomplete */
} mp_root_sources;

/* False if there is no memory. */
bool mp_roots_mark(const mp_root_sources *sources, mp_marker *marker);

#endif
