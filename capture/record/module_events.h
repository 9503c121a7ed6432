/* Tells the stream, and the caches of stacks, of modules that have come or gone. */
#ifndef MP_CAPTURE_MODULE_EVENTS_H
#define MP_CAPTURE_MODULE_EVENTS_H

#include "capture/record/lanes.h"

/* Set for a new stream, whose first event lists all modules. */
extern MP_HIDDEN atomic_bool mp_modules_unlisted;

/* For both, the lane is NULL if nothing is being recorded. */
static inline bool mp_modules_need_publishing(const mp_lane *lane)
{
    return mp_modules_changed() ||
           (lane && atomic_load_explicit(&mp_modules_unlisted, memory_order_relaxed));
}

void mp_publish_modules(mp_lane *lane);

#endif
