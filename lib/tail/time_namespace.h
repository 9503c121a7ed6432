/* A time namespace adds an offset to CLOCK_MONOTONIC, and another to all times since boot. */
#ifndef MP_TAIL_TIME_NAMESPACE_H
#define MP_TAIL_TIME_NAMESPACE_H

#include <stdbool.h>
#include <stdint.h>

/* In nanoseconds. */
typedef struct {
    int64_t monotonic, boot;
} mp_time_offsets;

/* Those of this process. False, with both 0, if /proc does not tell. It does not allocate. */
bool mp_time_offsets_read(mp_time_offsets *offsets);

#endif
