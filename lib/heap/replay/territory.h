/* A set of addresses that only grows, such as those at which a heap has ever had a block. */
#ifndef MP_HEAP_REPLAY_TERRITORY_H
#define MP_HEAP_REPLAY_TERRITORY_H

#include "lib/base/map.h"
#include "lib/base/vector.h"

#include <mp/format.h>

typedef struct {
    uint64_t start, end;
} mp_address_range;

/* Zeroed when empty. */
typedef struct {
    MP_VECTOR(mp_address_range) ranges; /* the first `joined` ascend, and do not touch */
    size_t joined;
    mp_map by_start; /* of the others */
    uint64_t bytes;  /* exact once joined, and too high until then */
} mp_territory;

/* False if there is no memory. */
bool mp_territory_add(mp_territory *territory, mp_address_range range);
void mp_territory_join(mp_territory *territory);
void mp_territory_free(mp_territory *territory);

/* Of a joined territory: its first part in a range, or else the empty range at that one's end. */
mp_address_range mp_territory_first(const mp_territory *territory, mp_address_range within);

static inline mp_event mp_territory_event(mp_address_range range)
{
    return (mp_event){
        .address = range.start, .size = range.end - range.start, .type = MP_EVENT_TERRITORY};
}

#endif
