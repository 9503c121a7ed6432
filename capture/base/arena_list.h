/* The mappings of an allocator other than glibc's, which a search for lost blocks must tell from
 * the program's. It is a log, so it needs no lock. */
#ifndef MP_CAPTURE_ARENA_LIST_H
#define MP_CAPTURE_ARENA_LIST_H

#include "lib/session/search.h"

#include <stddef.h>

/* After the allocator has mapped a range. */
void mp_arena_list_add(const void *start, size_t size);

/* Before anyone unmaps or moves a range. */
void mp_arena_list_remove(const void *start, size_t size);

void mp_arena_list_locate(mp_search_facts *facts);

#endif
