/* Finds the allocator's memory. Outside the live blocks that is no root: freed blocks are full of
 * stale pointers, and some allocators keep a pointer to every large block. */
#ifndef MP_KEEPER_SEARCH_ARENAS_H
#define MP_KEEPER_SEARCH_ARENAS_H

#include "lib/keeper/search/space.h"
#include "lib/session/search.h"

/* Leaves them sorted. False if there is no memory. */
bool mp_arenas_find(mp_search_ranges *arenas, mp_address_space *space,
                    const mp_search_facts *facts);

/* For where an unrecorded block could be anywhere in the arenas: adds only what is known to hold
 * none, which are glibc's free chunks. */
bool mp_arenas_add_free_parts(mp_search_ranges *unused, mp_address_space *space);

/* Whether a block is the empty object that tcmalloc drops at its start, which no program can help.
 */
bool mp_is_dropped_by_allocator(mp_address_space *space, uint64_t start, uint64_t size);

#endif
