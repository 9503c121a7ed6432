/* Works out which allocator each resident page of a moment belongs to, from the blocks that ever
 * lay there. It needs only addresses and sizes, so it holds for any capture, and for a process with
 * several allocators.
 *
 * Addresses are cut into zones of 64 MiB, as glibc cuts the heaps of its thread arenas. A zone's
 * allocator is the one whose size classes best predict the distances between its blocks. Python's
 * arenas lie among other mappings, so a zone also knows, in grains, where they are. Processes that
 * forks connect share their zones. */
#ifndef MP_HEAP_RESIDENT_ZONES_H
#define MP_HEAP_RESIDENT_ZONES_H

#include "lib/heap/resident/classes.h"
#include "lib/heap/resident/survey.h"
#include "lib/heap/resident/thread_caches.h"

enum { MP_ZONE_SIZE = MP_THREAD_HEAP_SIZE, MP_GRAIN_SIZE = 256 << 10 };
enum { MP_GRAINS = MP_ZONE_SIZE / MP_GRAIN_SIZE };

typedef struct {
    size_t family;
    uint64_t start;
    mp_allocator_kind allocator; /* of all but Python's small objects; set by mp_zones_elect */
    bool hides_objects; /* it has such objects outside Python's pools, and only samples of them */
    /* If that is glibc: */
    bool is_thread_heap;
    bool extends_arena; /* it is not the first heap of its arena */
    bool has_top;       /* it is the last */

    /* The rest is private. */
    bool starts_resident, has_chunks, has_break;
    uint64_t previous_heap, last_address, last_size;
    uint64_t fitting, misfitting; /* small objects, by mp_fits_pool */
    bool has_samples;             /* of those */
    uint32_t ballots, votes[MP_MALLOC_KINDS];
    uint8_t grains[MP_GRAINS];
} mp_zone;

/* Zeroed when empty. */
typedef struct {
    MP_VECTOR(mp_zone) list; /* by family, then by address */
    size_t recent;
    mp_thread_caches caches;
    mp_cached_blocks in_tcmalloc; /* sorted */
} mp_zones;

/* Reads the events before `until`, so the survey's replay must not have begun. Fails with MP_NOMEM,
 * or as the reader does. Whatever it gives, call mp_zones_free. */
mp_status mp_zones_read(mp_zones *zones, mp_reader *reader, const mp_replay *replay,
                        const mp_survey *survey, uint64_t until);
void mp_zones_free(mp_zones *zones);

/* Settles the allocators of a family's zones, and gives its `malloc`. `loaded` has a bit for each
 * allocator whose library is in RAM. No other is named, since its settings would not be known. */
mp_allocator_kind mp_zones_elect(mp_zones *zones, size_t family, unsigned loaded);

typedef enum { MP_GRAIN_UNUSED, MP_GRAIN_BLOCKS, MP_GRAIN_OBJECTS } mp_grain_use;

/* What holds from an address up to `end`. */
typedef struct {
    const mp_zone *zone; /* NULL if no page near it is resident */
    mp_grain_use use;
    uint64_t end;
} mp_grain;

mp_grain mp_zones_grain(mp_zones *zones, size_t family, uint64_t address);

#endif
