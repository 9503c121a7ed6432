/* Clocks, in nanoseconds. */
#ifndef MP_BASE_CLOCK_H
#define MP_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline uint64_t mp_nanoseconds_in(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000u + (uint64_t)time.tv_nsec;
}

uint64_t mp_clock_read(clockid_t clock);
uint64_t mp_monotonic_now(void);

/* If set, it takes the place of clock_gettime. The preload library sets it. */
extern __attribute__((visibility("hidden"))) uint64_t (*mp_clock_source)(clockid_t clock);

#endif
