/* Keeps a replay's live blocks within bounds, by passing on only a sample of the new ones.
 *
 * Those that the replay has stay as they are, and it ignores the free of a block that it never got.
 * So the interval can change at any time, and nothing has to be done again. */
#ifndef MP_HEAP_THINNER_H
#define MP_HEAP_THINNER_H

#include "lib/heap/replay/ledger.h"

#include <mp/format.h>

/* Zero at first. */
typedef struct {
    uint64_t interval; /* a smaller block is kept in proportion to its size; 0 keeps all */
    bool has_thinned;
    mp_amount correction; /* added to the heap's allocations in the ledger, it makes them exact */
    uint64_t random;
    mp_map spans; /* in which a block has been kept */
    uint64_t latest_span;
} mp_thinner;

/* Sets the interval, for a replay whose blocks take `used` bytes and should take `room`. */
void mp_thinner_adjust(mp_thinner *thinner, uint64_t used, uint64_t room);

/* For an `alloc` or a `held` event. One that is kept may get a new weight. */
bool mp_thinner_keeps(mp_thinner *thinner, size_t stream, mp_event *block);

void mp_thinner_free(mp_thinner *thinner);

#endif
