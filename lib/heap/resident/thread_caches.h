/* Follows what glibc's threads keep in their caches: the first few small blocks of each size that a
 * thread frees. To its arena such a block is in use, so it pins its page, and the arena's top ends
 * above it. Blocks that glibc moves into a cache by itself are missed. */
#ifndef MP_HEAP_RESIDENT_THREAD_CACHES_H
#define MP_HEAP_RESIDENT_THREAD_CACHES_H

#include "lib/base/map.h"
#include "lib/base/vector.h"

#include <mp/format.h>

typedef struct mp_thread_cache mp_thread_cache;

typedef struct {
    size_t process;
    uint64_t address, size;
} mp_cached_block;

typedef MP_VECTOR(mp_cached_block) mp_cached_blocks;

/* By process, and then by address. */
void mp_cached_blocks_sort(mp_cached_blocks *blocks);

/* A process's first block at or above an address, and its last one below. Each may be NULL. */
const mp_cached_block *mp_cached_blocks_first(const mp_cached_blocks *all, size_t process,
                                              uint64_t address);
const mp_cached_block *mp_cached_blocks_last(const mp_cached_blocks *all, size_t process,
                                             uint64_t address);

/* Zeroed at first. */
typedef struct {
    mp_map threads, heaps;               /* indexes of the two lists */
    MP_VECTOR(mp_thread_cache *) caches; /* NULL for a thread that has ended */
    MP_VECTOR(uint8_t *) bins;           /* for each heap, 1 + the bin of the block at each place */
    mp_cached_blocks blocks;             /* at the end, sorted */
    bool failed;                         /* there was no memory */
} mp_thread_caches;

/* Takes an `alloc` in one of glibc's heaps, any `free`, or a `thread` event. True if a block came
 * out of the cache. */
bool mp_thread_caches_take(mp_thread_caches *all, size_t process, const mp_event *event);

/* Call it after the last event. It keeps only `blocks`. */
void mp_thread_caches_end(mp_thread_caches *all);

void mp_thread_caches_free(mp_thread_caches *all);

#endif
