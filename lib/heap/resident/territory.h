/* The addresses at which a capture ever has a block or a module, rounded outwards. Anonymous memory
 * elsewhere is not the allocator's spare, so something mapped it behind the hooks' back. */
#ifndef MP_HEAP_RESIDENT_TERRITORY_H
#define MP_HEAP_RESIDENT_TERRITORY_H

#include "lib/heap/replay/replay.h"

typedef struct {
    uint64_t start, end;
} mp_address_range;

/* They ascend, and do not touch. */
typedef MP_VECTOR(mp_address_range) mp_address_ranges;

typedef struct {
    mp_address_ranges all;
    mp_address_ranges *heaps; /* for each process of the replay: of the blocks that it allocated */
    size_t process_count;
} mp_territory;

/* Reads all events before `until`, so the replay must not have begun. Fails with MP_NOMEM, or as
 * the reader does. Whatever it gives, call mp_territory_free. */
mp_status mp_territory_read(mp_territory *territory, mp_reader *reader, const mp_replay *replay,
                            uint64_t until);
void mp_territory_free(mp_territory *territory);

/* How many of the bytes from `start` to `end` lie in the ranges. */
uint64_t mp_address_ranges_overlap(const mp_address_ranges *ranges, uint64_t start, uint64_t end);

#endif
