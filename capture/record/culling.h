/* Holds young blocks back, so that those freed soon become totals instead of events.
 *
 * They are parked in the tail, in buckets of a fixed size. A block leaves as an ordinary event
 * when it is old enough, or early when its bucket is full: that only culls less.
 *
 * A bucket has no lock. A thread claims one of its ways, and others pass that way by. So a thread
 * that is suspended here holds up nothing but the release of the one block that it is moving. */
#ifndef MP_CAPTURE_CULLING_H
#define MP_CAPTURE_CULLING_H

#include "capture/record/lanes.h"

/* For a new stream. */
void mp_culling_reset(void);

/* `block` is an entry for an allocation. */
void mp_culling_park(mp_lane *lane, mp_entry block);

/* For a block that is about to be released. If it is parked and young, removes it into *young and
 * returns true. Otherwise its allocation is in the stream by the time this returns. */
bool mp_culling_take(mp_lane *lane, uintptr_t address, mp_entry *young);

/* What becomes of a young block: it was freed, or the release failed. */
void mp_culling_count(mp_lane *lane, const mp_entry *young);
void mp_culling_restore(mp_lane *lane, const mp_entry *young);

/* Lets old blocks go, and a slice of the totals. One thread at a time. */
void mp_culling_sweep(mp_lane *lane, mp_instant now);

void mp_culling_release_all(mp_lane *lane);

#endif
