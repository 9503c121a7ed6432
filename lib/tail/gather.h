/* Merges a tail's blocks into one order, and turns their entries into events. */
#ifndef MP_TAIL_GATHER_H
#define MP_TAIL_GATHER_H

#include "lib/tail/layout.h"
#include "libfmt/event_encoder.h"

/* Added to a tail's count of dropped events when their number is not known. */
#define MP_DROPPED_UNCOUNTED ((uint64_t)1 << 62)

typedef struct {
    uint64_t stamp; /* of the block's next entry */
    uint32_t block;
} mp_gather_item;

typedef struct {
    const mp_tail *tail;
    const mp_tail_constants *constants;
    mp_drain_state *state;
    mp_event_encoder *encoder;
    uint64_t cutoff;
    bool ending; /* take the parked entries too */

    double nanoseconds_per_stamp;
    uint64_t next_tick_stamp;
    uint64_t damaged;
    size_t count;
    uint64_t heads[MP_BLOCKS];
    mp_gather_item heap[MP_BLOCKS];
    size_t unusual_count;
    size_t ordinary_count; /* those that wait to be encoded together */
    mp_block_event ordinary[MP_ENCODER_RUN];
} mp_gather;

/* Adds the entries stamped before the cutoff to the encoder, and moves the state's cursors and
 * time on. The caller has set the members down to `ending`. True if the encoder filled up first. */
bool mp_gather_events(mp_gather *gather);

/* The time of the tick in which an instant of CLOCK_MONOTONIC falls. */
uint64_t mp_tick_time(const mp_tail_constants *constants, uint64_t nanoseconds);

#endif
