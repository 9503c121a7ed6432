/* Follows what glibc's threads keep in their caches: the first few small blocks of each size that a
 * thread frees. To its arena such a block is in use, so the arena's top ends above it. */
#ifndef MP_HEAP_RESIDENT_THREAD_CACHES_H
#define MP_HEAP_RESIDENT_THREAD_CACHES_H

#include "lib/base/map.h"
#include "lib/base/vector.h"

#include <mp/format.h>

typedef struct mp_thread_cache mp_thread_cache;

/* Zeroed at first. */
typedef struct {
    mp_map threads, heaps;               /* indexes of the two lists */
    MP_VECTOR(mp_thread_cache *) caches; /* NULL for a thread that has ended */
    MP_VECTOR(uint8_t *) bins;           /* for each heap, 1 + the bin of the block at each place */
    mp_map highest;                      /* for each heap, the offset of its highest cached block */
    bool failed;                         /* there was no memory */
} mp_thread_caches;

/* Takes an `alloc` in a thread arena's heap, any `free`, or a `thread` event. True if a block came
 * out of the cache. */
bool mp_thread_caches_take(mp_thread_caches *all, size_t process, const mp_event *event);

/* Call it after the last event. It keeps only what mp_thread_caches_highest needs. */
void mp_thread_caches_end(mp_thread_caches *all);

/* The highest cached block of the heap that starts at an address, or that start if it has none. */
uint64_t mp_thread_caches_highest(const mp_thread_caches *all, size_t process, uint64_t heap);

void mp_thread_caches_free(mp_thread_caches *all);

#endif
