/* Follows the freed blocks that gperftools' tcmalloc keeps in its threads' lists and its central
 * transfer caches. They come to thousands of each size, and each keeps its whole span in RAM.
 *
 * Only counts decide what moves where, so a block that is mistaken for another does no lasting
 * harm. The limits are the defaults of version 2.10. */
#ifndef MP_HEAP_RESIDENT_TCMALLOC_CACHES_H
#define MP_HEAP_RESIDENT_TCMALLOC_CACHES_H

#include "lib/heap/resident/thread_caches.h"

typedef struct mp_tcmalloc_caches mp_tcmalloc_caches;

/* For one process. NULL if there is no memory. */
mp_tcmalloc_caches *mp_tcmalloc_caches_new(void);

/* Takes any event of the process. False if there is no memory. */
bool mp_tcmalloc_caches_take(mp_tcmalloc_caches *all, const mp_event *event);

/* Appends what is cached now. False if there is no memory. */
bool mp_tcmalloc_caches_list(const mp_tcmalloc_caches *all, size_t process, mp_cached_blocks *into);

void mp_tcmalloc_caches_free(mp_tcmalloc_caches *all);

#endif
